"""Runs pipelines through TensorFlow's own rewriter, and writes down what each worker gets."""

import argparse
import dataclasses
import json
import os
import shlex
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import check_shard
import tensorflow as tf
from check_shard import OK, Job, Json, Layout, Run, Runner, Status
from tensorflow.python.data.experimental.ops import compression_ops

Dataset = tf.data.Dataset
GraphDef = tf.compat.v1.GraphDef
Builder = Callable[[], Dataset]

POLICIES = ("off", "file", "data", "file_or_data", "hint")
RECORDING_TRIALS = 5


@dataclasses.dataclass(frozen=True)
class Pipeline:
    """One corpus graph. See check_shard.Layout for the layout fields."""

    build: Builder
    # fixed: one order always. random: an unseeded source of randomness.
    # racy: the order depends on thread timing or on the number of cores.
    order: Literal["fixed", "random", "racy"] = "fixed"
    workers: Sequence[int] = (3, 2)
    batch_dims: int = 0
    padded: bool = False
    compressed: bool = False
    endless: bool = False
    ignore: Sequence[int] = ()
    hinted: bool = False
    drops_remainder: bool = False  # The user accepts losing a last, partial batch.
    # What the graph is meant to yield, where TensorFlow cannot run it as it is.
    intent: Builder | None = None
    edit: Callable[[GraphDef], None] | None = None


def serialize(dataset: Dataset) -> bytes:
    return dataset._as_serialized_graph(
        strip_device_assignment=True,
        external_state_policy=tf.data.experimental.ExternalStatePolicy.IGNORE,
    ).numpy()


def compress(dataset: Dataset) -> Dataset:
    """Appends the map that a tf.data service client adds unless told not to."""
    return dataset.map(lambda *x: compression_ops.compress(x), num_parallel_calls=tf.data.AUTOTUNE)


def _write_graph(pipeline: Pipeline, path: Path) -> Layout:
    dataset = pipeline.build()
    layout = Layout(
        types=[spec.dtype.name for spec in tf.nest.flatten(dataset.element_spec)],
        batch_dims=pipeline.batch_dims,
        padded=pipeline.padded,
        compressed=pipeline.compressed,
        endless=pipeline.endless,
        ignore=pipeline.ignore,
    )
    graph = serialize(compress(dataset) if pipeline.compressed else dataset)
    if pipeline.edit:
        parsed = GraphDef.FromString(graph)
        pipeline.edit(parsed)
        graph = parsed.SerializeToString(deterministic=True)
    path.write_bytes(graph)
    return layout


def _describe_graph(
    pipeline: Pipeline, layout: Layout, graph: bytes, reference: bytes, runner: Runner
) -> Json:
    fixed = pipeline.order == "fixed"
    runs = [runner.run(reference, layout, fixed) for _ in range(RECORDING_TRIALS)]
    if len({check_shard.summarize(run, layout).get("records") for run in runs}) != 1:
        raise ValueError(f"{pipeline.build.__name__}: the set of records varies between runs")
    if fixed and runner.run(reference, layout, False).elements != runs[0].elements:
        raise ValueError(f"{pipeline.build.__name__}: the order is not fixed")
    return {
        "about": pipeline.build.__doc__,
        "order": pipeline.order,
        **({"drops_remainder": True} if pipeline.drops_remainder else {}),
        "layout": {key: value for key, value in dataclasses.asdict(layout).items() if value},
        "unsharded_error": runner.run(graph, layout, fixed).error,
        "records": None if runs[0].error else " ".join(sorted(runs[0].all_records())),
    }


def _describe_runs(
    graph: Json, jobs: Sequence[Job], by_data: bool, whole: Run, runner: Runner
) -> Json:
    """Runs TensorFlow's own rewrite of one case and decides whether it is sound."""
    layout, fixed = Layout(**graph["layout"]), graph["order"] == "fixed"
    trials = [
        [runner.run(job.target.read_bytes(), layout, fixed) for job in jobs]
        for _ in range(1 if fixed else RECORDING_TRIALS)
    ]
    summaries = [[check_shard.summarize(run, layout) for run in runs] for runs in trials]
    if any(run.error for run in trials[0]):
        return {"tf_unsound": False, "runs": summaries[0]}

    def repeats(key: str) -> bool:
        return len({tuple(worker[key] for worker in s) for s in summaries}) == 1

    flaws = (check_shard.find_flaw(runs, graph, jobs[0].policy) for runs in trials)
    why = next(filter(None, flaws), None)
    result: Json = {}
    unordered_split = by_data and not fixed and len(jobs) > 1
    if unordered_split and (why is None or graph["order"] == "racy"):
        why = "workers need not agree on the order that they shard"
        result["latent"] = True
    elif by_data and fixed and why is None and not layout.endless:
        if sorted(e for run in trials[0] for e in run.elements) != sorted(whole.elements):
            why = "all records are there, but in batches of another size"
    if fixed:
        keys = ["count", "records", "order"]
    elif repeats("records") and not unordered_split:
        keys = ["count", "records"]
    elif repeats("count"):
        keys = ["count"]
    else:
        raise ValueError(f"{jobs[0].target.name}: nothing about the output is repeatable")
    if why:
        result["why"] = why
    runs = [{key: worker[key] for key in keys} for worker in summaries[0]]
    return {"tf_unsound": why is not None, **result, "compare": keys[-1], "runs": runs}


