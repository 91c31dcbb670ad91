"""Runs a case op by op on TensorFlow's ParallelDevice."""

from typing import Any

import check_devices as check
import numpy as np
import tensorflow as tf
from tensorflow.core.framework.function_pb2 import FunctionDef
from tensorflow.python.distribute.parallel_device.parallel_device import ParallelDevice
from tensorflow.python.eager import context, execute
from tensorflow.python.framework import op_def_registry

from .case import Case, Json, Op, array


def eager_attr(value: Any) -> Any:
    if isinstance(value, list):
        return [eager_attr(item) for item in value]
    if isinstance(value, tf.DType):
        return value.as_datatype_enum
    return value.signature.name if isinstance(value, FunctionDef) else value


def output_count(op: Op) -> int:
    total = 0
    for output in op_def_registry.get(op.op).output_arg:
        if output.number_attr:
            total += op.attrs[output.number_attr]
        else:
            total += len(op.attrs[output.type_list_attr]) if output.type_list_attr else 1
    return total


def run_eagerly(op: Op, device: str, inputs: list[Any], case: Case) -> list[Any]:
    """Executes one node the way an eager program would express it."""
    if op.op == "Placeholder":
        # Feeding is a plain copy to the device. Python loses the status code of a
        # failed copy; the parallel device's copy-on hook has only this one.
        try:
            return [tf.constant(case.feeds[f"{op.name}:0"])._copy(context.context(), device)]
        except RuntimeError as error:
            raise tf.errors.UnimplementedError(None, None, str(error)) from error
    with tf.device(device or None):
        if op.op == "Const":
            return [tf.constant(op.attrs["value"])]
        public = {key: value for key, value in op.attrs.items() if not key.startswith("_")}
        attrs = tuple(part for k, v in public.items() for part in (k, eager_attr(v)))
        count = output_count(op)
        return list(execute.execute(op.op.encode(), count, inputs, attrs, context.context()) or [])


def encode_tensor(value: np.ndarray) -> Json:
    values = [v.decode() if isinstance(v, bytes) else v for v in value.ravel().tolist()]
    return {"dtype": tf.as_dtype(value.dtype).name, "shape": list(value.shape), "values": values}


def interpret(case: Case) -> Json:
    """Runs the ops in the order they were added, which honours control inputs."""
    live: dict[str, str] = {}  # TensorFlow picks its own names for parallel devices.
    for name, members in case.devices.items():
        live[name] = ParallelDevice([live.get(member, member) for member in members])._name
    for function in case.functions:
        if not context.context().has_function(function.signature.name):
            context.context().add_function_def(function)
    outputs: dict[str, list[Any]] = {}
    for op in case.ops:
        edges = map(check.split_input, op.inputs)
        inputs = [outputs[name][slot] for name, slot in edges if slot != check.CONTROL]
        try:
            outputs[op.name] = run_eagerly(op, live.get(op.device, op.device), inputs, case)
        except tf.errors.OpError as error:
            code, message = check.code_name(error), error.message.splitlines()[0]
            if case.run_marker and case.run_marker in message:
                return {"run_error": code, "marker": case.run_marker, "node": op.name}
            for name, actual in live.items():
                message = message.replace(actual, name)
            return {"error": code, "node": op.name, "message": message}
    values = {}
    for name in case.fetches:
        tensor = outputs[check.split_input(name)[0]][0]
        values[name] = encode_tensor(array(tensor.numpy(), tensor.dtype))
    return {"values": values}
