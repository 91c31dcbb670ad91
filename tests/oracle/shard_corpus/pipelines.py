"""The pipelines of the corpus."""

import numpy as np
import tensorflow as tf
from tensorflow.python.data.ops import readers

from .data import (
    CSV,
    FEATURES,
    FIXED,
    GZIPPED,
    LABELS,
    RECORDS,
    TEXT,
    UNEVEN,
    WORDS,
    lines,
    parse,
    record_files,
    records,
    text_files,
    tokens,
)
from .edits import (
    downgrade_shuffle,
    drop_retval,
    drop_source,
    pack_constants,
    rename_prefetch_op,
    reverse_nodes,
    share_zip_input,
    spell_out_ports,
    take_generated_names,
)
from .recording import Corpus, Dataset

AUTOTUNE = tf.data.AUTOTUNE
HINT = tf.data.experimental.SHARD_HINT

corpus = Corpus()


# In-memory sources.


@corpus.add(workers=(3, 1))
def range_plain() -> Dataset:
    """The smallest graph."""
    return Dataset.range(20)


@corpus.add(workers=(3, 2))
def range_too_few() -> Dataset:
    """Two elements: fewer than three workers."""
    return Dataset.range(2)


@corpus.add(batch_dims=1, workers=(3, 5))
def range_map_filter_batch() -> Dataset:
    """Element-wise steps, a batch and a final prefetch."""
    return Dataset.range(60).map(lambda x: x * 3).filter(lambda x: x % 2 == 0).batch(4).prefetch(2)


@corpus.add()
def range_shuffle_seeded() -> Dataset:
    """A seeded shuffle gives every worker the same order."""
    return Dataset.range(40).shuffle(40, seed=7).repeat(2)


@corpus.add(order="random")
def range_shuffle_unseeded() -> Dataset:
    """Each worker draws its own order ahead of a DATA shard."""
    return Dataset.range(40).shuffle(40)


@corpus.add(endless=True, batch_dims=1)
def range_endless() -> Dataset:
    """Repeats for ever."""
    return Dataset.range(25).repeat().batch(4)


@corpus.add()
def range_take_skip() -> Dataset:
    """Positional steps, which a DATA shard leaves exact."""
    return Dataset.range(100).skip(10).take(25)


@corpus.add(batch_dims=1)
def range_rebatch() -> Dataset:
    """RebatchDatasetV2 is the last node."""
    return Dataset.range(48).batch(8).rebatch(2)


@corpus.add(batch_dims=1)
def range_rebatch_prefetch() -> Dataset:
    """RebatchDatasetV2 with fixed shapes, under a prefetch."""
    return (
        Dataset.range(48).batch(12, drop_remainder=True).rebatch(4, drop_remainder=True).prefetch(1)
    )


@corpus.add(batch_dims=1, compressed=True)
def range_rebatch_compressed() -> Dataset:
    """The compression map hides the rebatch from the DATA rule."""
    return Dataset.range(48).batch(8).rebatch(2)


@corpus.add(intent=lambda: Dataset.range(12))
def range_wrong_cardinality() -> Dataset:
    """An assertion that does not hold."""
    return Dataset.range(12).apply(tf.data.experimental.assert_cardinality(99))


@corpus.add()
def range_window() -> Dataset:
    """Sliding windows, flattened to vectors."""
    return Dataset.range(20).window(4, shift=2).flat_map(lambda window: window.batch(4))


@corpus.add(batch_dims=1, workers=(3, 4))
def slices_dict() -> Dataset:
    """Nested structure from arrays."""
    features = {"x": np.arange(60, dtype=np.float32).reshape(30, 2), "word": WORDS * 6}
    return Dataset.from_tensor_slices((features, np.arange(30))).batch(4)


@corpus.add(batch_dims=1, order="random", compressed=True)
def slices_keras_style() -> Dataset:
    """The usual in-memory training input, as the service receives it."""
    images = np.arange(48 * 4, dtype=np.uint8).reshape(48, 2, 2)
    dataset = Dataset.from_tensor_slices((images, np.arange(48) % 10))
    return dataset.cache().shuffle(48).batch(4).prefetch(AUTOTUNE)


