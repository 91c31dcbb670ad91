"""A model of replicate, for graphs on which TensorFlow's pass departs from its rules."""

from collections.abc import Sequence

import check_devices as check
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef

from .case import ARG_OPS, attr_value


class Refused(Exception):
    """The baseline rules answer INVALID_ARGUMENT."""


def baseline(source: GraphDef, groups: check.Groups) -> GraphDef:
    """The baseline replicate rules of docs/devices.md."""
    nodes = {node.name: node for node in source.node}
    result = GraphDef()
    result.CopyFrom(source)
    del result.node[:]

    def places(node: NodeDef) -> Sequence[str]:
        return groups.get(node.device, [node.device])

    def copies(node: NodeDef) -> list[str]:
        count = len(places(node))
        return [node.name] if count == 1 else [f"{node.name}/copy.{i}" for i in range(count)]

    def wire(text: str, reader: NodeDef, index: int) -> list[str]:
        name, slot = check.split_input(text)
        if name not in nodes:
            raise Refused(f"{reader.name} reads {name}, which does not exist")
        producer, here = nodes[name], places(reader)[index]
        names = copies(producer)
        if len(names) == 1:
            return [text]
        if producer.device == reader.device:
            names = [names[index]]
        elif slot != check.CONTROL:
            if here in places(producer):
                names = [names[places(producer).index(here)]]
            elif producer.op == "_Arg":
                attrs = {"N": attr_value(len(names)), "T": producer.attr["T"]}
                packed = f"{name}/packed.{len(result.node)}"
                result.node.add(name=packed, op="Pack", device=here, input=names, attr=attrs)
                names = [packed]
            else:
                raise Refused(f"{name} has no copy on the device of {reader.name}")
        return [f"^{n}" if slot == check.CONTROL else f"{n}:{slot}" for n in names]

    if not all(places(node) for node in source.node):
        raise Refused("a composite device in use has no members")
    for node in source.node:
        for index, name in enumerate(copies(node)):
            copy = NodeDef()
            copy.CopyFrom(node)
            copy.name, copy.device = name, places(node)[index]
            copy.input[:] = [new for text in node.input for new in wire(text, node, index)]
            if node.op in ARG_OPS and node.device in groups:
                copy.attr["sub_index"].i = index
            result.node.append(copy)

    def read_names(graph: GraphDef) -> set[str]:
        return {check.split_input(text)[0] for node in graph.node for text in node.input}

    read_args = [nodes[name] for name in read_names(source) if nodes[name].op in ARG_OPS]
    dead = {name for node in read_args for name in copies(node)} - read_names(result)
    for position in reversed(range(len(result.node))):
        if result.node[position].name in dead:
            del result.node[position]
    return result
