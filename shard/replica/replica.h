/* Per-replica rewrites: each node on a virtual device becomes one copy for each real device.
 *
 * A rewrite has two steps, so that its size is known before it is built. Everything lives in the
 * arena; it and the input must outlive the result. docs/devices.md states the rules. */
#pragma once

#include "base/rope.h"
#include "shard/graph/graph.h"
#include "shard/replica/virtual.h"

struct tfs_replica_rules;

extern const struct tfs_replica_rules tfs_replicate;   /* For composite devices. */
extern const struct tfs_replica_rules tfs_parallelize; /* For parallel devices. */

struct tfs_replica_options {
    const struct tfs_replica_rules *rules;
    const struct tfs_virtual_device *devices;
    size_t device_count;
    struct tfs_graph_limits limits; /* On the input and on the result. */
};

struct tfs_replica_plan {
    size_t placed_nodes; /* Those of the input that are on a virtual device. */
    uint64_t most_bytes; /* The result is no larger, and seldom much smaller. */
    const char *warning; /* Or NULL. */
    struct tfs_copier *copier;
};

/* Makes every refusal. A result that would pass a limit is TFS_RESOURCE_EXHAUSTED. */
enum tfs_code tfs_replica_plan(struct tfs_slice graph, const struct tfs_replica_options *options,
                               struct tfs_arena *arena, struct tfs_replica_plan *out,
                               struct tfs_error *err);

/* Appends the result to `out`, once for a plan. Fails only when memory runs out. */
enum tfs_code tfs_replica_build(const struct tfs_replica_plan *plan, struct tfs_rope *out,
                                struct tfs_error *err);