@corpus.add()
def tensors_repeat_enumerate() -> Dataset:
    """One tensor, repeated and numbered."""
    return Dataset.from_tensors([1, 2, 3]).repeat(9).enumerate()


@corpus.add()
def random_take() -> Dataset:
    """RandomDatasetV2, a source in none of the op classes."""
    return Dataset.random(seed=3).take(12)


# Readers.


@corpus.add(workers=(3, 1))
def tfrecord_plain() -> Dataset:
    """A list of TFRecord files."""
    return records()


@corpus.add(workers=(8, 9))
def tfrecord_one_file_each() -> Dataset:
    """As many workers as files, then one more."""
    return records().map(parse)


@corpus.add(workers=(3, 2))
def tfrecord_too_few_files() -> Dataset:
    """Two files."""
    return tf.data.TFRecordDataset(RECORDS[:2])


@corpus.add(workers=(2, 1))
def tfrecord_single_file() -> Dataset:
    """One file, given as a scalar."""
    return tf.data.TFRecordDataset(RECORDS[0]).map(parse)


@corpus.add(batch_dims=1)
def tfrecord_gzip_parallel() -> Dataset:
    """Compressed files read two at a time."""
    return tf.data.TFRecordDataset(GZIPPED, "GZIP", num_parallel_reads=2).map(parse).batch(5)


@corpus.add()
def tfrecord_raw_op() -> Dataset:
    """The reader op itself, fed by a constant rather than by a dataset."""
    return readers._TFRecordDataset(RECORDS)


@corpus.add(workers=(3, 5))
def text_uneven() -> Dataset:
    """Files of very different sizes, one of them empty."""
    return lines(UNEVEN)


@corpus.add(batch_dims=1, workers=(3, 4))
def fixed_length() -> Dataset:
    """Binary records after a header."""
    dataset = tf.data.FixedLengthRecordDataset(FIXED, record_bytes=4, header_bytes=2)
    return dataset.map(lambda raw: tf.io.decode_raw(raw, tf.uint8)).batch(5)


@corpus.add()
def csv_direct() -> Dataset:
    """CSVDataset as the source."""
    return tf.data.experimental.CsvDataset(CSV, [tf.int32, tf.string, tf.float32], header=True)


@corpus.add()
def csv_interleave() -> Dataset:
    """CSVDataset inside an interleave function."""

    def read(path: tf.Tensor) -> Dataset:
        return tf.data.experimental.CsvDataset(path, [0, "", 0.0], header=True)

    return Dataset.from_tensor_slices(CSV).interleave(read, cycle_length=2)


@corpus.add(batch_dims=1)
def csv_as_text() -> Dataset:
    """CSV read as lines, with the header skipped per file."""
    rows = Dataset.from_tensor_slices(CSV).flat_map(lambda path: lines(path).skip(1))
    return rows.map(lambda row: tuple(tf.io.decode_csv(row, [0, "", 0.0]))).batch(5)


@corpus.add(batch_dims=1)
def make_csv_ordered() -> Dataset:
    """make_csv_dataset without shuffling."""
    return tf.data.experimental.make_csv_dataset(
        CSV, 4, label_name="score", num_epochs=1, shuffle=False
    )


@corpus.add(batch_dims=1, order="random", endless=True)
def make_csv_default() -> Dataset:
    """make_csv_dataset as it comes: shuffled and endless."""
    return tf.data.experimental.make_csv_dataset(CSV, 4, shuffle_buffer_size=48)


@corpus.add(batch_dims=1)
def make_features_seeded() -> Dataset:
    """make_batched_features_dataset with a seed, for two epochs."""
    return tf.data.experimental.make_batched_features_dataset(
        "data/records/*.tfrecord", 5, FEATURES, num_epochs=2, shuffle_seed=11, reader_num_threads=2
    )


@corpus.add(batch_dims=1, order="random", endless=True)
def make_features_default() -> Dataset:
    """make_batched_features_dataset as it comes: shuffled and endless."""
    return tf.data.experimental.make_batched_features_dataset(
        "data/records/*.tfrecord", 4, FEATURES, label_key="word"
    )


