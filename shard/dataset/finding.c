#include "shard/dataset/finding.h"

struct wording {
    const char *name;
    bool grave;
    const char *harm; /* Follows the name of the stage. */
    const char *fix;
    const char *repair; /* NULL if there is none. */
};

static const struct wording wordings[TFS_HAZARD_COUNT] = {
    [TFS_HAZARD_UNSEEDED] =
        {
            "unseeded",
            true,
            "is random and has no seed, so each worker would deal out an order of its own, losing "
            "some records and repeating others",
            "pass a seed, as in shuffle(buffer_size, seed=1)",
            "it gets one seed on all workers",
        },
    [TFS_HAZARD_SLOPPY] =
        {
            "sloppy",
            true,
            "yields whatever is ready first, so workers would deal out different orders, losing "
            "some records and repeating others",
            "pass deterministic=True",
            "it is made deterministic",
        },
    [TFS_HAZARD_CPU_DEPENDENT] =
        {
            "cpu_dependent",
            true,
            "takes its cycle length from the number of cores, so unlike machines would deal out "
            "different orders, losing some records and repeating others",
            "pass a cycle_length, as in interleave(f, cycle_length=16)",
            "it gets a fixed cycle length",
        },
    [TFS_HAZARD_RANDOM_CHOICE] =
        {
            "random_choice",
            true,
            "draws random numbers that decide which elements there are, so workers would deal out "
            "different streams, losing some records and repeating others",
            "draw with tf.random.stateless_uniform, seeded from the element",
            "its draws are seeded and made one at a time",
        },
    [TFS_HAZARD_RACING_CHOICE] =
        {
            "racing_choice",
            true,
            "draws random numbers on several threads that decide which elements there are, which "
            "no seed can make the same on all workers",
            "draw with tf.random.stateless_uniform, seeded from the element",
            "the shard goes upstream of it",
        },
    [TFS_HAZARD_POSITIONAL] =
        {
            "positional",
            true,
            "depends on position in the whole stream, but would run on each worker's part and "
            "yield other records",
            "apply it before the point where the dataset is sharded, or use the data policy",
        },
    [TFS_HAZARD_REGROUPED] =
        {
            "regrouped",
            true,
            "depends on how records are batched, but each worker would form batches of its own",
            "apply it before batch(), or use the data policy",
        },
    [TFS_HAZARD_MISALIGNED] =
        {
            "misaligned",
            true,
            "pairs streams that would be split in different ways, so it would lose records and "
            "pair the wrong ones",
            "zip the file names and read each pair in one interleave(), or use the data policy",
        },
    [TFS_HAZARD_ASSUMED_ALIGNED] =
        {
            "assumed_aligned",
            false,
            "pairs two lists of files that are split alike, which is exact only if paired files "
            "hold equally many records",
            "zip the file names and read each pair in one interleave(), or use the data policy",
        },
    [TFS_HAZARD_PARTLY_SHARDED] =
        {
            "partly_sharded",
            true,
            "joins a sharded input with one that is not, whose records every worker would get",
            "shard every input, or use the data policy",
        },
    [TFS_HAZARD_SHARDED_TWICE] =
        {
            "sharded_twice",
            true,
            "would be sharded more than once, and most of its records lost",
            "keep one shard hint on each path, or use the data policy",
        },
    [TFS_HAZARD_MOVED_SHUFFLE] =
        {
            "moved_shuffle",
            true,
            "would move behind the file shard, past a step such as take() or skip(), which would "
            "then pick other files",
            "pick the files in Python, and pass the list to from_tensor_slices()",
            "it stays where it is",
        },
    [TFS_HAZARD_REBATCH] =
        {
            "rebatch",
            true,
            "would be replaced by an op that leaves batches as they are, so their sizes would "
            "change",
            "write unbatch().batch(size) in its place",
            "it is kept",
        },
    [TFS_HAZARD_REMAINDER] =
        {
            "remainder",
            false,
            "drops a partial batch on each worker, so more records are lost than without sharding",
            "pass drop_remainder=False, or call repeat() first",
        },
    [TFS_HAZARD_IGNORED_ERRORS] =
        {
            "ignored_errors",
            false,
            "would hide errors from upstream of the shard, each of which makes the shard lose "
            "count, losing some records and repeating others",
            "call ignore_errors() before shard() too",
        },
    [TFS_HAZARD_SHARED_CACHE] =
        {
            "shared_cache",
            true,
            "would keep each worker's part under one file name, so workers that share a disk would "
            "read each other's records",
            "cache in memory, with cache()",
            "each worker gets a file name of its own",
        },
    [TFS_HAZARD_ASSERTION] =
        {
            "assertion",
            true,
            "counts the whole dataset, and would fail on a worker's part",
            "call assert_cardinality() before shard()",
            "it is dropped",
        },
    [TFS_HAZARD_TOO_FEW] =
        {
            "too_few",
            true,
            "has fewer elements to deal out than there are workers, on which TensorFlow's shard "
            "fails at run time",
            "split the data into more files, use fewer workers, or use the data policy",
        },
    [TFS_HAZARD_EMPTY_SHARDS] =
        {
            "empty_shards",
            false,
            "has fewer elements than there are workers, so some workers get nothing",
            "use fewer workers or smaller batches",
        },
    [TFS_HAZARD_NO_FILES] =
        {
            "no_files",
            true,
            "stands where the file policy looks for a dataset of file names that feeds a reader",
            "use the policy file_or_data or data",
        },
    [TFS_HAZARD_NO_HINT] =
        {
            "no_hint",
            true,
            "has no shard hint upstream, so every worker would read every record",
            "add shard(tf.data.experimental.SHARD_HINT, tf.data.experimental.SHARD_HINT), or use "
            "the policy file_or_data",
        },
    [TFS_HAZARD_STRAY_HINT] =
        {
            "stray_hint",
            true,
            "holds a shard hint that this policy leaves unfilled, on which TensorFlow fails at run "
            "time",
            "use the hint policy, or remove shard(SHARD_HINT, SHARD_HINT)",
        },
    [TFS_HAZARD_NESTED_HINT] =
        {
            "nested_hint",
            true,
            "holds a shard hint inside a function, where it stays unfilled and TensorFlow fails at "
            "run time",
            "move shard(SHARD_HINT, SHARD_HINT) out of the function",
        },
    [TFS_HAZARD_UNSHARDED] =
        {
            "unsharded",
            false,
            "is not sharded under the policy off, so every worker reads every record",
            "use the policy file_or_data",
        },
    [TFS_HAZARD_UNLISTED_OP] =
        {
            "unlisted_op",
            false,
            "is an op that tfsidecar does not know, so it cannot promise each record to exactly "
            "one worker",
            "check that it yields the same elements in the same order on every worker",
        },
    [TFS_HAZARD_OUTSIDE_STATE] =
        {
            "outside_state",
            false,
            "depends on state that the graph does not show, so tfsidecar cannot promise each "
            "record to exactly one worker",
            "use stateless TensorFlow ops, or check that it acts alike on every worker",
        },
    [TFS_HAZARD_NOT_REPEATABLE] =
        {
            "not_repeatable",
            false,
            "may yield another order when run again, so a restarted worker starts over and repeats "
            "records",
            "use stateless TensorFlow ops",
        },
};

