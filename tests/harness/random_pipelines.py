"""Seeded random tf.data pipelines of integers, each with what is certain about its records."""

import random
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import tensorflow as tf

Dataset = tf.data.Dataset
AUTOTUNE = tf.data.AUTOTUNE
FILE_SIZES = (5, 5, 5, 5, 5, 5, 9, 0, 1, 3)


@dataclass(frozen=True)
class Pipeline:
    dataset: Dataset
    code: str
    ordered: bool = True  # Each run gives the same elements in the same order...
    determined: bool = True  # ...or at least the same records...
    sized: bool = True  # ...or at least as many.
    unique: bool = True  # No record comes twice.
    batched: bool = False
    sees_batches: bool = False  # Its records depend on how they were batched.

    def then(self, code, dataset, **facts):
        return replace(self, dataset=dataset, code=f"{self.code}.{code}", **facts)

    def by_position(self, code, dataset, **facts):
        """For a step whose records depend on the order of its input."""
        sized = self.ordered or (self.sized and not self.batched)
        return self.then(code, dataset, determined=self.ordered, sized=sized, **facts)

    def by_value(self, code, dataset, **facts):
        """For a step whose number of records depends on what they are."""
        return self.then(code, dataset, sized=self.determined, **facts)


class Generator:
    """Sources hold different numbers, so a record that comes twice was repeated."""

    def __init__(self, directory: Path):
        self.files = []
        for i in range(4 * len(FILE_SIZES)):
            path = directory / f"part-{i:02}.txt"
            numbers = range(10**6 + 100 * i, 10**6 + 100 * i + FILE_SIZES[i % len(FILE_SIZES)])
            path.write_text("".join(f"{n}\n" for n in numbers))
            self.files.append(str(path))

    def pipeline(self, seed):
        self.random = random.Random(seed)
        self.sources = 0
        return self.chain(self.random.randint(1, 6))

    def chain(self, length):
        pipeline = self.source()
        for _ in range(length):
            steps = self.ANY_STEPS + (self.BATCH_STEPS if pipeline.batched else self.RECORD_STEPS)
            pipeline = self.random.choice(steps)(self, pipeline)
        return pipeline

    def scalars(self):
        pipeline = self.chain(self.random.randint(0, 2))
        return self.unbatch(pipeline) if pipeline.batched else pipeline

    def source(self):
        self.sources += 1
        start, size = 1000 * self.sources, self.random.choice((0, 2, 7, 12, 24, 31))
        kind = self.random.choice(("range", "slices", "files", "files"))
        if kind == "files" and self.sources <= 4:
            return self.read_files()
        if kind == "range":
            bounds = self.random.choice(((start, start + size, 1), (start + 3 * size, start, -3)))
            return Pipeline(Dataset.range(*bounds), f"range{bounds}")
        rows = np.arange(start, start + size, dtype=np.int64)
        return Pipeline(Dataset.from_tensor_slices(rows), f"slices({size})")

    def read_files(self):
        first, count = len(FILE_SIZES) * (self.sources - 1), self.random.choice((2, 4, 6, 6, 10))
        listed = Dataset.from_tensor_slices(self.files[first : first + count])
        names = Pipeline(listed, f"files({count})")
        for _ in range(self.random.choice((0, 1, 1, 2))):
            names = self.random.choice(self.NAME_STEPS)(self, names)

        def read_text(name):
            return tf.data.TextLineDataset(name).map(lambda n: tf.strings.to_number(n, tf.int64))

        def read_csv(name):
            return tf.data.experimental.CsvDataset(name, [tf.int64]).map(lambda n: n)

        return self.expand(names, self.random.choice((read_text, read_text, read_text, read_csv)))

    def expand(self, pipeline, function, **facts):
        settings = self.random.choice(
            (
                None,
                {"cycle_length": 2, "block_length": 2},
                {"cycle_length": 3, "num_parallel_calls": 2},
                {"num_parallel_calls": AUTOTUNE},
                {"cycle_length": 3, "num_parallel_calls": 3, "deterministic": False},
            )
        )
        if settings is None:
            dataset = pipeline.dataset.flat_map(function)
        else:
            dataset = pipeline.dataset.interleave(function, **settings)
        steady = settings is None or "num_parallel_calls" not in settings
        facts["ordered"] = pipeline.ordered and steady and facts.get("ordered", True)
        return pipeline.by_value(f"expand({function.__name__}, {settings})", dataset, **facts)

    def shuffle(self, pipeline):
        size, seed = self.random.choice((3, 50)), self.random.choice((None, None, 1, 2))
        again = self.random.random() < 0.7
        dataset = pipeline.dataset.shuffle(size, seed, reshuffle_each_iteration=again)
        ordered = pipeline.ordered and seed is not None
        return pipeline.then(f"shuffle({size}, {seed}, {again})", dataset, ordered=ordered)

    def take(self, pipeline):
        count = self.random.choice((-1, 3, 5, 20))
        return pipeline.by_position(f"take({count})", pipeline.dataset.take(count))

    def skip(self, pipeline):
        count = self.random.choice((0, 1, 4))
        return pipeline.by_position(f"skip({count})", pipeline.dataset.skip(count))

    def shard(self, pipeline):
        return pipeline.by_position("shard(2, 1)", pipeline.dataset.shard(2, 1))

    def repeat(self, pipeline):
        return pipeline.then("repeat(2)", pipeline.dataset.repeat(2), unique=False)

    def cache(self, pipeline):
        return pipeline.then("cache()", pipeline.dataset.cache())

    def prefetch(self, pipeline):
        return pipeline.then("prefetch()", pipeline.dataset.prefetch(AUTOTUNE))

    def map(self, pipeline):
        calls, exact = self.random.choice(((None, None), (AUTOTUNE, None), (3, False)))
        dataset = pipeline.dataset.map(lambda n: n + 10**9, calls, deterministic=exact)
        ordered = pipeline.ordered and calls is None
        return pipeline.then(f"map(add, {calls}, {exact})", dataset, ordered=ordered)

    def sloppy_options(self, pipeline):
        options = tf.data.Options()
        options.deterministic = False
        return pipeline.then("with_options(sloppy)", pipeline.dataset.with_options(options))

    def filter(self, pipeline):
        divisor = self.random.choice((2, 3, 5))
        dataset = pipeline.dataset.filter(lambda n: n % divisor != 0)
        return pipeline.by_value(f"filter(n % {divisor})", dataset)

    def sample(self, pipeline):
        if self.random.random() < 0.5:
            code, dataset = "filter(random)", pipeline.dataset
            dataset = dataset.filter(lambda _: tf.random.uniform([]) < 0.7)
        else:
            code = "map(add_noise).filter(noise).map(drop_noise)"
            noisy = pipeline.dataset.map(lambda n: (n, tf.random.uniform([])), AUTOTUNE)
            dataset = noisy.filter(lambda _, noise: noise < 0.7).map(lambda n, _: n)
        return pipeline.then(code, dataset, ordered=False, determined=False, sized=False)

    def interleave(self, pipeline):
        def twins(n):
            return Dataset.from_tensor_slices([2 * n + 10**10, 2 * n + 10**10 + 1])

        def shuffled_twins(n):
            return twins(n).shuffle(2)

        function = self.random.choice((twins, shuffled_twins))
        return self.expand(pipeline, function, ordered=function is twins)

    def batch(self, pipeline):
        size, drop = self.random.choice((2, 3, 5)), self.random.random() < 0.3
        step = pipeline.by_position if drop else pipeline.then
        dataset = pipeline.dataset.batch(size, drop_remainder=drop)
        return step(f"batch({size}, {drop})", dataset, batched=True)

    def window(self, pipeline):
        shift = self.random.choice((1, 3))
        dataset = pipeline.dataset.window(3, shift).flat_map(lambda window: window.batch(3))
        step = pipeline.then if shift == 3 else pipeline.by_position
        unique = pipeline.unique and shift == 3
        return step(f"window(3, {shift})", dataset, batched=True, unique=unique)

    def unbatch(self, pipeline):
        return pipeline.then("unbatch()", pipeline.dataset.unbatch(), batched=False)

    def rebatch(self, pipeline):
        return pipeline.then("rebatch(4)", pipeline.dataset.rebatch(4))

    def map_batch(self, pipeline):
        dataset = pipeline.dataset.map(lambda b: b + tf.reduce_min(b) % 1000 * 10**12)
        facts = {"determined": pipeline.ordered, "sees_batches": True}
        return pipeline.then("map(add_minimum)", dataset, **facts)

    def filter_batch(self, pipeline):
        dataset = pipeline.dataset.filter(lambda b: tf.reduce_sum(b) % 3 != 0)
        facts = {"determined": pipeline.ordered, "sized": pipeline.ordered}
        return pipeline.then("filter(sum % 3)", dataset, **facts)

    def enumerate(self, pipeline):
        dataset = pipeline.dataset.enumerate().map(lambda i, n: n + i * 10**15)
        return pipeline.by_position("enumerate()", dataset)

    def join(self, pipeline, other, code, dataset):
        facts = ("ordered", "determined", "sized", "unique")
        both = {fact: getattr(pipeline, fact) and getattr(other, fact) for fact in facts}
        sees_batches = pipeline.sees_batches or other.sees_batches
        return pipeline.then(f"{code}({other.code})", dataset, sees_batches=sees_batches, **both)

    def zip(self, pipeline):
        other = pipeline if self.random.random() < 0.25 else self.scalars()
        dataset = Dataset.zip(pipeline.dataset, other.dataset).map(lambda a, b: a * 1000003 + b)
        joined = self.join(pipeline, other, "zip", dataset)
        return replace(joined, determined=joined.ordered)

    def concatenate(self, pipeline):
        other = self.scalars()
        dataset = pipeline.dataset.concatenate(other.dataset)
        return self.join(pipeline, other, "concatenate", dataset)

    def mix(self, pipeline):
        other, seed = self.scalars(), self.random.choice((None, 1))
        dataset = Dataset.sample_from_datasets([pipeline.dataset, other.dataset], seed=seed)
        joined = self.join(pipeline, other, f"sample_from_datasets[{seed}]", dataset)
        return replace(joined, ordered=joined.ordered and seed is not None)

    NAME_STEPS = (shuffle, shuffle, shuffle, take, skip, repeat, cache)
    ANY_STEPS = (shuffle, shuffle, take, skip, shard, repeat, cache, prefetch, map, sloppy_options)
    RECORD_STEPS = (map, filter, filter, sample, interleave, batch, batch, batch, window)
    RECORD_STEPS += (enumerate, zip, zip, concatenate, concatenate, mix)
    BATCH_STEPS = (unbatch, unbatch, rebatch, map_batch, map_batch, filter_batch)