# File lists and functions.


@corpus.add()
def files_flat_map() -> Dataset:
    """An ordered file list."""
    return text_files(shuffle=False).flat_map(lines)


@corpus.add(workers=(3, 4))
def files_interleave() -> Dataset:
    """Sequential interleave in blocks."""
    return text_files(shuffle=False).interleave(lines, cycle_length=3, block_length=2)


@corpus.add()
def files_seeded_interleave() -> Dataset:
    """The seeded shuffle of list_files has to move behind the shard."""
    return text_files(seed=5).interleave(lines, cycle_length=2)


@corpus.add(order="random", batch_dims=1)
def files_unseeded_interleave() -> Dataset:
    """The default list_files; sound by FILE only because the shuffle moves."""
    return text_files().interleave(lines, cycle_length=3).batch(5)


@corpus.add(batch_dims=1, compressed=True)
def files_parallel_interleave() -> Dataset:
    """A typical training input, as the service receives it."""
    dataset = record_files(seed=1).interleave(
        tf.data.TFRecordDataset, cycle_length=4, num_parallel_calls=AUTOTUNE, deterministic=True
    )
    dataset = dataset.shuffle(16, seed=2).map(parse, num_parallel_calls=AUTOTUNE)
    return dataset.batch(5, num_parallel_calls=2).prefetch(AUTOTUNE)


@corpus.add(order="racy")
def files_sloppy_interleave() -> Dataset:
    """deterministic=False: the order depends on thread timing."""
    return text_files(shuffle=False).interleave(
        lines, cycle_length=4, num_parallel_calls=4, deterministic=False
    )


@corpus.add(order="racy")
def files_default_cycle_length() -> Dataset:
    """Without cycle_length the order depends on the number of cores."""
    return text_files(shuffle=False).interleave(lines)


@corpus.add()
def files_legacy_interleave() -> Dataset:
    """LegacyParallelInterleaveDatasetV2 and MapAndBatchDataset."""
    read = tf.data.experimental.parallel_interleave(tf.data.TFRecordDataset, cycle_length=2)
    dataset = record_files(shuffle=False).apply(read)
    return dataset.apply(tf.data.experimental.map_and_batch(parse, 5)).unbatch()


@corpus.add()
def files_map_filter_first() -> Dataset:
    """Names are filtered and built between the shuffle and the reader."""
    numbers = Dataset.range(8).shuffle(8, seed=4).filter(lambda n: n != 5)
    return numbers.map(lambda n: tf.strings.format("data/text/part-{}.txt", n)).flat_map(lines)


@corpus.add()
def files_shuffle_repeat() -> Dataset:
    """Two epochs of names, in the same order both times."""
    names = Dataset.from_tensor_slices(TEXT).shuffle(8, seed=9, reshuffle_each_iteration=False)
    return names.repeat(2).flat_map(lines)


@corpus.add(endless=True, batch_dims=1, workers=(3, 4))
def files_endless_names() -> Dataset:
    """The names repeat for ever ahead of the reader."""
    return text_files(shuffle=False).repeat().interleave(lines, cycle_length=2).batch(6)


@corpus.add()
def files_two_shuffles() -> Dataset:
    """Two shuffles ahead of the reader."""
    return text_files(seed=1).shuffle(3, seed=2).flat_map(lines)


@corpus.add()
def files_shuffle_take() -> Dataset:
    """A seeded training split: five of the shuffled files."""
    return text_files(seed=1).take(5).flat_map(lines)


@corpus.add()
def files_shuffle_skip() -> Dataset:
    """The validation split that goes with files_shuffle_take."""
    return text_files(seed=1).skip(5).flat_map(lines)


@corpus.add(order="random")
def files_fused_shuffle() -> Dataset:
    """ShuffleAndRepeatDataset, which the rewrite does not move."""
    shuffle = tf.data.experimental.shuffle_and_repeat(8, count=1)
    return Dataset.from_tensor_slices(TEXT).apply(shuffle).flat_map(lines)


