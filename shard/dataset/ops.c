#include "shard/dataset/ops.h"

/* An op that yields no dataset. Only those that matter inside a function are listed. */
#define VALUE(name, flags)                                                                         \
    {                                                                                              \
        name, name, TFS_ROLE_VALUE, "*", flags                                                     \
    }

/* In byte order. An op whose name starts with "Experimental" is found under the rest of it. */
static const struct tfs_op ops[] = {
    VALUE("AnonymousRandomSeedGenerator", TFS_STATEFUL),
    VALUE("AnonymousSeedGenerator", TFS_STATEFUL),
    {"ArrayRecordDataset", "ArrayRecordDataset", TFS_ROLE_READER, "f*",
     TFS_KNOWN_READER | TFS_STATEFUL},
    VALUE("Assert", TFS_STATEFUL),
    {"AssertCardinalityDataset", "assert_cardinality", TFS_ROLE_ASSERT_COUNT, "dn", TFS_WALKABLE},
    {"AssertNextDataset", "assert_next", TFS_ROLE_PASS, "d.", TFS_WALKABLE},
    {"AssertPrevDataset", "assert_prev", TFS_ROLE_PASS, "d."},
    VALUE("Assign*", TFS_OPAQUE | TFS_INITIALIZES),
    {"AutoShardDataset", "auto_shard", TFS_ROLE_SEQUENTIAL, "d..", TFS_OPAQUE},
    {"BatchDataset", "batch", TFS_ROLE_BATCH, "dn", TFS_WALKABLE},
    {"BatchDatasetV2", "batch", TFS_ROLE_BATCH, "dnr", TFS_WALKABLE},
    {"BytesProducedStatsDataset", "bytes_produced_stats", TFS_ROLE_PASS, "d."},
    {"CSVDataset", "CsvDataset", TFS_ROLE_READER, "f*", TFS_STATEFUL},
    {"CSVDatasetV2", "CsvDataset", TFS_ROLE_READER, "f*", TFS_STATEFUL},
    {"CacheDataset", "cache", TFS_ROLE_PASS, "dF", TFS_WALKABLE},
    {"CacheDatasetV2", "cache", TFS_ROLE_PASS, "dFm", TFS_WALKABLE | TFS_STATEFUL},
    VALUE("Case", TFS_CALLS | TFS_STATEFUL),
    VALUE("CheckNumerics*", TFS_STATEFUL),
    {"ChooseFastestBranchDataset", "choose_fastest_branch", TFS_ROLE_SEQUENTIAL, "d*", TFS_OPAQUE},
    {"ChooseFastestDataset", "choose_fastest", TFS_ROLE_SEQUENTIAL, "D", TFS_OPAQUE},
    VALUE("CompressElement", TFS_INERT),
    {"ConcatenateDataset", "concatenate", TFS_ROLE_CONCATENATE, "dd", TFS_WALKABLE},
    {"DataServiceDataset*", "distribute", TFS_ROLE_SOURCE, "*", TFS_OPAQUE},
    {"DatasetCardinality", "cardinality", TFS_ROLE_VALUE, "*"},
    {"DatasetFingerprint", "fingerprint", TFS_ROLE_VALUE, "*"},
    {"DatasetFromGraph", "from_graph", TFS_ROLE_SOURCE, ".", TFS_OPAQUE},
    {"DatasetToGraph*", "as_serialized_graph", TFS_ROLE_VALUE, "*"},
    {"DatasetToSingleElement", "get_single_element", TFS_ROLE_VALUE, "*", TFS_STATEFUL},
    {"DatasetToTFRecord", "TFRecordWriter", TFS_ROLE_VALUE, "*", TFS_OPAQUE},
    VALUE("DeepCopy", TFS_STATEFUL),
    {"DenseToSparseBatchDataset", "sparse_batch", TFS_ROLE_BATCH, "dn."},
    VALUE("DeviceIndex", TFS_STATEFUL),
    {"DirectedInterleaveDataset", "sample_from_datasets", TFS_ROLE_MIX, "dD"},
    VALUE("DummyMemoryCache", TFS_STATEFUL),
    VALUE("DummySeedGenerator", TFS_STATEFUL),
    VALUE("EagerPyFunc", TFS_OPAQUE),
    VALUE("Empty", TFS_STATEFUL),
    {"FilterByLastComponentDataset", "filter", TFS_ROLE_FILTER, "d"},
    {"FilterDataset", "filter", TFS_ROLE_FILTER, "d*", TFS_WALKABLE},
    {"FinalizeDataset", "finalize", TFS_ROLE_PASS, "d", TFS_WALKABLE | TFS_TRAILING},
    {"FixedLengthRecordDataset", "FixedLengthRecordDataset", TFS_ROLE_READER, "f*",
     TFS_KNOWN_READER | TFS_STATEFUL},
    {"FixedLengthRecordDatasetV2", "FixedLengthRecordDataset", TFS_ROLE_READER, "f*",
     TFS_KNOWN_READER | TFS_STATEFUL},
    VALUE("FixedUnigramCandidateSampler", TFS_DRAWS | TFS_STATEFUL),
    {"FlatMapDataset", "flat_map", TFS_ROLE_EXPAND, "d*", TFS_WALKABLE},
    VALUE("For", TFS_CALLS),
    {"GeneratorDataset", "from_generator", TFS_ROLE_SOURCE, "*", TFS_OPAQUE},
    {"GlobalShuffleDataset", "global_shuffle", TFS_ROLE_SHUFFLE, "dstg", TFS_SEEKS | TFS_STATEFUL},
    {"GroupByReducerDataset", "group_by_reducer", TFS_ROLE_SEQUENTIAL, "d*", TFS_STATEFUL},
    {"GroupByWindowDataset", "group_by_window", TFS_ROLE_BUCKET, "d*"},
    VALUE("GuaranteeConst", TFS_STATEFUL),
    VALUE("HashTableV2", TFS_STATEFUL),
    {"Identity", "identity", TFS_ROLE_PASS, "d", TFS_WALKABLE | TFS_INERT},
    VALUE("If", TFS_CALLS | TFS_STATEFUL),
    {"IgnoreErrorsDataset", "ignore_errors", TFS_ROLE_FILTER, "d", TFS_SWALLOWS_ERRORS},
    {"IndexFlatMapDataset", "index_flat_map", TFS_ROLE_SEQUENTIAL, "d*.", TFS_SEEKS},
    {"InitializeTableFromDataset", "table_from_dataset", TFS_ROLE_VALUE, "*", TFS_STATEFUL},
    {"InterleaveDataset", "interleave", TFS_ROLE_EXPAND, "d*cb", TFS_WALKABLE},
    VALUE("IteratorGetNext*", TFS_OPAQUE),
    {"LMDBDataset", "LMDBDataset", TFS_ROLE_READER, "f", TFS_STATEFUL},
    {"LatencyStatsDataset", "latency_stats", TFS_ROLE_PASS, "d."},
    {"LegacyParallelInterleaveDatasetV2", "parallel_interleave", TFS_ROLE_EXPAND, "d*cb..",
     TFS_WALKABLE | TFS_DETERMINISTIC_ATTR | TFS_THREADED},
    {"ListDataset", "from_list", TFS_ROLE_SOURCE, "*", TFS_STATEFUL},
    {"ListSnapshotChunksDataset", "load", TFS_ROLE_SOURCE, ".", TFS_OPAQUE},
    {"LoadDataset", "load", TFS_ROLE_SOURCE, ".*", TFS_OPAQUE},
    VALUE("LogUniformCandidateSampler", TFS_DRAWS | TFS_STATEFUL),
    VALUE("LookupTableExportV2", TFS_STATEFUL),
    VALUE("LookupTableFindV2", TFS_STATEFUL),
    VALUE("LookupTableImport*", TFS_OPAQUE | TFS_INITIALIZES),
    VALUE("LookupTableInsert*", TFS_OPAQUE),
    VALUE("LookupTableRemove*", TFS_OPAQUE),
    VALUE("LookupTableSizeV2", TFS_STATEFUL),
    {"MapAndBatchDataset", "map_and_batch", TFS_ROLE_BATCH, "d*npr", TFS_WALKABLE},
    {"MapDataset", "map", TFS_ROLE_MAP, "d*", TFS_WALKABLE},
    VALUE("MapDefun", TFS_CALLS),
    {"MatchingFilesDataset", "matching_files", TFS_ROLE_SOURCE, ".", TFS_STATEFUL},
    {"MaxIntraOpParallelismDataset", "max_intra_op_parallelism", TFS_ROLE_PASS, "d.", TFS_WALKABLE},
    {"ModelDataset", "autotune", TFS_ROLE_PASS, "d", TFS_WALKABLE},
    VALUE("Multinomial", TFS_DRAWS | TFS_STATEFUL),
    VALUE("NoOp", TFS_INERT),
    VALUE("NonDeterministicInts", TFS_OPAQUE),
    {"NonSerializableDataset", "non_serializable", TFS_ROLE_PASS, "d"},
    {"OptimizeDataset", "optimize", TFS_ROLE_PASS, "d.", TFS_WALKABLE},
    {"OptimizeDatasetV2", "optimize", TFS_ROLE_PASS, "d...", TFS_WALKABLE},
    {"OptionsDataset", "with_options", TFS_ROLE_PASS, "d", TFS_WALKABLE | TFS_TRAILING},
    {"PaddedBatchDataset", "padded_batch", TFS_ROLE_BATCH, "dn*", TFS_WALKABLE},
    {"PaddedBatchDatasetV2", "padded_batch", TFS_ROLE_BATCH, "dn*r", TFS_WALKABLE},
    {"ParallelBatchDataset", "batch", TFS_ROLE_BATCH, "dnpr",
     TFS_WALKABLE | TFS_DETERMINISTIC_ATTR},
    {"ParallelFilterDataset", "filter", TFS_ROLE_FILTER, "d*p", TFS_DETERMINISTIC_ATTR},
    {"ParallelInterleaveDataset", "parallel_interleave", TFS_ROLE_EXPAND, "d*cby..",
     TFS_WALKABLE | TFS_THREADED},
    {"ParallelInterleaveDatasetV2", "interleave", TFS_ROLE_EXPAND, "d*cbp",
     TFS_WALKABLE | TFS_SLOPPY_ATTR | TFS_THREADED},
    {"ParallelInterleaveDatasetV3", "interleave", TFS_ROLE_EXPAND, "d*cbp",
     TFS_WALKABLE | TFS_DETERMINISTIC_ATTR | TFS_THREADED},
    {"ParallelInterleaveDatasetV4", "interleave", TFS_ROLE_EXPAND, "d*cb..p",
     TFS_WALKABLE | TFS_DETERMINISTIC_ATTR | TFS_THREADED},
    {"ParallelMapDataset", "map", TFS_ROLE_MAP, "d*p", TFS_WALKABLE | TFS_SLOPPY_ATTR},
    {"ParallelMapDatasetV2", "map", TFS_ROLE_MAP, "d*p", TFS_WALKABLE | TFS_DETERMINISTIC_ATTR},
    VALUE("ParameterizedTruncatedNormal", TFS_DRAWS | TFS_STATEFUL),
    {"ParseExampleDataset", "parse_example_dataset", TFS_ROLE_MAP, "dp*",
     TFS_WALKABLE | TFS_SLOPPY_ATTR},
    {"ParseExampleDatasetV2", "parse_example_dataset", TFS_ROLE_MAP, "dp*",
     TFS_WALKABLE | TFS_DETERMINISTIC_ATTR},
    VALUE("PartitionedCall", TFS_CALLS),
    {"PrefetchDataset", "prefetch", TFS_ROLE_PASS, "d.",
     TFS_WALKABLE | TFS_TRAILING | TFS_THREADED},
    VALUE("Print", TFS_STATEFUL),
    VALUE("PrintV2", TFS_STATEFUL),
    {"PrivateThreadPoolDataset", "private_threadpool", TFS_ROLE_PASS, "d.", TFS_WALKABLE},
    VALUE("PyFunc", TFS_OPAQUE),
    VALUE("Queue*", TFS_OPAQUE),
    VALUE("RandomCrop", TFS_DRAWS | TFS_STATEFUL),
    {"RandomDataset", "random", TFS_ROLE_SOURCE, "st", TFS_STATEFUL},
    {"RandomDatasetV2", "random", TFS_ROLE_SOURCE, "stg", TFS_STATEFUL},
    VALUE("RandomGamma", TFS_DRAWS | TFS_STATEFUL),
    VALUE("RandomPoisson*", TFS_DRAWS | TFS_STATEFUL),
    VALUE("RandomShuffle", TFS_DRAWS | TFS_STATEFUL),
    VALUE("RandomStandardNormal", TFS_DRAWS | TFS_STATEFUL),
    VALUE("RandomUniform", TFS_DRAWS | TFS_STATEFUL),
    VALUE("RandomUniformInt", TFS_DRAWS | TFS_STATEFUL),
    {"RangeDataset", "range", TFS_ROLE_RANGE, "AZS", TFS_STATEFUL},
    VALUE("ReadFile", TFS_OPENS_FILE),
    VALUE("ReadVariableOp", TFS_STATEFUL),
    VALUE("Reader*", TFS_OPAQUE),
    {"RebatchDataset", "rebatch", TFS_ROLE_REBATCH, "d.", TFS_WALKABLE},
    {"RebatchDatasetV2", "rebatch", TFS_ROLE_REBATCH, "d.r", TFS_WALKABLE},
    {"RecordIODataset", "RecordIODataset", TFS_ROLE_READER, "f*", TFS_KNOWN_READER | TFS_STATEFUL},
    {"ReduceDataset", "reduce", TFS_ROLE_VALUE, "*", TFS_CALLS | TFS_STATEFUL},
    {"RegisterDataset*", "register_dataset", TFS_ROLE_VALUE, "*", TFS_OPAQUE},
    VALUE("RemoteCall", TFS_OPAQUE),
    {"RepeatDataset", "repeat", TFS_ROLE_REPEAT, "de", TFS_WALKABLE},
    VALUE("ResourceApply*", TFS_OPAQUE),
    VALUE("ResourceCountUpTo", TFS_OPAQUE),
    VALUE("ResourceGather*", TFS_STATEFUL),
    VALUE("ResourceScatter*", TFS_OPAQUE),
    VALUE("ResourceStridedSliceAssign", TFS_OPAQUE),
    {"RewriteDataset", "rewrite", TFS_ROLE_PASS, "d."},
    VALUE("Rng*", TFS_OPAQUE),
    VALUE("Rpc*", TFS_OPAQUE),
    {"SSTableDataset", "SSTableDataset", TFS_ROLE_READER, "f*", TFS_KNOWN_READER | TFS_STATEFUL},
    VALUE("SampleDistortedBoundingBox*", TFS_DRAWS | TFS_STATEFUL),
    {"SamplingDataset", "sampling", TFS_ROLE_FILTER, "d.st"},
    {"SaveDataset", "save", TFS_ROLE_VALUE, "*", TFS_OPAQUE},
    {"SaveDatasetV2", "save", TFS_ROLE_PASS, "d.*", TFS_OPAQUE},
    {"ScanDataset", "scan", TFS_ROLE_SEQUENTIAL, "d*", TFS_ONE_FOR_ONE},
    {"SetStatsAggregatorDataset", "set_stats_aggregator", TFS_ROLE_PASS, "d...", TFS_STATEFUL},
    {"ShardDataset", "shard", TFS_ROLE_SHARD, "dni", TFS_WALKABLE},
    {"ShuffleAndRepeatDataset", "shuffle_and_repeat", TFS_ROLE_SHUFFLE, "dnste", TFS_WALKABLE},
    {"ShuffleAndRepeatDatasetV2", "shuffle_and_repeat", TFS_ROLE_SHUFFLE, "dnsteg",
     TFS_WALKABLE | TFS_STATEFUL},
    {"ShuffleDataset", "shuffle", TFS_ROLE_SHUFFLE, "dnst", TFS_WALKABLE | TFS_MOVABLE},
    {"ShuffleDatasetV2", "shuffle", TFS_ROLE_SHUFFLE, "dng",
     TFS_WALKABLE | TFS_MOVABLE | TFS_STATEFUL},
    {"ShuffleDatasetV3", "shuffle", TFS_ROLE_SHUFFLE, "dnstg",
     TFS_WALKABLE | TFS_MOVABLE | TFS_STATEFUL},
    {"SkipDataset", "skip", TFS_ROLE_SKIP, "dn", TFS_WALKABLE},
    {"SleepDataset", "sleep", TFS_ROLE_PASS, "d."},
    {"SlidingWindowDataset", "sliding_window_batch", TFS_ROLE_SEQUENTIAL, "d..."},
    {"SnapshotChunkDataset", "load", TFS_ROLE_SOURCE, "."},
    {"SnapshotDataset", "snapshot", TFS_ROLE_SHUFFLE, "d.", TFS_OPAQUE},
    {"SnapshotDatasetReader", "load", TFS_ROLE_SOURCE, ".."},
    {"SnapshotDatasetV2", "snapshot", TFS_ROLE_SHUFFLE, "d.*", TFS_OPAQUE},
    {"SnapshotNestedDatasetReader", "load", TFS_ROLE_SOURCE, "*"},
    {"SparseTensorSliceDataset", "from_sparse_tensor_slices", TFS_ROLE_SOURCE, "...", TFS_STATEFUL},
    {"SqlDataset", "SqlDataset", TFS_ROLE_SOURCE, "...", TFS_OPAQUE},
    VALUE("StatefulPartitionedCall", TFS_CALLS | TFS_STATEFUL),
    VALUE("StatefulRandom*", TFS_OPAQUE),
    VALUE("StatefulStandard*", TFS_OPAQUE),
    VALUE("StatefulTruncated*", TFS_OPAQUE),
    VALUE("StatefulUniform*", TFS_OPAQUE),
    VALUE("StatelessCase", TFS_CALLS),
    VALUE("StatelessIf", TFS_CALLS),
    VALUE("StatelessRandomGetAlg", TFS_STATEFUL),
    VALUE("StatelessWhile", TFS_CALLS),
    {"TFRecordDataset", "TFRecordDataset", TFS_ROLE_READER, "f*", TFS_KNOWN_READER | TFS_STATEFUL},
    {"TFRecordDatasetV2", "TFRecordDataset", TFS_ROLE_READER, "f..o",
     TFS_KNOWN_READER | TFS_STATEFUL},
    {"TakeDataset", "take", TFS_ROLE_TAKE, "dn", TFS_WALKABLE},
    {"TakeWhileDataset", "take_while", TFS_ROLE_SEQUENTIAL, "d*"},
    VALUE("TensorArray*", TFS_STATEFUL),
    {"TensorDataset", "from_tensors", TFS_ROLE_SINGLE, "*", TFS_STATEFUL},
    {"TensorSliceDataset", "from_tensor_slices", TFS_ROLE_SLICES, ".*", TFS_STATEFUL},
    {"TextLineDataset", "TextLineDataset", TFS_ROLE_READER, "f*", TFS_KNOWN_READER | TFS_STATEFUL},
    {"ThreadPoolDataset", "override_threadpool", TFS_ROLE_PASS, "d.", TFS_STATEFUL},
    VALUE("Timestamp", TFS_OPAQUE),
    VALUE("TruncatedNormal", TFS_DRAWS | TFS_STATEFUL),
    {"UnbatchDataset", "unbatch", TFS_ROLE_UNBATCH, "d", TFS_WALKABLE},
    VALUE("UniformCandidateSampler", TFS_DRAWS | TFS_STATEFUL),
    {"UniqueDataset", "unique", TFS_ROLE_SEQUENTIAL, "d"},
    {"UnwrapDatasetVariant", "unwrap", TFS_ROLE_PASS, "d"},
    VALUE("VarIsInitializedOp", TFS_STATEFUL),
    VALUE("VariableShape", TFS_STATEFUL),
    {"WeightedFlatMapDataset", "weighted_flat_map", TFS_ROLE_SEQUENTIAL, "D", TFS_SEEKS},
    VALUE("While", TFS_CALLS | TFS_STATEFUL),
    {"WindowDataset", "window", TFS_ROLE_WINDOW, "dnhkr", TFS_WALKABLE},
    {"WrapDatasetVariant", "wrap", TFS_ROLE_PASS, "d"},
    VALUE("WriteFile", TFS_OPAQUE),
    {"ZipDataset", "zip", TFS_ROLE_ZIP, "dD", TFS_WALKABLE},
    {"_Retval", "result", TFS_ROLE_RESULT, "*"},
};

