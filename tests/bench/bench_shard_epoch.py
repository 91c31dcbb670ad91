"""One of 8 workers' CPU time for an epoch: mode fast against TensorFlow's own rewrite."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import tensorflow as tf
from bench.report import report
from harness.datasets import compress, load, serialize
from harness.sidecar import run

Dataset = tf.data.Dataset
ORACLE = Path(os.environ["ORACLES"], "shard_oracle")
RANDOM = np.random.default_rng(0)
ROUNDS = 4


def in_memory(_):
    def augment(image, label):
        pixels = tf.image.resize(image, (192, 192), "bicubic")
        return tf.image.resize(tf.image.adjust_hue(pixels, 0.1), (32, 32)), label

    images = RANDOM.integers(0, 256, (2048, 32, 32, 3), np.uint8)
    dataset = Dataset.from_tensor_slices((images, np.arange(len(images))))
    return dataset.shuffle(1000, seed=1).map(augment).batch(32)


def csv_files(directory):
    names = [str(directory / f"part-{i}.csv") for i in range(16)]
    for name in names:
        np.savetxt(name, RANDOM.random((4000, 32)), "%.6f", ",")

    def read(name):
        return tf.data.experimental.CsvDataset(name, [tf.float32] * 32)

    rows = Dataset.from_tensor_slices(names).interleave(read, cycle_length=2)
    return rows.map(lambda *columns: tf.stack(columns)).batch(256)


def image_files(directory):
    for i in range(1024):
        pixels = RANDOM.integers(0, 256, (320, 320, 3), np.uint8)
        (directory / f"{i}.jpg").write_bytes(tf.io.encode_jpeg(pixels).numpy())

    def read(name):
        return tf.image.resize(tf.io.decode_jpeg(tf.io.read_file(name), 3), (64, 64))

    return Dataset.list_files(str(directory / "*.jpg"), seed=1).map(read).batch(32)


def epoch_seconds(graph, spec):
    start = time.process_time()
    for _ in load(graph.read_bytes(), spec):
        pass
    return time.process_time() - start


def compare(title, dataset, directory):
    whole, ours, theirs = (directory / f"{name}.pb" for name in ("whole", "ours", "theirs"))
    whole.write_bytes(serialize(dataset))
    subprocess.run([ORACLE, "file_or_data", "8", "7", whole, theirs], check=True)
    run("shard", "--mode", "fast", "--workers", 8, "--index", 7, whole, "-o", ours, check=True)
    spec = dataset.element_spec
    rounds = [[epoch_seconds(graph, spec) for graph in (ours, theirs)] for _ in range(ROUNDS)]
    fast, stock = map(min, zip(*rounds, strict=True))
    detail = f"{fast:.2f} s against {stock:.2f} s"
    report(f"epoch of {title}: less CPU in mode fast", stock / fast, "x", at_least=6, detail=detail)


def main():
    for build in (in_memory, csv_files, image_files):
        with tempfile.TemporaryDirectory() as scratch:
            dataset = build(Path(scratch))
            compare(build.__name__, dataset, Path(scratch))
            compare(f"{build.__name__}, compressed", compress(dataset), Path(scratch))


if __name__ == "__main__":
    main()
