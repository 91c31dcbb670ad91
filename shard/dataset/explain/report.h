/* A plan as `explain` shows it: with what each worker gets, and beside TensorFlow's own plan. */
#pragma once

#include "shard/dataset/plan.h"

/* What each of a run of workers gets. The counts may be TFS_ENDLESS or TFS_UNCOUNTED. */
struct tfs_share {
    int64_t first_worker;
    int64_t last_worker;
    int64_t dealt; /* Files or elements, over all cuts. */
    int64_t steps; /* Elements of the result. */
};

/* One dataset stage. */
struct tfs_row {
    const struct tfs_stage *stage;
    const char *caption;       /* Such as "batch(32)". Valid UTF-8, on one line. */
    const struct tfs_cut *cut; /* That deals out its output, or NULL. */
    bool same_order;           /* On all workers, with nothing repaired. */
};

struct tfs_plan_report {
    const struct tfs_plan *plan;
    const struct tfs_plan *tensorflow; /* The same request in that mode. */
    const char **costs;                /* By finding: see tfs_report_costs. */
    const char **tensorflow_costs;

    struct tfs_row *rows; /* In the order of the pipeline. */
    size_t row_count;
    size_t *row_of; /* By stage id. */

    struct tfs_share *shares; /* None if there is no cut, or if too many differ. */
    size_t share_count;
    int64_t max_workers; /* That all get something; 0 if there is no known bound. */
    int64_t empty_shards;
    bool uneven;
};

/* Plans as tfs_shard does. Everything lives in `arena`. A refusal is part of the report. */
enum tfs_code tfs_report_make(struct tfs_slice graph, const struct tfs_shard_options *options,
                              struct tfs_arena *arena, struct tfs_plan_report *out,
                              struct tfs_error *err);

/* shares.c: fills in the members from `shares` on. False when out of memory. */
bool tfs_report_share_out(struct tfs_plan_report *report, struct tfs_arena *arena);

/* costs.c: for each finding, a phrase such as "each record comes 3 times"; empty unless the harm
 * remains and has a figure. NULL when out of memory. */
const char **tfs_report_costs(const struct tfs_plan *plan, struct tfs_arena *arena);

static inline size_t tfs_report_row_of(const struct tfs_plan_report *report,
                                       const struct tfs_stage *stage)
{
    return report->row_of[tfs_stage_id(report->plan->pipeline, stage)];
}

/* Whether a finding of TensorFlow's plan is something that it gets wrong or cannot promise. */
static inline bool tfs_report_faults(const struct tfs_finding *finding)
{
    return finding->outcome == TFS_OUTCOME_REMAINS;
}

/* Such as "8 files", "1 element" or "endless elements"; `unit` is singular. */
void tfs_report_count(struct tfs_buffer *out, int64_t count, const char *unit);

/* Such as "shard 8 files over 3 workers". */
void tfs_report_cut(struct tfs_buffer *out, const struct tfs_plan_report *report,
                    const struct tfs_cut *cut);

/* For people, and for Graphviz. */
void tfs_report_text(const struct tfs_plan_report *report, struct tfs_buffer *out);
void tfs_report_dot(const struct tfs_plan_report *report, struct tfs_buffer *out);
