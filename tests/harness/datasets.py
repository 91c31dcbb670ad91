"""Between tf.data datasets and the graphs that the sidecar sees. Needs TensorFlow."""

import tensorflow as tf
from tensorflow.python.data.experimental.ops import compression_ops


def serialize(dataset):
    policy = tf.data.experimental.ExternalStatePolicy.IGNORE
    return dataset._as_serialized_graph(external_state_policy=policy).numpy()


def as_elsewhere(graph):
    """The graph as another process sees it, where handles to generators and caches find nothing."""
    parsed = tf.compat.v1.GraphDef.FromString(graph)
    for node in parsed.node:
        if node.op == "Const":
            for handle in node.attr["value"].tensor.resource_handle_val:
                handle.name += "/elsewhere"
    return parsed.SerializeToString()


def load(graph, element_spec):
    variant = tf.raw_ops.DatasetFromGraph(graph_def=graph)
    return tf.data.experimental.from_variant(variant, element_spec)


def compress(dataset):
    """Appends the map that a client of the tf.data service does."""
    return dataset.map(lambda *x: compression_ops.compress(x), num_parallel_calls=tf.data.AUTOTUNE)


def records(dataset):
    """Every value of a dataset of plain tensors, with batches taken apart."""
    return [value for element in dataset for value in element.numpy().reshape(-1).tolist()]