const struct tfs_op tfs_unlisted_op = {"", "", TFS_ROLE_UNLISTED, "D", TFS_OPAQUE};
const struct tfs_op tfs_value_op = VALUE("", 0);

/* `name` is not empty. Most comparisons end at its first letter. */
static int compare(struct tfs_slice name, const char *pattern)
{
    if (name.ptr[0] != pattern[0])
        return (unsigned char)name.ptr[0] - pattern[0];
    size_t i = 1;
    while (i < name.len && name.ptr[i] == pattern[i] && pattern[i])
        i++;
    if (pattern[i] == '*')
        return 0;
    return i == name.len ? -pattern[i] : (unsigned char)name.ptr[i] < pattern[i] ? -1 : 1;
}

const struct tfs_op *tfs_op_find(struct tfs_slice name)
{
    /* Half of all nodes are constants. */
    if (tfs_slice_is(name, "Const"))
        return &tfs_value_op;
    tfs_slice_consume(&name, "Experimental");
    for (size_t low = 0, high = name.len > 0 ? TFS_COUNT(ops) : 0; low < high;) {
        size_t middle = (low + high) / 2;
        int order = compare(name, ops[middle].name);
        if (order == 0)
            return &ops[middle];
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    bool is_dataset =
        memchr(name.ptr, 'D', name.len) && memmem(name.ptr, name.len, "Dataset", strlen("Dataset"));
    return is_dataset ? &tfs_unlisted_op : &tfs_value_op;
}

static bool is_list(char letter)
{
    return letter == TFS_OTHERS || letter == TFS_DATASETS;
}

size_t tfs_op_arity(const struct tfs_op *op)
{
    size_t arity = 0;
    for (const char *letter = op->inputs; *letter; letter++)
        arity += !is_list(*letter);
    return arity;
}

int tfs_op_position(const struct tfs_op *op, const struct tfs_node *node,
                    enum tfs_parameter parameter)
{
    bool after_list = false;
    for (const char *letter = op->inputs; *letter; letter++) {
        if (*letter == (char)parameter)
            return after_list ? (int)(node->data_count - strlen(letter))
                              : (int)(letter - op->inputs);
        after_list |= is_list(*letter);
    }
    return -1;
}

const struct tfs_op *tfs_op_table(size_t *count)
{
    *count = TFS_COUNT(ops);
    return ops;
}
