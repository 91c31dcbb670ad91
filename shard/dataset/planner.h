/* The steps of planning, which plan.c puts together. Out of memory, each sets `plan->failed`. */
#pragma once

#include "shard/dataset/plan.h"

/* A zeroed array with one `type` for each stage, or NULL. */
#define TFS_PER_STAGE(plan, type) ((type *)tfs_plan_scratch(plan, sizeof(type)))
void *tfs_plan_scratch(struct tfs_plan *plan, size_t size);

void tfs_plan_note(struct tfs_plan *plan, enum tfs_hazard hazard, enum tfs_outcome outcome,
                   const struct tfs_stage *stage);

/* Notes a hazard that has a repair. True if the mode repairs it, which the caller then does. */
bool tfs_plan_repairs(struct tfs_plan *plan, enum tfs_hazard hazard, const struct tfs_stage *stage);

/* Adds a cut that deals out single elements. NULL when out of memory. */
struct tfs_cut *tfs_plan_cut(struct tfs_plan *plan, enum tfs_cut_kind kind,
                             const struct tfs_stage *stage, size_t position);

/* by_file.c: cuts the file names ahead of each reader, as TensorFlow does. Returns the stage at
 * which the search fails, leaving the cuts made so far, or NULL. */
const struct tfs_stage *tfs_cut_by_file(struct tfs_plan *plan);

/* upstream.c: cuts as far upstream as stays exact. */
void tfs_cut_upstream(struct tfs_plan *plan);

/* review.c: marks what is whole and what is split, and notes what the cuts would break. */
void tfs_plan_review(struct tfs_plan *plan);

/* alignment.c: notes each zip whose inputs are not split alike. Part of the review. */
void tfs_plan_review_zips(struct tfs_plan *plan);
