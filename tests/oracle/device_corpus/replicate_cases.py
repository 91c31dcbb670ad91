"""The graphs of the replicate corpus."""

from collections.abc import Iterator

import tensorflow as tf

from .case import COMP, COMP2, F32, HOST, I32, RESOURCE, SQUARE_PLUS, TASK, A, B, C, Case, D, worker


def replicate_cases() -> Iterator[Case]:
    pair = {COMP: [A, B]}

    g = Case("no_composite_nodes", "Nothing stands on the composite device.", pair)
    g.ret(HOST, g.math("neg", "Neg", A, g.arg("x", HOST)))
    yield g

    g = Case("variable_update", "One read on a member, one write on all of them.", pair)
    handle = g.arg("v", COMP, RESOURCE)
    g.add("write", "AssignVariableOp", COMP, handle, g.const("one", HOST, 1), dtype=F32)
    g.ret(HOST, g.add("read", "ReadVariableOp", B, handle, dtype=F32), "^write")
    yield g

    g = Case("one_member", "Nodes are moved, not copied; no Pack, no refusal.", {COMP: [B]})
    g.ret(HOST, g.math("sum", "AddV2", HOST, g.arg("x", COMP), g.math("neg", "Neg", COMP, "x")))
    yield g

    g = Case("members_reversed", "sub_index follows the listed order.", {COMP: [C, B, A]})
    g.math("square", "Square", COMP, g.math("neg", "Neg", COMP, g.arg("x", COMP)))
    for device in (A, B, C):
        g.ret(device, "square")
    yield g

    g = Case("output_slots", "Slots survive; consumers come first in the file.", pair)
    g.reverse = True
    g.math("halves", "Split", COMP, g.const("axis", HOST, 0, I32), g.arg("x", COMP), num_split=2)
    g.math("diff", "Sub", COMP, "halves:1", "halves:0")
    g.ret(A, "diff")
    g.ret(B, "diff:0")
    g.ret(B, "halves:1")
    yield g

    g = Case("control_edges", "Control edges into, within and out of the cluster.", pair)
    g.add("start", "NoOp", HOST)
    g.add("first", "NoOp", COMP, "^start")
    g.math("second", "Neg", COMP, g.arg("x", COMP), "^first", "^start")
    g.add("done", "NoOp", HOST, "^second", "^x")
    yield g

    g = Case("dead_arg_copies", "Arg copies that nobody reads are removed.", {COMP: [A, B, C]})
    g.ret(HOST, g.math("neg", "Neg", B, g.arg("x", COMP)))
    yield g

    g = Case("unread_nodes", "An arg or op with no consumer at all keeps every copy.", pair)
    g.arg("unused", COMP)
    g.math("leaf", "Neg", COMP, g.arg("x", HOST))
    yield g

    g = Case("pack_for_function", "A call on the host gets a Pack; the library stays.", pair)
    g.functions.append(SQUARE_PLUS)
    g.ret(HOST, g.add("call", "square_plus", HOST, g.arg("x", COMP)))
    yield g

    g = Case("pack_per_edge", "Each edge has a Pack of its own, typed by T.", {COMP: [A, B, C]})
    g.math("twice", "AddV2", HOST, g.arg("n", COMP, tf.int64), "n", T=tf.int64)
    g.add("read", "ReadVariableOp", D, g.arg("v", COMP, RESOURCE), dtype=F32)
    g.math("unplaced", "Neg", "", "n", T=tf.int64)
    yield g

    g = Case("two_composites", "Two clusters and a control edge.", {COMP: [A, B], COMP2: [C, D]})
    g.math("p", "Neg", COMP, g.arg("x", COMP))
    g.math("q", "Neg", COMP2, g.arg("y", COMP2), "^p")
    g.math("sum", "AddV2", HOST, g.math("at_b", "Abs", B, "p"), g.math("at_c", "Abs", C, "q"))
    g.ret(HOST, "sum", "^q")
    yield g

    g = Case("repeated_member", "A device listed twice: readers take the first.", {COMP: [A, A, B]})
    g.ret(A, g.math("neg", "Neg", COMP, g.arg("x", COMP)))
    g.add("done", "NoOp", HOST, "^neg")
    yield g

    g = Case("names_taken", "The obvious names for copies are already in use.", pair)
    for name in ("x/R0", "x/R1", "x/Packed"):
        g.const(name, HOST, 1)
    g.math("sum", "AddN", HOST, g.arg("x", COMP), "x/R0", "x/R1", "x/Packed", N=4)
    yield g

    g = Case("arg_attributes", "_DeviceArg is an arg; an old sub_index is replaced.", pair)
    g.ret(B, g.arg("x", COMP, op="_DeviceArg"))
    g.add("y", "_Arg", COMP, T=F32, index=1, sub_index=7, _user_specified_name="weights")
    g.ret(A, "y")
    g.ret(B, "y")
    yield g

    g = Case("no_members_unused", "An empty composite is harmless while unused.", {COMP: []})
    g.ret(HOST, g.arg("x", HOST))
    yield g

    g = Case("training_step", "Forty variables on four devices.", {COMP: [A, B, C, D]})
    rate = g.const("rate", HOST, 0.125)
    for i in range(40):
        handle = g.arg(f"w{i}", COMP, RESOURCE)
        g.add(f"read{i}", "ReadVariableOp", COMP, handle, dtype=F32)
        g.math(f"step{i}", "Mul", COMP, f"read{i}", rate)
        g.add(f"apply{i}", "AssignSubVariableOp", COMP, handle, f"step{i}", dtype=F32)
    g.add("train", "NoOp", HOST, *(f"^apply{i}" for i in range(40)))
    yield g

    g = Case("refuse_no_members", "A composite in use has no members.", {COMP: []})
    g.ret(HOST, g.arg("x", COMP))
    yield g

    g = Case("refuse_outside_reader", "Only an _Arg may be read from a non-member.", pair)
    g.ret(HOST, g.math("neg", "Neg", COMP, g.arg("x", COMP)))
    yield g

    g = Case("refuse_alias_reader", "Devices are compared as bytes, not as names.", pair)
    g.ret(f"{TASK}/cpu:1", g.math("neg", "Neg", COMP, g.arg("x", COMP)))
    yield g

    g = Case("refuse_device_arg_pack", "A _DeviceArg is never packed.", pair)
    g.ret(HOST, g.arg("x", COMP, op="_DeviceArg"))
    yield g

    g = Case("refuse_missing_input", "An input names a node that does not exist.", pair)
    g.ret(A, g.math("neg", "Neg", COMP, "absent"))
    yield g

    g = Case("unread_op_copies", "An op read on one member is still copied to all.", pair)
    g.differs = "makes only the copies that something reads"
    g.ret(B, g.math("neg", "Neg", COMP, g.arg("x", COMP)))
    yield g

    g = Case("control_to_member", "A node on a member waits for every copy.", pair)
    g.differs = "waits for the local copy alone, and so drops the other write"
    handle = g.arg("v", COMP, RESOURCE)
    g.add("write", "AssignVariableOp", COMP, handle, g.const("one", HOST, 1), dtype=F32)
    g.ret(HOST, g.add("read", "ReadVariableOp", A, handle, "^write", dtype=F32))
    yield g

    g = Case("loop", "A cycle inside the cluster is copied whole.", pair)
    g.differs = "refuses cycles"
    g.math("enter", "Enter", COMP, g.arg("x", COMP), frame_name="loop")
    g.math("merge", "Merge", COMP, "enter", "next", N=2)
    g.add("cond", "LoopCond", COMP, g.math("more", "Less", COMP, "merge", "merge"))
    g.math("switch", "Switch", COMP, "merge", "cond")
    g.math("next", "NextIteration", COMP, g.math("body", "Square", COMP, "switch:1"))
    g.ret(A, g.math("exit", "Exit", COMP, "switch"))
    g.ret(B, "exit")
    yield g

    remote = [worker(1, f"TPU:{i}") for i in range(8)]
    g = Case("cross_host", "Eight members on another task.", {COMP: remote})
    g.differs = "funnels edges between hosts through added Identity and NoOp nodes"
    chief = worker(0, "CPU:0")
    g.add("start", "NoOp", chief)
    g.math("scaled", "Mul", COMP, g.arg("x", COMP), g.const("k", chief, 3), "^start")
    g.add("done", "NoOp", chief, "^scaled")
    yield g

    g = Case("opaque_names", "Device strings need not parse.", {"both": ["left", "right"]})
    g.differs = "fails on a device string that does not parse"
    g.ret("left", g.arg("x", "both"))
    g.ret("right", "x")
    yield g
