"""Builds the graph of one case, and names the devices that cases use."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import check_devices as check
import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.core.framework.function_pb2 import FunctionDef
from tensorflow.core.framework.graph_pb2 import GraphDef

Json = check.Json
F32, I32, RESOURCE = tf.float32, tf.int32, tf.resource
TASK = "/job:localhost/replica:0/task:0"
CPU = [f"{TASK}/device:CPU:{i}" for i in range(check.CPU_COUNT)]
HOST, A, B, C, D = CPU[:5]
COMP, COMP2 = (f"{TASK}/device:COMPOSITE:{i}" for i in range(2))
PAR, PAR2 = (f"{TASK}/device:CUSTOM:{i}" for i in range(2))
GRAPH_VERSION = 2129
ARG_OPS = ("_Arg", "_DeviceArg")

SQUARE_PLUS = text_format.Parse(
    """
    signature {
      name: "square_plus"
      input_arg { name: "x" type: DT_FLOAT }
      output_arg { name: "y" type: DT_FLOAT }
    }
    node_def { name: "s" op: "Square" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
    node_def {
      name: "p" op: "AddV2" input: "s:y:0" input: "x"
      attr { key: "T" value { type: DT_FLOAT } }
    }
    ret { key: "y" value: "p:z:0" }
    """,
    FunctionDef(),
)


def worker(task: int, device: str) -> str:
    return f"/job:worker/replica:0/task:{task}/device:{device}"


def attr_value(value: Any) -> AttrValue:
    if isinstance(value, list):
        merged = AttrValue(list=AttrValue.ListValue())
        for item in map(attr_value, value):
            kind = item.WhichOneof("value")
            getattr(merged.list, kind).append(getattr(item, kind))
        return merged
    if isinstance(value, tf.DType):
        return AttrValue(type=value.as_datatype_enum)
    if isinstance(value, tf.TensorShape):
        return AttrValue(shape=value.as_proto())
    if isinstance(value, np.ndarray):
        return AttrValue(tensor=tf.make_tensor_proto(value))
    if isinstance(value, FunctionDef):
        return AttrValue(func={"name": value.signature.name})
    if isinstance(value, str):
        return AttrValue(s=value.encode())
    return AttrValue(**{{bool: "b", int: "i", float: "f"}[type(value)]: value})


def array(value: Any, dtype: tf.DType) -> np.ndarray:
    return np.array(value, dtype=dtype.as_numpy_dtype)


@dataclass
class Op:
    name: str
    op: str
    device: str
    inputs: Sequence[str]
    attrs: Json


@dataclass
class Case:
    """A graph under construction. Builder methods return the new node's name."""

    name: str
    about: str
    devices: dict[str, list[str]]
    differs: str = ""  # How TensorFlow 2.19.1 departs from the baseline here.
    run_marker: str = ""  # Text in the error of a graph that fails only when run.
    reverse: bool = False  # Store consumers before their producers.
    ops: list[Op] = field(default_factory=list)
    functions: list[FunctionDef] = field(default_factory=list)
    feeds: dict[str, np.ndarray] = field(default_factory=dict)
    fetches: list[str] = field(default_factory=list)

    def add(self, name: str, op: str, device: str, *inputs: str, **attrs: Any) -> str:
        self.ops.append(Op(name, op, device, inputs, attrs))
        return name

    def math(self, name: str, op: str, device: str, *inputs: str, **attrs: Any) -> str:
        return self.add(name, op, device, *inputs, **{"T": F32, **attrs})

    def const(self, name: str, device: str, value: Any, dtype: tf.DType = F32) -> str:
        return self.add(name, "Const", device, dtype=dtype, value=array(value, dtype))

    def arg(self, name: str, device: str, dtype: tf.DType = F32, op: str = "_Arg") -> str:
        index = sum(node.op in ARG_OPS for node in self.ops)
        return self.add(name, op, device, T=dtype, index=index)

    def ret(self, device: str, *inputs: str, dtype: tf.DType = F32) -> str:
        index = sum(node.op == "_Retval" for node in self.ops)
        return self.add(f"ret{index}", "_Retval", device, *inputs, T=dtype, index=index)

    def feed(self, name: str, value: Any, dtype: tf.DType = F32, device: str = HOST) -> str:
        self.feeds[f"{name}:0"] = array(value, dtype)
        return self.add(name, "Placeholder", device, dtype=dtype)

    def fetch(self, name: str, *inputs: str, dtype: tf.DType = F32) -> str:
        self.fetches.append(f"{name}:0")
        return self.add(name, "Identity", HOST, *inputs, T=dtype)

    def pack(self, name: str, *inputs: str, dtype: tf.DType = F32, on: str = PAR) -> str:
        count = sum(not text.startswith("^") for text in inputs)
        return self.add(name, check.PACK, on, *inputs, T=dtype, N=count)

    def unpack(self, name: str, *inputs: str, dtype: tf.DType = F32, on: str = PAR) -> str:
        count = len(self.devices[on])
        return self.add(name, check.UNPACK, on, *inputs, T=dtype, num_replicas=count)

    def scatter(self, name: str, *values: Any, dtype: tf.DType = F32, on: str = PAR) -> str:
        """Feeds one value per component and packs them."""
        parts = [self.feed(f"{name}_{i}", value, dtype) for i, value in enumerate(values)]
        return self.pack(name, *parts, dtype=dtype, on=on)

    def gather(self, name: str, *inputs: str, dtype: tf.DType = F32, on: str = PAR) -> None:
        """Unpacks a parallel tensor and fetches component i as NAME_i."""
        self.unpack(name, *inputs, dtype=dtype, on=on)
        for i in range(len(self.devices[on])):
            self.fetch(f"{name}_{i}", f"{name}:{i}", dtype=dtype)

    def variable(self, name: str, device: str) -> str:
        shape, shared = tf.TensorShape(None), f"{self.name}_{name}"
        return self.add(name, "VarHandleOp", device, dtype=F32, shape=shape, shared_name=shared)

    def collective(self, name: str, op: str, x: str, key: int, on: str = PAR, **attrs: Any) -> str:
        """A V2 collective over all components; `key` is its group and instance key."""
        values = {"size": len(self.devices[on]), "group": key, "instance": key}
        keys = [self.const(f"{name}/{k}", on, v, I32) for k, v in values.items()]
        return self.math(name, op, on, x, *keys, Nordering_token=0, timeout_seconds=10.0, **attrs)

    def graph(self) -> GraphDef:
        graph = GraphDef(versions={"producer": GRAPH_VERSION})
        for op in reversed(self.ops) if self.reverse else self.ops:
            attrs = {key: attr_value(value) for key, value in op.attrs.items()}
            graph.node.add(name=op.name, op=op.op, device=op.device, input=op.inputs, attr=attrs)
        for function in self.functions:
            graph.library.function.append(function)
        return graph
