/* The plan: where a pipeline is cut into shards, and what else must change for that to be exact.
 *
 * It is the same for every worker. The rewriter applies it and `explain` prints it, and neither
 * decides anything. It lives in the graph's arena. */
#pragma once

#include "shard/dataset/finding.h"
#include "shard/dataset/pipeline.h"
#include "shard/dataset/shard.h"

enum tfs_cut_kind {
    TFS_CUT_SHARD,  /* A new ShardDataset between a stage and one of its inputs. */
    TFS_CUT_HINT,   /* The stage is a shard hint, which gets its numbers. */
    TFS_CUT_SLICE,  /* The stage is a source, whose constants keep only this worker's rows. */
    TFS_CUT_BOUNDS, /* The stage is a range, which gets another start and step. */
};

struct tfs_cut {
    enum tfs_cut_kind kind;
    const struct tfs_stage *stage;
    size_t position;                 /* Of the input, for a SHARD. */
    const struct tfs_stage *dealt;   /* The stage whose output, or list of files, is dealt out. */
    int64_t count;                   /* Of what is dealt out. */
    int64_t block;                   /* How many in a row go to one worker. */
    size_t times;                    /* More than 1 only where TensorFlow goes wrong. */
    bool of_files;                   /* A reader downstream takes the elements for file names. */
    const struct tfs_stage *shuffle; /* Moved here from upstream, or NULL. */
    struct tfs_cut *next;            /* In the order of the plan. */
};

/* How many times a cut hands something to a worker; negative if that is not known. */
static inline int64_t tfs_cut_turns(const struct tfs_cut *cut)
{
    return cut->count <= 0 ? cut->count : (cut->count - 1) / cut->block + 1;
}

/* What the plan says about one stage. */
struct tfs_step {
    struct tfs_cut *cut;     /* A HINT, SLICE or BOUNDS. */
    struct tfs_cut **inputs; /* A SHARD or NULL for each dataset input; NULL if there is none. */
    int64_t stride; /* If runs of this many of its elements go to the workers in turn; or 0. */
    unsigned pins;  /* The traits that the rewrite takes away. */
    bool dropped;
    bool whole;        /* It is upstream of a cut, so all workers must agree on its stream. */
    bool split;        /* It is downstream of one, and sees only a part. */
    bool regrouped;    /* Its batches are not those of the whole stream. */
    bool may_fail;     /* Asking it for an element may give an error. */
    bool may_miscount; /* Such an error may have passed through a shard on its way here. */
    bool own_file;     /* A cache whose file name gets the worker's index. */
    bool rebatch_v1;   /* TensorFlow's replacement of a final rebatch. */
};

struct tfs_plan {
    const struct tfs_pipeline *pipeline;
    struct tfs_shard_options options;
    enum tfs_policy applied;
    struct tfs_step *steps; /* By stage id. */
    struct tfs_cut *cuts;
    struct tfs_cut **last_cut;

    struct tfs_finding *findings;
    size_t finding_count;
    size_t finding_capacity;

    bool exact;
    bool repeatable;
    bool failed; /* Out of memory. */
};

/* Fails only when out of memory. A refusal is a finding. */
enum tfs_code tfs_plan_make(const struct tfs_pipeline *pipeline,
                            const struct tfs_shard_options *options, struct tfs_plan **out,
                            struct tfs_error *err);

/* The first finding with that outcome, or NULL. */
const struct tfs_finding *tfs_plan_find(const struct tfs_plan *plan, enum tfs_outcome outcome);

static inline struct tfs_step *tfs_plan_step(const struct tfs_plan *plan,
                                             const struct tfs_stage *stage)
{
    return &plan->steps[tfs_stage_id(plan->pipeline, stage)];
}

/* The SHARD between a stage and one of its dataset inputs, or NULL. */
static inline struct tfs_cut *tfs_plan_cut_before(const struct tfs_plan *plan,
                                                  const struct tfs_stage *stage, size_t position)
{
    struct tfs_cut **inputs = tfs_plan_step(plan, stage)->inputs;
    return inputs && position < stage->feeds ? inputs[position] : NULL;
}
