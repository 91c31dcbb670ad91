"""Random pipelines, sharded by the server and run in TensorFlow."""

import collections
import os
import random

import pytest
import tensorflow as tf
from harness.datasets import as_elsewhere, load, records, serialize
from harness.random_pipelines import Generator
from harness.sidecar import FULL

FIRST = int(os.environ.get("FIRST_SEED", 0))
COUNT = int(os.environ.get("PIPELINES", 2000 if FULL else 100))


def find_flaw(pipeline, whole, parts):
    got = collections.Counter(record for part in parts for record in part)
    want = collections.Counter(whole)
    if pipeline.determined and got != want:
        return f"{(want - got).total()} lost and {(got - want).total()} extra"
    if pipeline.sized and got.total() != want.total():
        return f"{got.total()} records, not {want.total()}"
    if pipeline.unique and got.total() != len(got):
        return f"{got.total() - len(got)} repeated"
    return None


def judge(sidecar, pipeline, policy, mode, workers):
    """Returns what became of the pipeline, and a flaw or None."""
    graph, spec = serialize(pipeline.dataset), pipeline.dataset.element_spec
    query = f"policy={policy}&mode={mode}&workers={workers}"
    plan = sidecar.post(f"/v1/explain?{query}", graph).ok().json
    replies = [sidecar.post(f"/v1/shard?{query}&index={i}", graph) for i in range(workers)]
    if plan["refusal"]:
        assert {reply.code for reply in replies} == {plan["refusal"].split(":")[0]}
        return "refused", None if policy == "file" else plan["refusal"]
    if not plan["exact"]:
        doubts = {f["hazard"] for f in plan["findings"] if f["outcome"] == "remains"}
        return "not exact", None if doubts <= {"remainder", "assumed_aligned"} else str(doubts)

    shards = [load(reply.ok().body, spec) for reply in replies]
    elements = [[element.numpy().reshape(-1).tolist() for element in shard] for shard in shards]
    for share in plan["shares"]:
        for worker in range(share["first_worker"], share["last_worker"] + 1):
            if int(share["steps"]) not in (-2, len(elements[worker])):
                return "exact", f"worker {worker} made {len(elements[worker])} steps: {share}"
    parts = [[record for element in part for record in element] for part in elements]
    whole = records(load(as_elsewhere(graph), spec))
    return "exact", find_flaw(pipeline, whole, parts)


def test_plans_called_exact_are_and_only_the_file_policy_refuses(serve, tmp_path):
    sidecar, generator = serve(), Generator(tmp_path)
    tally, flaws = collections.Counter(), []
    for seed in range(FIRST, FIRST + COUNT):
        pipeline, choose = generator.pipeline(seed), random.Random(~seed).choice
        # A file shard forms batches per worker, which a function of whole batches can tell.
        policies = ["data"] + ([] if pipeline.sees_batches else ["file"] + 4 * ["file_or_data"])
        request = choose(policies), choose(("safe", "fast")), choose((2, 2, 3, 4))
        try:
            outcome, flaw = judge(sidecar, pipeline, *request)
        except tf.errors.OpError as error:
            outcome, flaw = "failed", error.message
        tally[outcome] += 1
        if flaw:
            flaws.append(f"seed {seed} {request}: {pipeline.code}: {flaw}")
            print(flaws[-1], flush=True)
        if tally.total() % 100 == 0:
            print(dict(tally), flush=True)
    assert not flaws
    assert tally["exact"] > 0.7 * COUNT


def test_the_judge_sees_what_tensorflows_rewrite_loses(serve, tmp_path):
    sidecar, generator = serve(), Generator(tmp_path)
    for seed in range(200):
        pipeline = generator.pipeline(seed)
        if pipeline.ordered or not pipeline.determined:
            continue
        graph, spec = as_elsewhere(serialize(pipeline.dataset)), pipeline.dataset.element_spec
        query = "/v1/shard?policy=data&mode=tensorflow&workers=2"
        whole = records(load(graph, spec))
        if len(whole) > 20 and not pipeline.batched:
            shards = [sidecar.post(f"{query}&index={i}", graph).ok().body for i in range(2)]
            if find_flaw(pipeline, whole, [records(load(shard, spec)) for shard in shards]):
                return
    pytest.fail("no pipeline lost a record")