const char *tfs_hazard_name(enum tfs_hazard hazard)
{
    return wordings[hazard].name;
}

const char *tfs_outcome_name(enum tfs_outcome outcome)
{
    static const char *const names[] = {
        [TFS_OUTCOME_REMAINS] = "remains",   [TFS_OUTCOME_REFUSED] = "refused",
        [TFS_OUTCOME_REPAIRED] = "repaired", [TFS_OUTCOME_FELL_BACK] = "fell_back",
        [TFS_OUTCOME_NOTED] = "noted",
    };
    return names[outcome];
}

bool tfs_hazard_is_grave(enum tfs_hazard hazard)
{
    return wordings[hazard].grave;
}

const char *tfs_hazard_fix(enum tfs_hazard hazard)
{
    return wordings[hazard].fix;
}

bool tfs_finding_warns(const struct tfs_finding *finding)
{
    return finding->hazard != TFS_HAZARD_NO_FILES;
}

void tfs_finding_describe(const struct tfs_finding *finding, struct tfs_buffer *out)
{
    const struct wording *wording = &wordings[finding->hazard];
    const struct tfs_stage *stage = finding->stage;
    const char *label = stage->op->label;
    tfs_buffer_printf(out, "%s (node %s) %s", *label ? label : TFS_QUOTE(stage->node->op),
                      TFS_QUOTE(stage->node->name), wording->harm);
    if (finding->outcome == TFS_OUTCOME_REPAIRED)
        tfs_buffer_printf(out, "; repaired: %s", wording->repair);
    else if (finding->outcome == TFS_OUTCOME_FELL_BACK)
        tfs_buffer_printf(out, "; fell back from file to data");
}

enum tfs_code tfs_finding_refuse(const struct tfs_finding *finding, struct tfs_error *err)
{
    enum tfs_code code =
        finding->hazard == TFS_HAZARD_NO_FILES ? TFS_NOT_FOUND : TFS_FAILED_PRECONDITION;
    struct tfs_buffer text = {0};
    tfs_finding_describe(finding, &text);
    code = text.failed ? tfs_out_of_memory(err)
                       : tfs_fail(err, code, "%s; %s", text.data, tfs_hazard_fix(finding->hazard));
    tfs_buffer_free(&text);
    return code;
}