def _plan(pipeline: Pipeline) -> list[tuple[str, int]]:
    """Policies that leave the graph alone get one worker count only."""
    idle = {"off"} if pipeline.hinted else {"off", "hint"}
    return [
        (policy, workers)
        for policy in POLICIES
        for workers in ((2,) if policy in idle else pipeline.workers)
    ]


def _format_manifest(version: str, graphs: Json, cases: Sequence[Json]) -> str:
    """JSON with one graph or case per line, so that grep is enough to read it."""
    graph_lines = ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in graphs.items())
    case_lines = ",\n".join(f"  {json.dumps(case)}" for case in cases)
    return (
        f'{{\n "tensorflow": "{version}",\n "graphs": {{\n{graph_lines}\n }},\n'
        f' "cases": [\n{case_lines}\n ]\n}}\n'
    )


class Corpus:
    """A set of pipelines, named after the functions that build them."""

    def __init__(self) -> None:
        self._pipelines: dict[str, Pipeline] = {}

    def add(self, **settings: Any) -> Callable[[Builder], Builder]:
        def register(build: Builder) -> Builder:
            self._pipelines[build.__name__] = Pipeline(build, **settings)
            return build

        return register

    def _record(self, oracle: Path, scratch: Path) -> str:
        paths = {name: Path(f"{name}.pb") for name in self._pipelines}
        layouts = {name: _write_graph(p, paths[name]) for name, p in self._pipelines.items()}
        jobs = {
            (name, policy, workers): check_shard.make_jobs(paths[name], policy, workers, scratch)
            for name, pipeline in self._pipelines.items()
            # A hint resolved for a single worker gives the whole dataset.
            for policy, workers in [*_plan(pipeline), ("hint", 1)]
        }
        flat = [job for group in jobs.values() for job in group]
        command = f"{shlex.quote(str(oracle))} batch {{jobs}}"
        status_of: dict[Job, Status] = dict(
            zip(flat, check_shard.rewrite_batch(command, flat, scratch), strict=True)
        )

        # A separate process, where none of the builders' resources exist.
        runner = Runner(Path.cwd())
        graphs, cases = {}, []
        for name, pipeline in self._pipelines.items():
            original = reference = paths[name].read_bytes()
            if pipeline.intent:
                reference = serialize(pipeline.intent())
            elif pipeline.hinted:
                reference = jobs[name, "hint", 1][0].target.read_bytes()
            graph = _describe_graph(pipeline, layouts[name], original, reference, runner)
            graphs[name] = graph
            whole = runner.run(reference, layouts[name], pipeline.order == "fixed")
            file_refused = any(
                status_of[jobs[name, "file", workers][0]].code == "NOT_FOUND"
                for workers in pipeline.workers
            )
            for policy, workers in _plan(pipeline):
                group = jobs[name, policy, workers]
                status = status_of[group[0]]
                case = {"graph": name, "policy": policy, "workers": workers, "rewrite": status.code}
                if status.code == OK:
                    by_data = policy == "data" or (policy == "file_or_data" and file_refused)
                    case |= _describe_runs(graph, group, by_data, whole, runner)
                else:
                    case |= {"tf_unsound": False, "message": status.message[:120]}
                cases.append(case)
        print(f"{len(graphs)} graphs, {len(cases)} cases")
        return _format_manifest(runner.version, graphs, cases)

    def main(self, write_data: Callable[[], None]) -> None:
        parser = argparse.ArgumentParser(description="Writes an auto-shard corpus.")
        parser.add_argument("out", type=Path, metavar="OUT_DIR")
        parser.add_argument("--oracle", type=Path, required=True, help="a built shard_oracle")
        arguments = parser.parse_args()
        oracle = arguments.oracle.resolve()
        arguments.out.mkdir(parents=True, exist_ok=True)
        os.chdir(arguments.out)
        write_data()
        with tempfile.TemporaryDirectory() as scratch:
            Path("manifest.json").write_text(self._record(oracle, Path(scratch)))
