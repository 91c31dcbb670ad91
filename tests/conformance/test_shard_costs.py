"""What `explain` says that TensorFlow's rewrite would cost, against what it does cost."""

import collections
import re

import pytest
import tensorflow as tf
from harness.datasets import as_elsewhere, load, records, serialize
from harness.sidecar import Sidecar

Dataset = tf.data.Dataset
HINT = tf.data.experimental.SHARD_HINT


@pytest.fixture(scope="module")
def sidecar():
    with Sidecar() as running:
        yield running


def foretell_and_run(sidecar, dataset, policy, workers=3):
    """Returns the cost in words, its numbers, and how often each record came."""
    graph, query = as_elsewhere(serialize(dataset)), f"policy={policy}&workers={workers}"
    (finding,) = sidecar.post(f"/v1/explain?{query}", graph).ok().json["tensorflow_findings"]
    came = collections.Counter()
    for index in range(workers):
        shard = sidecar.post(f"/v1/shard?{query}&mode=tensorflow&index={index}", graph).ok().body
        came.update(records(load(shard, dataset.element_spec)))
    return finding["cost"], [int(n) for n in re.findall(r"\d+", finding["cost"])], came


@pytest.mark.parametrize("workers", [2, 3, 8])
def test_an_unseeded_shuffle_loses_the_share_that_was_foretold(sidecar, workers):
    dataset = Dataset.range(24000).shuffle(24000).batch(100)
    cost, (percent, lost, count), came = foretell_and_run(sidecar, dataset, "data", workers)
    assert cost.startswith("about") and count == came.total() == 24000
    assert round(100 * lost / count) == percent
    assert count - len(came) == pytest.approx(lost, rel=0.06)  # Over seven standard deviations.


def test_a_small_buffer_loses_no_more_than_that(sidecar):
    dataset = Dataset.range(24000).shuffle(2).batch(100)
    cost, (_, lost, count), came = foretell_and_run(sidecar, dataset, "data")
    assert cost.startswith("up to") and 0 < count - len(came) < lost


def test_take_skip_and_a_dropped_remainder_count_for_each_worker(sidecar):
    hinted = Dataset.range(57).shard(HINT, HINT)
    _, numbers, came = foretell_and_run(sidecar, hinted.take(5), "hint")
    assert numbers == [came.total(), 5]
    _, numbers, came = foretell_and_run(sidecar, hinted.skip(5), "hint")
    assert numbers == [57 - came.total(), 5]
    _, numbers, came = foretell_and_run(sidecar, hinted.batch(10, drop_remainder=True), "hint")
    assert numbers == [57 - came.total(), 9]


def test_two_hints_and_none(sidecar):
    twice = Dataset.range(90).shard(HINT, HINT).shard(HINT, HINT)
    _, numbers, came = foretell_and_run(sidecar, twice, "hint")
    assert numbers == [1, 90 / came.total()]
    _, numbers, came = foretell_and_run(sidecar, Dataset.range(90), "hint")
    assert set(numbers) == set(came.values())


def test_a_shuffle_that_picks_a_sample_gets_no_figure(sidecar):
    assert foretell_and_run(sidecar, Dataset.range(90).shuffle(90).take(9), "data")[0] == ""
