"""Edits that make valid graphs that the Python API does not emit, and broken ones."""

import numpy as np
import tensorflow as tf

from .recording import GraphDef


def find_node(graph: GraphDef, op: str) -> tf.compat.v1.NodeDef:
    return next(node for node in graph.node if node.op == op)


def share_zip_input(graph: GraphDef) -> None:
    node = find_node(graph, "ZipDataset")
    node.input[1] = node.input[0]


def downgrade_shuffle(graph: GraphDef) -> None:
    node = find_node(graph, "ShuffleDatasetV3")
    node.op = "ShuffleDataset"
    del node.input[4]


def reverse_nodes(graph: GraphDef) -> None:
    graph.node.reverse()


def take_generated_names(graph: GraphDef) -> None:
    wanted = ["ShardDataset", "Const", "ShuffleDatasetV3", "Sink", "ShardDataset/_0", "Const/_12"]
    renamed = {node.name: name for node, name in zip(graph.node, wanted, strict=False)}
    for node in graph.node:
        node.name = renamed.get(node.name, node.name)
        node.input[:] = [renamed.get(name, name) for name in node.input]


def spell_out_ports(graph: GraphDef) -> None:
    for node in graph.node:
        node.input[:] = [f"{name}:0" for name in node.input]


def pack_constants(graph: GraphDef) -> None:
    for node in graph.node:
        if node.op == "Const":
            tensor = node.attr["value"].tensor
            tensor.tensor_content = np.array(tensor.int64_val, dtype="<i8").tobytes()
            tensor.ClearField("int64_val")


def drop_retval(graph: GraphDef) -> None:
    graph.node.remove(find_node(graph, "_Retval"))


def drop_source(graph: GraphDef) -> None:
    graph.node.remove(find_node(graph, "TensorSliceDataset"))


def rename_prefetch_op(graph: GraphDef) -> None:
    find_node(graph, "PrefetchDataset").op = "HomeMadeDataset"
