"""The graphs of the parallel corpus."""

from collections.abc import Iterator

import check_devices as check
import tensorflow as tf

from .case import F32, HOST, I32, PAR, PAR2, RESOURCE, SQUARE_PLUS, A, B, C, Case, D


def parallel_cases() -> Iterator[Case]:
    pair = {PAR: [A, B]}

    g = Case("round_trip", "Pack, then unpack; shapes may differ between components.", pair)
    g.gather("out", g.scatter("x", [1, 2, 3], [[4], [5]]))
    g.gather("text", g.scatter("s", b"left", b"right", dtype=tf.string), dtype=tf.string)
    yield g

    g = Case("arithmetic", "Three components, listed out of order.", {PAR: [C, A, B]})
    g.math("diff", "Sub", PAR, g.scatter("x", 10, 20, 30), g.scatter("y", 1, 2, 4))
    g.gather("out", g.math("product", "Mul", PAR, "diff", "x"))
    yield g

    g = Case("constants", "A Const on the parallel device reaches every component.", pair)
    g.math("scaled", "Mul", PAR, g.scatter("x", [[1, 2]], [[3, 4]]), g.const("k", PAR, 0.5))
    g.gather("out", g.math("total", "Sum", PAR, "scaled", g.const("axis", PAR, 1, I32), Tidx=I32))
    g.gather("raw", "k")
    yield g

    g = Case("eager_const", "_EagerConst broadcasts an ordinary tensor.", pair)
    g.math("shared", "_EagerConst", PAR, g.feed("bias", [100, 200]))
    g.gather("out", g.math("sum", "AddV2", PAR, "shared", g.scatter("x", 1, 2)))
    yield g

    g = Case("output_slots", "Several outputs; consumers come first in the file.", pair)
    g.reverse = True
    g.math("unique", "Unique", PAR, g.scatter("x", [7, 7, 8], [1, 2, 3, 1]), out_idx=I32)
    g.gather("values", "unique")
    g.gather("positions", "unique:1", dtype=I32)
    yield g

    g = Case("variables", "One variable per component, ordered by control edges.", pair)
    g.add("set", "AssignVariableOp", PAR, g.variable("v", PAR), g.scatter("x", 3, 5), dtype=F32)
    g.add("bump", "AssignAddVariableOp", PAR, "v", "x", "^set", dtype=F32)
    g.add("barrier", "NoOp", HOST, "^bump")
    g.gather("out", g.add("read", "ReadVariableOp", PAR, "v", "^barrier", dtype=F32))
    yield g

    g = Case("packed_handles", "Existing variables are packed; control on pack.", pair)
    for name, device, value in (("a", A, 10), ("b", B, 20)):
        start = g.const(f"{name}_start", device, value)
        g.add(f"{name}_set", "AssignVariableOp", device, g.variable(name, device), start, dtype=F32)
    g.pack("v", "a", "b", "^a_set", "^b_set", dtype=RESOURCE)
    g.add("bump", "AssignAddVariableOp", PAR, "v", g.scatter("x", 1, 2), dtype=F32)
    g.fetch("a_out", g.add("a_read", "ReadVariableOp", A, "a", "^bump", dtype=F32))
    g.fetch("b_out", g.add("b_read", "ReadVariableOp", B, "b", "^bump", dtype=F32))
    yield g

    g = Case("collective_sum", "An all-reduce runs across the components.", pair)
    summed = {"merge_op": "Add", "final_op": "Id", "timeout_seconds": 10.0}
    keys = {"group_size": 2, "group_key": 1, "instance_key": 1, "subdiv_offsets": [0]}
    g.math("sum", "CollectiveReduce", PAR, g.scatter("x", [1, 2], [30, 40]), **keys, **summed)
    g.gather("out", g.math("rest", "Sub", PAR, "sum", "x"))
    yield g

    g = Case("collective_v2", "Two chained collectives on three components.", {PAR: [A, B, C]})
    x = g.scatter("x", [1], [2], [6])
    g.collective("mean", "CollectiveReduceV2", x, 2, merge_op="Add", final_op="Div")
    g.math("offset", "Sub", PAR, x, "mean")
    g.gather("out", g.collective("all", "CollectiveGatherV2", "offset", 3))
    yield g

    g = Case("function_call", "A call runs the whole function on each component.", pair)
    g.functions.append(SQUARE_PLUS)
    x = g.scatter("x", 3, 4)
    g.gather("out", g.add("call", "PartitionedCall", PAR, x, Tin=[F32], Tout=[F32], f=SQUARE_PLUS))
    yield g

    g = Case("one_component", "With one component, copying off is allowed.", {PAR: [B]})
    g.fetch("out", g.math("neg", "Neg", PAR, g.scatter("x", [1, 2])))
    yield g

    g = Case("two_devices", "Unpack from one device, repack swapped.", pair | {PAR2: [C, D]})
    g.unpack("parts", g.math("square", "Square", PAR, g.scatter("x", 2, 3)))
    g.pack("moved", "parts:1", "parts:0", on=PAR2)
    g.gather("out", g.math("neg", "Neg", PAR2, "moved"), on=PAR2)
    yield g

    g = Case("nested", "A component is itself a parallel device.", pair | {PAR2: [PAR, C]})
    g.pack("outer", g.scatter("inner", 2, 3), g.feed("last", 4), on=PAR2)
    g.unpack("parts", g.math("square", "Square", PAR2, "outer"), on=PAR2)
    g.gather("out", "parts:0")
    g.fetch("out_2", "parts:1")
    yield g

    g = Case("names_and_colocation", "Likely copy names are taken; _class is set.", pair)
    g.math("neg", "Neg", PAR, g.scatter("x", 1, 2))
    g.gather("out", g.math("square", "Square", PAR, "neg", _class=["loc:@neg"]))
    for i, name in enumerate(("neg/R0", "neg/R1", "neg/0", "neg_0")):
        g.fetch(name, g.const(f"k{i}", HOST, i))
    yield g

    g = Case("component_fails", "A failure on one component fails the whole run.", pair)
    g.run_marker = "second component"
    g.math("ratio", "RealDiv", PAR, g.scatter("x", 1, 1), g.scatter("y", 2, 0))
    g.gather("out", g.math("finite", "CheckNumerics", PAR, "ratio", message=g.run_marker))
    yield g

    g = Case("refuse_pack_count", "Three inputs for two components.", pair)
    g.gather("out", g.scatter("x", 1, 2, 3))
    yield g

    g = Case("refuse_pack_parallel", "An input of the pack is already parallel.", pair)
    g.gather("out", g.pack("again", g.feed("y", 3), g.scatter("x", 1, 2)))
    yield g

    g = Case("refuse_unpack_count", "Three outputs for two components.", pair)
    g.fetch("out", g.math("parts", check.UNPACK, PAR, g.scatter("x", 1, 2), num_replicas=3))
    yield g

    g = Case("refuse_unpack_ordinary", "The tensor to unpack is not parallel.", pair)
    g.gather("out", g.feed("x", 1))
    yield g

    g = Case("refuse_ordinary_input", "A parallel op reads an ordinary tensor.", pair)
    g.gather("out", g.math("sum", "AddV2", PAR, g.scatter("x", 1, 2), g.feed("y", 3)))
    yield g

    g = Case("refuse_outside_const", "A Const placed elsewhere is an ordinary tensor.", pair)
    g.gather("out", g.math("sum", "AddV2", PAR, g.scatter("x", 1, 2), g.const("k", HOST, 3)))
    yield g

    g = Case("refuse_copy_on", "A value cannot be fed to the parallel device.", pair)
    g.gather("out", g.feed("x", 1, device=PAR))
    yield g

    g = Case("refuse_copy_off", "Even a component cannot read without unpacking.", pair)
    g.fetch("out", g.math("neg", "Neg", A, g.scatter("x", 1, 2)))
    yield g

    g = Case("refuse_unplaced_reader", "A node without a device reads a parallel tensor.", pair)
    g.fetch("out", g.math("neg", "Neg", "", g.scatter("x", 1, 2)))
    yield g
