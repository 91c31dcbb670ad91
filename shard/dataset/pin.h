/* Pinning: the edits that take a trait such as TFS_UNSEEDED away from a stage and its functions.
 *
 * A seed follows from the request's seed and the stage's place in the pipeline, never from a name,
 * so that workers agree even if each has traced the same Python for itself. */
#pragma once

#include "shard/dataset/change.h"
#include "shard/dataset/plan.h"

/* Start from the first two members. */
struct tfs_pinner {
    const struct tfs_plan *plan;
    struct tfs_editor *editor;

    struct tfs_table seeds;           /* By the generator that stages share. */
    struct tfs_function_pins *wanted; /* By function. */
    bool has_functions;
};

/* Adds the edits for a stage's own node to `change`. */
void tfs_pin_stage(struct tfs_pinner *pinner, struct tfs_change *change);

/* After all stages: edits the functions that they call, each once. */
enum tfs_code tfs_pin_functions(struct tfs_pinner *pinner, struct tfs_error *err);