@corpus.add()
def files_batched_names() -> Dataset:
    """Names reach the reader in pairs."""
    return text_files(shuffle=False).batch(2).flat_map(lines)


@corpus.add()
def files_read_file() -> Dataset:
    """Whole files read by a plain op, as image loaders do."""
    return text_files(shuffle=False).map(tf.io.read_file)


@corpus.add(workers=(3, 4))
def files_from_index() -> Dataset:
    """Two index files name eight data files: readers at two levels."""
    return lines(["data/index-0.txt", "data/index-1.txt"]).flat_map(lines)


@corpus.add()
def function_nested() -> Dataset:
    """A reader three functions deep."""

    def read_group(group: tf.Tensor) -> Dataset:
        return Dataset.from_tensor_slices(group).interleave(lines, cycle_length=2)

    return Dataset.from_tensor_slices(np.reshape(TEXT, (4, 2))).flat_map(read_group)


@corpus.add()
def function_call() -> Dataset:
    """The reader sits behind a tf.function call."""

    @tf.function
    def read(path: tf.Tensor) -> Dataset:
        return lines(path)

    return text_files(shuffle=False).flat_map(read)


@corpus.add()
def function_cond() -> Dataset:
    """The reader sits in the branches of a tf.cond."""

    def read(path: tf.Tensor) -> Dataset:
        return tf.cond(
            tf.strings.regex_full_match(path, r".*\.gz"),
            lambda: tf.data.TFRecordDataset(path, "GZIP"),
            lambda: tf.data.TFRecordDataset(path),
        )

    return Dataset.from_tensor_slices(GZIPPED[:2] + RECORDS[4:]).flat_map(read)


@corpus.add()
def function_reader_in_map() -> Dataset:
    """A map builds the readers and a later interleave opens them."""
    return text_files(seed=3).map(lines).interleave(lambda inner: inner, cycle_length=2)


@corpus.add()
def function_without_reader() -> Dataset:
    """A flat_map with no reader in it, downstream of one that has."""
    return lines().flat_map(lambda line: Dataset.from_tensor_slices([line + "/a", line + "/b"]))


@corpus.add(workers=(3, 2))
def function_constant_files() -> Dataset:
    """The function reads fixed files, once for each of two epochs."""
    return Dataset.range(2).flat_map(lambda _: lines())


# Steps after the reader.


@corpus.add(batch_dims=1)
def after_cache_shuffle_repeat() -> Dataset:
    """A shuffle behind the reader stays where it is."""
    return records().map(parse).cache().shuffle(10, seed=6).repeat(2).batch(7)


@corpus.add(batch_dims=1, order="random", endless=True, compressed=True)
def after_endless_training() -> Dataset:
    """Unseeded and endless."""
    dataset = record_files().interleave(tf.data.TFRecordDataset, cycle_length=2)
    return dataset.shuffle(16).repeat().map(parse).batch(4, drop_remainder=True).prefetch(1)


@corpus.add()
def after_take() -> Dataset:
    """take counts per worker once the files are split."""
    return lines().take(10)


@corpus.add()
def after_skip() -> Dataset:
    """skip counts per worker once the files are split."""
    return lines().skip(4)


@corpus.add(drops_remainder=True, batch_dims=1)
def after_drop_remainder() -> Dataset:
    """Each worker drops a remainder of its own."""
    return lines().batch(8, drop_remainder=True)


@corpus.add()
def after_manual_shard() -> Dataset:
    """The user's own shard, behind the reader."""
    return lines().shard(4, 1)


@corpus.add(batch_dims=1, padded=True)
def after_padded_batch() -> Dataset:
    """Variable-length records."""
    return records().map(tokens).padded_batch(5)


@corpus.add(batch_dims=1, padded=True)
def after_bucket() -> Dataset:
    """bucket_by_sequence_length, which is GroupByWindowDataset."""
    return records().map(tokens).bucket_by_sequence_length(tf.size, [3, 6], [5, 4, 3])


@corpus.add()
def after_batch_unbatch() -> Dataset:
    """Parsing in batches."""
    dataset = records().batch(5).apply(tf.data.experimental.parse_example_dataset(FEATURES))
    return dataset.unbatch()


