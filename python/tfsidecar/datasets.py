"""Sharding a tf.data.Dataset with no dispatcher: serialize it, have it rewritten, load it again."""

from typing import TYPE_CHECKING, Any

from tfsidecar.client import Sidecar, as_sidecar
from tfsidecar.results import Plan

if TYPE_CHECKING:
    import tensorflow as tf

# TensorFlow's ExternalStatePolicy. Random ops and py_functions are welcome: the graph comes back to
# this process, and the sidecar judges what they mean for the shards.
_IGNORE_EXTERNAL_STATE = 1


def shard(
    dataset: "tf.data.Dataset[Any]",
    *,
    policy: str | None = None,
    mode: str | None = None,
    seed: int | None = None,
    workers: int | None = None,
    index: int | None = None,
    address: str | None = None,
    sidecar: Sidecar | str | None = None,
) -> "tf.data.Dataset[Any]":
    """Returns one worker's share of `dataset`.

    The worker is `index` of `workers`, or the one at `address`, or else the sidecar's `self`.
    `policy`, `mode` and `seed` default to the sidecar's `sharding` section.
    """
    import tensorflow as tf

    graph = as_sidecar(sidecar)._shard(
        _serialize(dataset),
        policy=policy,
        mode=mode,
        seed=seed,
        workers=workers,
        index=index,
        address=address,
    )
    with tf.device("CPU"):
        variant = tf.raw_ops.DatasetFromGraph(graph_def=graph)
    share = tf.data.experimental.from_variant(variant, dataset.element_spec)
    # The graph names generators and py_functions by token, and those die with the original.
    share._tfsidecar_original = dataset

    # Otherwise tf.distribute would shard the share again, and most of it would go unread.
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return share.with_options(options)


def explain(
    dataset: "tf.data.Dataset[Any]",
    *,
    policy: str | None = None,
    mode: str | None = None,
    seed: int | None = None,
    workers: int | None = None,
    sidecar: Sidecar | str | None = None,
) -> Plan:
    """Says how `shard` would split `dataset`, by default among the sidecar's listed workers."""
    return as_sidecar(sidecar).explain_graph(
        _serialize(dataset), policy=policy, mode=mode, seed=seed, workers=workers
    )


def _serialize(dataset: "tf.data.Dataset[Any]") -> bytes:
    import tensorflow as tf

    if not isinstance(dataset, tf.data.Dataset):
        raise TypeError(f"expected a tf.data.Dataset, not {type(dataset).__name__}")
    if not tf.executing_eagerly():
        raise RuntimeError("a dataset can be sent to the sidecar only outside tf.function")
    # Devices stay, because stripping them leaves a py_function with one that cannot be parsed.
    graph = tf.raw_ops.DatasetToGraphV2(
        input_dataset=tf.data.experimental.to_variant(dataset),
        external_state_policy=_IGNORE_EXTERNAL_STATE,
        strip_device_assignment=False,
    )
    return _detach_from_original(graph.numpy())


def _detach_from_original(serialized: bytes) -> bytes:
    """Gives the graph caches and shuffle seeds of its own.

    It refers to the original's by handle, and in this process those resolve: a share would read a
    cache that holds the whole dataset. An op whose handle names nothing makes a new resource.
    """
    from tensorflow.core.framework.graph_pb2 import GraphDef

    graph = GraphDef.FromString(serialized)
    for node in graph.node:
        if node.op == "Const":
            for handle in node.attr["value"].tensor.resource_handle_val:
                if any(kind in handle.maybe_type_name for kind in ("MemoryCache", "SeedGenerator")):
                    handle.name = "tfsidecar/detached"
    return bytes(graph.SerializeToString(deterministic=True))
