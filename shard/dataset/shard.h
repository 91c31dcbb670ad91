/* Auto-shard: a dataset's graph in, the graph that one worker runs out. Safe on any thread. */
#pragma once

#include "base/rope.h"
#include "shard/dataset/policy.h"
#include "shard/graph/graph.h"

struct tfs_plan; /* shard/dataset/plan.h */

struct tfs_shard_options {
    enum tfs_policy policy;
    enum tfs_mode mode;
    int64_t workers;
    int64_t index;
    int64_t seed; /* Pins randomness. All workers of one epoch need the same. */
    struct tfs_graph_limits limits;

    /* Also pins the randomness that is this worker's own, so that a second run of the result
     * yields the same elements in the same order, where that can be had. */
    bool repeatable;
    /* With `repeatable`: elements to leave out at the start. Ignored unless the result says that
     * it is repeatable, since skipping in another order would lose records. */
    uint64_t skip;
};

/* Everything in it lives in the arena or borrows from the input. */
struct tfs_shard_result {
    struct tfs_rope graph;
    enum tfs_policy applied;     /* Never file_or_data. */
    bool exact;                  /* Each record goes to exactly one worker. */
    bool repeatable;             /* Only ever set if the options asked for it. */
    uint64_t digest;             /* Of the input, if its plan warns or refuses; otherwise 0. */
    const struct tfs_plan *plan; /* Also set on a refusal, if it came from the plan. */
};

/* A graph that is damaged, or a count or index out of range, is TFS_INVALID_ARGUMENT. A policy
 * that does not apply is TFS_NOT_FOUND, and one that would do harm TFS_FAILED_PRECONDITION. */
enum tfs_code tfs_shard(struct tfs_slice graph, const struct tfs_shard_options *options,
                        struct tfs_arena *arena, struct tfs_shard_result *out,
                        struct tfs_error *err);

/* The first half of that: the plan alone. A plan that refuses is no failure here. */
enum tfs_code tfs_shard_plan(struct tfs_slice graph, const struct tfs_shard_options *options,
                             struct tfs_arena *arena, struct tfs_plan **out, struct tfs_error *err);

/* The same in every process for the same graph, planner and options, `skip` and `limits` aside. */
uint64_t tfs_shard_fingerprint(struct tfs_slice graph, const struct tfs_shard_options *options);
