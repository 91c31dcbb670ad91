/* The analysis: a graph, or the body of a function, read as the stages of a pipeline.
 *
 * It does not depend on the policy or on the workers. Everything lives in the graph's arena. */
#pragma once

#include "shard/dataset/stage.h"
#include "shard/graph/body.h"

struct tfs_pipeline {
    const struct tfs_graph *graph;
    struct tfs_stage *stages; /* By node id. */
    /* The stages that the result depends on, each after its inputs, without the constants. */
    struct tfs_stage **order;
    size_t length;
    struct tfs_stage *result; /* The _Retval. NULL in a function that has no single result. */
    unsigned traits;          /* Of all stages together. */
    struct tfs_body *bodies;  /* One for each function of the library. */
    size_t depth;             /* Of the calls that led here, while it is being traced. */
    bool traces_order;        /* In the second walk of steering.h. */
    bool sloppy_options;      /* Options say deterministic = False. */
};

/* What is known about a function. It is zeroed until some stage calls the function. */
struct tfs_body {
    const struct tfs_function *function;
    struct tfs_pipeline *pipeline; /* NULL until a rule needs more than the names of its ops. */
    int64_t count;                 /* Of the dataset that it returns. */
    unsigned traits;
    size_t height;   /* Of the calls below it; 0 while it is being read. */
    size_t callers;  /* Nodes that name it. */
    bool only_reads; /* It reads every file that it is given, and does nothing else. */

    uint64_t digest; /* Of what it computes; 0 until alignment.c asks. */

    /* See steering.h. */
    uint64_t decisive_results;
    uint64_t decisive_arguments;
    bool traced;
    bool steers;
};

/* Unless `thorough`, a long function that TensorFlow marks as stateless and that returns plain
 * tensors is not read: it can hold nothing that makes a shard inexact.
 *
 * A graph with no _Retval is TFS_NOT_FOUND. One with a cycle, a node that lacks inputs, or
 * functions that are missing, recursive or nested too deep is TFS_INVALID_ARGUMENT. */
enum tfs_code tfs_pipeline_analyze(struct tfs_graph *graph, bool thorough, struct tfs_pipeline *out,
                                   struct tfs_error *err);

/* The traits that make a stage yield another stream on another worker, or in another run. */
unsigned tfs_pipeline_varies(const struct tfs_pipeline *pipeline, const struct tfs_stage *stage);

/* Sets `body->pipeline`, if it is not set. `caller` is any pipeline of the same graph. */
enum tfs_code tfs_body_open(const struct tfs_pipeline *caller, struct tfs_body *body,
                            struct tfs_error *err);

/* Each function that a stage of `pipeline` calls. Start `callees` at tfs_stage_callees. */
struct tfs_callees tfs_stage_callees(const struct tfs_stage *stage);
struct tfs_body *tfs_pipeline_next_callee(const struct tfs_pipeline *pipeline,
                                          struct tfs_callees *callees);

static inline size_t tfs_stage_id(const struct tfs_pipeline *pipeline,
                                  const struct tfs_stage *stage)
{
    return (size_t)(stage - pipeline->stages);
}