@corpus.add()
def after_sliding_window() -> Dataset:
    """Windows that cross file boundaries."""
    return lines().window(3, shift=1, drop_remainder=True).flat_map(lambda window: window.batch(3))


@corpus.add(batch_dims=1)
def after_rebatch() -> Dataset:
    """A final rebatch, which FILE leaves alone."""
    return lines().batch(8).rebatch(3)


@corpus.add(batch_dims=1)
def after_assert_cardinality() -> Dataset:
    """A true assertion that no single worker's part meets."""
    return records().apply(tf.data.experimental.assert_cardinality(48)).map(parse).batch(5)


@corpus.add()
def after_options() -> Dataset:
    """Options that ask for no auto-sharding, among the last nodes."""
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    options.threading.private_threadpool_size = 2
    return lines().prefetch(1).with_options(options).prefetch(2)


@corpus.add()
def after_ignore_errors() -> Dataset:
    """A harmless step that is in none of the op classes."""
    return records().map(parse).ignore_errors()


@corpus.add()
def after_scan() -> Dataset:
    """State carried from element to element."""
    return lines().scan(tf.constant(0), lambda count, line: (count + 1, (count, line)))


@corpus.add(ignore=(1,))
def after_random_augment() -> Dataset:
    """A stateful op in a map."""
    return lines().map(lambda line: (line, tf.random.uniform([2])))


@corpus.add(batch_dims=1)
def lookup_hash_table() -> Dataset:
    """A captured table brings initializer nodes and control edges."""
    table = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(WORDS, [1, 2, 3, 4, 5]), -1
    )
    return records().map(parse).map(lambda row: (row["id"], table.lookup(row["word"]))).batch(5)


@corpus.add()
def lookup_vocabulary_file() -> Dataset:
    """A table loaded from a file, over an in-memory source."""
    index = tf.lookup.TextFileIndex
    initializer = tf.lookup.TextFileInitializer(
        "data/vocab.txt", tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
    )
    table = tf.lookup.StaticVocabularyTable(initializer, num_oov_buckets=2)
    dataset = Dataset.from_tensor_slices((list(range(15)), WORDS * 3))
    return dataset.map(lambda n, word: (n, table.lookup(word)))


# Several inputs.


@corpus.add()
def zip_aligned_files() -> Dataset:
    """Two file sets with equal sizes, file by file."""
    return Dataset.zip(lines(), records().map(parse))


@corpus.add()
def zip_misaligned_files() -> Dataset:
    """Eight files of inputs beside four files of labels."""
    return Dataset.zip(lines(), lines(LABELS))


@corpus.add()
def zip_files_then_range() -> Dataset:
    """The first input can be split by file, the second cannot."""
    return Dataset.zip(lines(), Dataset.range(48))


@corpus.add()
def zip_range_then_files() -> Dataset:
    """enumerate: the input that cannot be split comes first."""
    return lines().enumerate()


@corpus.add()
def zip_with_itself() -> Dataset:
    """One dataset feeds both inputs."""
    dataset = lines()
    return Dataset.zip(dataset, dataset.map(tf.strings.upper))


@corpus.add(edit=share_zip_input)
def zip_shared_node() -> Dataset:
    """Both inputs of the zip are the very same node."""
    dataset = lines()
    return Dataset.zip(dataset, dataset)


@corpus.add()
def concatenate_files() -> Dataset:
    """Two file sets, one of them shuffled."""
    return text_files(seed=8).flat_map(lines).concatenate(lines(LABELS))


@corpus.add()
def concatenate_files_then_memory() -> Dataset:
    """Files followed by a few extra records."""
    return lines().concatenate(Dataset.from_tensor_slices(WORDS))


@corpus.add()
def sample_seeded() -> Dataset:
    """sample_from_datasets, which is DirectedInterleaveDataset."""
    return Dataset.sample_from_datasets([lines(), lines(LABELS)], weights=[0.75, 0.25], seed=2)


