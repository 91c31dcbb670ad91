"""The same 48 numbered records in each format, and their readers."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from .recording import Dataset

RECORDS = [f"data/records/part-{i}.tfrecord" for i in range(8)]
GZIPPED = [f"data/gzip/part-{i}.tfrecord.gz" for i in range(4)]
TEXT = [f"data/text/part-{i}.txt" for i in range(8)]
LABELS = [f"data/labels/part-{i}.txt" for i in range(4)]
UNEVEN = [f"data/uneven/part-{i}.txt" for i in range(5)]
FIXED = [f"data/fixed/part-{i}.bin" for i in range(4)]
CSV = [f"data/csv/part-{i}.csv" for i in range(4)]
WORDS = ["ash", "birch", "cedar", "elm", "fir"]
FEATURES = {
    "id": tf.io.FixedLenFeature([], tf.int64),
    "word": tf.io.FixedLenFeature([], tf.string),
}


def write_file(path: str, content: bytes) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)


def write_lines(path: str, lines: Iterable[str]) -> None:
    write_file(path, "".join(f"{line}\n" for line in lines).encode())


def write_examples(path: str, rows: Iterable[dict[str, list[Any]]], compression: str = "") -> None:
    """Writes tf.Example records whose features are lists of int or of bytes."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(path, compression) as writer:
        for row in rows:
            example = tf.train.Example()
            for key, values in row.items():
                feature = example.features.feature[key]
                target = feature.bytes_list if isinstance(values[0], bytes) else feature.int64_list
                target.value.extend(values)
            writer.write(example.SerializeToString(deterministic=True))


def _split(paths: Sequence[str]) -> Iterable[tuple[str, range]]:
    size = 48 // len(paths)
    return [(path, range(i * size, (i + 1) * size)) for i, path in enumerate(paths)]


def _example(n: int) -> dict[str, list[Any]]:
    return {"id": [n], "word": [WORDS[n % 5].encode()], "tokens": [n + 1] * (1 + n * 5 % 7)}


def write_data() -> None:
    for path, ids in _split(RECORDS):
        write_examples(path, map(_example, ids))
    for path, ids in _split(GZIPPED):
        write_examples(path, map(_example, ids), "GZIP")
    for path, ids in _split(TEXT):
        write_lines(path, (f"{n} {WORDS[n % 5]}" for n in ids))
    for path, ids in _split(LABELS):
        write_lines(path, (f"label-{n}" for n in ids))
    for path, ids in _split(FIXED):
        write_file(path, b"HD" + b"".join(bytes([n, n % 5, 7, 9]) for n in ids))
    for path, ids in _split(CSV):
        write_lines(path, ["id,word,score", *(f"{n},{WORDS[n % 5]},{n / 4}" for n in ids)])
    for path, size in zip(UNEVEN, (20, 0, 3, 1, 9), strict=True):
        write_lines(path, (f"{Path(path).stem} line {n}" for n in range(size)))
    write_lines("data/vocab.txt", WORDS[:4])
    write_lines("data/index-0.txt", TEXT[:4])
    write_lines("data/index-1.txt", TEXT[4:])


def parse(record: tf.Tensor) -> dict[str, tf.Tensor]:
    return tf.io.parse_single_example(record, FEATURES)


def tokens(record: tf.Tensor) -> tf.Tensor:
    parsed = tf.io.parse_single_example(record, {"tokens": tf.io.VarLenFeature(tf.int64)})
    return tf.sparse.to_dense(parsed["tokens"])


def records() -> Dataset:
    return tf.data.TFRecordDataset(RECORDS)


def lines(files: Any = TEXT) -> Dataset:
    return tf.data.TextLineDataset(files)


def text_files(**settings: Any) -> Dataset:
    return Dataset.list_files("data/text/*.txt", **settings)


def record_files(**settings: Any) -> Dataset:
    return Dataset.list_files("data/records/*.tfrecord", **settings)
