/* One node of a pipeline, with what the analysis found out about it. */
#pragma once

#include "shard/dataset/ops.h"
#include "shard/graph/tensor.h"

/* Counts that are not numbers of elements. TensorFlow uses the same two. */
enum {
    TFS_ENDLESS = -1,
    TFS_UNCOUNTED = -2,
};

enum tfs_trait {
    /* Why two workers may see different streams. */
    TFS_UNSEEDED = 1 << 0,      /* A dataset op that is random, with no seed. */
    TFS_SLOPPY = 1 << 1,        /* It yields whatever is ready first... */
    TFS_MAY_SLIP = 1 << 2,      /* ...or does so if the options say deterministic = False. */
    TFS_CPU_DEPENDENT = 1 << 3, /* The number of cores picks its cycle length. */
    TFS_NOISE = 1 << 4,         /* A function draws random numbers, with no seed... */
    TFS_SEEDED_NOISE = 1 << 5,  /* ...or with one. */
    TFS_RACING_NOISE = 1 << 6,  /* Threads share those draws in an order that nothing can fix. */
    TFS_UNPREDICTABLE = 1 << 7,
    TFS_HELD_STATE = 1 << 8, /* A seed generator or cache that another dataset may hold too. */

    /* What a function holds. */
    TFS_FINDS_READER = 1 << 9, /* A reader, where TensorFlow's rewrite looks for one. */
    TFS_READS_FILES = 1 << 10,
    TFS_COMPUTES = 1 << 11,   /* More than passing its arguments on, or compressing them. */
    TFS_SELECTS = 1 << 12,    /* A dataset op that leaves elements out. */
    TFS_DROPS = 1 << 13,      /* A last, partial batch is dropped. */
    TFS_HINTED = 1 << 14,     /* shard(SHARD_HINT, ...). */
    TFS_RUNS_AHEAD = 1 << 15, /* A dataset op that works on a thread of its own. */

    TFS_ANY_NOISE = TFS_NOISE | TFS_SEEDED_NOISE,
};

struct tfs_stage {
    const struct tfs_node *node;
    const struct tfs_op *op;
    struct tfs_body *body;            /* The function that it applies to each element, or NULL. */
    const struct tfs_stage *declarer; /* Itself; for an Identity, the stage that it passes on. */
    int64_t count;                    /* Of elements, over all repeats. */
    uint64_t decisive;                /* See steering.h. */
    uint32_t feeds;     /* How many of its first inputs are the datasets that it reads. */
    uint32_t ordinal;   /* Its place in the order of the pipeline. */
    uint32_t uses;      /* By the nodes that the result depends on. */
    uint32_t groupings; /* Batches and windows upstream that no unbatch has undone. */
    uint16_t own;       /* Traits of the node itself... */
    uint16_t traits;    /* ...and together with those of its functions, however deep. */

    bool steers;        /* Its random numbers decide which element comes where. */
    bool samples;       /* They have a seed, and decide even which elements there are. */
    bool reshuffles;    /* Each pass over it comes in the next order that some seed gives. */
    bool holds_endless; /* Among its values, or those its function gets, is an endless dataset. */
};

/* Stages lie in an array beside the nodes, so a node's inputs lead to stages as well. */
static inline struct tfs_stage *tfs_stage_input(const struct tfs_stage *stage, size_t position)
{
    return (struct tfs_stage *)stage + (stage->node->inputs[position].node - stage->node);
}

/* The node that gives a parameter, or NULL if the op has none such. */
const struct tfs_node *tfs_stage_parameter(const struct tfs_stage *stage,
                                           enum tfs_parameter parameter);

/* A parameter's value; `unknown` if the op has none such, or if it is not a constant. */
int64_t tfs_stage_number(const struct tfs_stage *stage, enum tfs_parameter parameter,
                         int64_t unknown);

/* Works out `own` from the node's attributes and constants. */
unsigned tfs_stage_own_traits(const struct tfs_stage *stage);

/* The elements that a stage yields if its first dataset input yields `input`; and, for one with
 * several, what two of them come to together. */
int64_t tfs_stage_count(const struct tfs_stage *stage, int64_t input);
int64_t tfs_stage_join_counts(const struct tfs_stage *stage, int64_t a, int64_t b);

/* Whether each element that it reads becomes one that it yields, in the same place. */
bool tfs_stage_keeps_places(const struct tfs_stage *stage);

/* Whether the records that it yields depend on their places in the whole stream, so that running
 * it on the parts of a stream gives other records than running it on the whole. */
bool tfs_stage_is_positional(const struct tfs_stage *stage);

static inline bool tfs_stage_forms_groups(const struct tfs_stage *stage)
{
    return stage->op->role >= TFS_ROLE_BATCH && stage->op->role <= TFS_ROLE_BUCKET;
}

/* Whether it keeps or drops whole batches, or a part of each, so that its records depend on how
 * they were batched. */
bool tfs_stage_judges_batches(const struct tfs_stage *stage);

/* Whether it fails if its input's partial batch comes at another place. */
bool tfs_stage_stacks_batches(const struct tfs_stage *stage);

/* The batch that an unbatch or rebatch takes apart just as it was made, or NULL. */
const struct tfs_stage *tfs_stage_batch_before(const struct tfs_stage *stage);

/* Whether it drops a partial batch at the end of a stream that does end. */
bool tfs_stage_drops_remainder(const struct tfs_stage *stage);

/* The file of a cache; empty for a cache in memory, and for any other stage. */
struct tfs_slice tfs_stage_cache_file(const struct tfs_stage *stage);