@corpus.add(order="random")
def sample_unseeded() -> Dataset:
    """Each worker draws its own mixture."""
    return Dataset.sample_from_datasets([lines(), lines(LABELS)])


@corpus.add()
def choose_round_robin() -> Dataset:
    """choose_from_datasets with a fixed selector."""
    return Dataset.choose_from_datasets([lines(), lines(LABELS)], Dataset.range(2).repeat(48))


# Hints.


@corpus.add(hinted=True, workers=(3, 1))
def hint_range() -> Dataset:
    """The smallest hinted graph."""
    return Dataset.range(20).shard(HINT, HINT)


@corpus.add(hinted=True, order="random", batch_dims=1)
def hint_files() -> Dataset:
    """The intended use: hint, then shuffle, then read."""
    return text_files(shuffle=False).shard(HINT, HINT).shuffle(8).flat_map(lines).batch(5)


@corpus.add(hinted=True, order="random")
def hint_after_shuffle() -> Dataset:
    """HINT does not move a shuffle."""
    return text_files().shard(HINT, HINT).flat_map(lines)


@corpus.add(hinted=True)
def hint_too_few_files() -> Dataset:
    """Two files."""
    return Dataset.from_tensor_slices(TEXT[:2]).shard(HINT, HINT).flat_map(lines)


@corpus.add(hinted=True)
def hint_both_zip_inputs() -> Dataset:
    """Two hints side by side, one with an ordinary index."""
    return Dataset.zip(lines().shard(HINT, HINT), Dataset.range(48).shard(HINT, 0))


@corpus.add(hinted=True)
def hint_twice_in_a_row() -> Dataset:
    """Two hints on one path."""
    return Dataset.range(48).shard(HINT, HINT).map(lambda x: x + 1).shard(HINT, HINT)


@corpus.add(hinted=True)
def hint_beside_other_constants() -> Dataset:
    """A real shard, and other constants equal to -1, must survive."""
    return Dataset.range(60).shard(2, 1).shard(HINT, HINT).take(-1).prefetch(AUTOTUNE)


@corpus.add(hinted=True)
def hint_assert_cardinality() -> Dataset:
    """HINT keeps an assertion about the whole dataset."""
    return Dataset.range(12).shard(HINT, HINT).apply(tf.data.experimental.assert_cardinality(12))


@corpus.add(hinted=True, intent=lines)
def hint_in_function() -> Dataset:
    """A hint inside a function."""
    return text_files(shuffle=False).flat_map(lambda path: lines(path).shard(HINT, HINT))


# Graphs edited after serialization.


@corpus.add(edit=downgrade_shuffle)
def edited_shuffle_v1() -> Dataset:
    """The ShuffleDataset op of older clients, ahead of the reader."""
    return text_files(seed=5).flat_map(lines)


@corpus.add(edit=reverse_nodes)
def edited_reversed_nodes() -> Dataset:
    """Nodes need not be in topological order."""
    return text_files(seed=5).flat_map(lines).prefetch(1)


@corpus.add(edit=take_generated_names)
def edited_taken_names() -> Dataset:
    """The names a rewriter would pick first are in use."""
    return text_files(seed=5).flat_map(lines)


@corpus.add(edit=spell_out_ports)
def edited_output_ports() -> Dataset:
    """Inputs are written as name:0."""
    return text_files(seed=5).flat_map(lines).prefetch(1)


@corpus.add(edit=pack_constants, hinted=True, intent=lambda: Dataset.range(20))
def edited_packed_hint() -> Dataset:
    """The hint is stored in tensor_content."""
    return Dataset.range(20).shard(HINT, HINT)


@corpus.add(edit=drop_retval, workers=(2,))
def broken_no_retval() -> Dataset:
    """No node marks the result."""
    return lines()


@corpus.add(edit=drop_source, workers=(2,))
def broken_missing_input() -> Dataset:
    """An input names a node that does not exist."""
    return lines()


@corpus.add(edit=rename_prefetch_op, workers=(2,))
def broken_unknown_op() -> Dataset:
    """An op that this TensorFlow does not have, such as a custom one."""
    return lines().prefetch(1)
