"""The search for files goes where TensorFlow's does, as its own rewriter tells."""

import os
import subprocess
from pathlib import Path

from harness.graphs import corpus
from harness.sidecar import run
from tensorflow.core.framework.graph_pb2 import GraphDef

# Ops of one dataset input that Python emits and that the corpus has after no reader.
STEPS = """
    AssertNextDataset AssertPrevDataset DenseToSparseBatchDataset GlobalShuffleDataset
    GroupByReducerDataset ParallelFilterDataset SamplingDataset ShuffleAndRepeatDatasetV2
    SleepDataset SlidingWindowDataset SnapshotDatasetV2 TakeWhileDataset UniqueDataset
    MaxIntraOpParallelismDataset PrivateThreadPoolDataset ModelDataset FinalizeDataset
""".split()
CALLERS = ["MapDataset", "ParallelMapDatasetV2", "InterleaveDataset", "MapAndBatchDataset"]


def with_step(op):
    graph = GraphDef.FromString(corpus("broken_unknown_op"))
    step = next(node for node in graph.node if node.op == "HomeMadeDataset")
    step.op = op
    step.input.extend(5 * step.input[1:])
    return graph


def with_nested_caller(op):
    graph = GraphDef.FromString(corpus("files_flat_map"))
    nodes = (node for function in graph.library.function for node in function.node_def)
    caller = next(node for node in nodes if node.op == "FlatMapDataset")
    caller.op = op
    caller.input.extend(3 * caller.input[:1])
    return graph


def test_both_find_files_in_the_same_graphs(tmp_path):
    graphs = {op: with_step(op) for op in STEPS} | {op: with_nested_caller(op) for op in CALLERS}
    ours, jobs, out = {}, [], tmp_path / "out.pb"
    for op, graph in graphs.items():
        path = tmp_path / f"{op}.pb"
        path.write_bytes(graph.SerializeToString())
        jobs.append(f"file\t2\t1\t{path}\t{out}\n")
        choices = ["--mode", "tensorflow", "--policy", "file", "--workers", 2, "--index", 1]
        done = run("shard", *choices, path, "-o", out)
        ours[op] = done.stderr.split(":")[0] if done.returncode else "OK"
    (tmp_path / "jobs").write_text("".join(jobs))
    oracle = [Path(os.environ["ORACLES"], "shard_oracle"), "batch", tmp_path / "jobs"]
    lines = subprocess.check_output(oracle, text=True).splitlines()
    assert ours == {op: line.split("\t")[0] for op, line in zip(graphs, lines, strict=True)}
