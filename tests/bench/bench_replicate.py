"""replicate beside TensorFlow's own pass, and how its time grows with the graph."""

import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from bench.report import report
from harness.sidecar import PROGRAM
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.types_pb2 import DT_FLOAT, DT_RESOURCE

ROUNDS = 5
TIMER = Path(PROGRAM).parent / "tests/bench/replicate_timer"
ORACLE = Path(os.environ["ORACLES"], "device_oracle")
TASK = "/job:localhost/replica:0/task:0"
HOST, COMPOSITE = f"{TASK}/device:CPU:0", f"{TASK}/device:COMPOSITE:0"
DEFINITION = f"{COMPOSITE}={','.join(f'{TASK}/device:GPU:{i}' for i in range(8))}"


def write_training_step(path, nodes):
    """Four nodes update each variable. A host node waits for all, so both sides make every copy."""
    graph = GraphDef(versions={"producer": 2129})

    def add(name, op, device, inputs=(), **attrs):
        return graph.node.add(name=name, op=op, device=device, input=inputs, attr=attrs).name

    real = {"type": DT_FLOAT}
    rate = add("rate", "_Arg", HOST, T=real, index={"i": 0})
    updates = []
    for i in range(nodes // 4):
        scope = f"model/layer_{i}"
        handle = add(f"{scope}/w", "_Arg", COMPOSITE, T={"type": DT_RESOURCE}, index={"i": i + 1})
        value = add(f"{scope}/read", "ReadVariableOp", COMPOSITE, [handle], dtype=real)
        step = add(f"{scope}/step", "Mul", COMPOSITE, [value, rate], T=real)
        updates += [
            add(f"{scope}/apply", "AssignSubVariableOp", COMPOSITE, [handle, step], dtype=real)
        ]
    add("train", "NoOp", HOST, [f"^{name}" for name in updates])
    path.write_bytes(graph.SerializeToString())


def milliseconds(*command):
    return float(subprocess.check_output(command)) / 1000


def main():
    with tempfile.TemporaryDirectory() as scratch:
        usual, large = Path(scratch, "usual.pb"), Path(scratch, "large.pb")
        write_training_step(usual, 10_000)
        write_training_step(large, 100_000)
        theirs = milliseconds(ORACLE, "bench", "--device", DEFINITION, "--runs", "5", usual)
        rounds = [
            (
                milliseconds(TIMER, DEFINITION, usual, "21"),
                milliseconds(TIMER, DEFINITION, large, "5"),
            )
            for _ in range(ROUNDS)
        ]
    ours, ours_large = map(statistics.median, zip(*rounds, strict=True))
    report(
        "replicate, 10,000 nodes on 8 members: faster than TensorFlow",
        theirs / ours,
        "x",
        at_least=20,
        detail=f"{ours:.1f} ms against {theirs:.0f} ms",
    )
    report(
        "replicate: time for ten times the nodes",
        ours_large / ours,
        "x",
        at_most=12,
        detail=f"{ours_large:.0f} ms against {ours:.1f} ms",
    )


if __name__ == "__main__":
    main()
