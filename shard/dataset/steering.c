#include "shard/dataset/steering.h"

#include "shard/dataset/element.h"

#define ALL UINT64_MAX

static enum tfs_code trace(struct tfs_pipeline *pipeline, bool *steers, struct tfs_error *err);

static uint64_t bit(size_t component)
{
    return (uint64_t)1 << (component < 63 ? component : 63);
}

/* A function keeps the union of what its callers ask, so each is traced at most 65 times. */
static enum tfs_code trace_body(const struct tfs_pipeline *caller, struct tfs_body *body,
                                uint64_t results, struct tfs_error *err)
{
    if (body->traced && !(results & ~body->decisive_results))
        return TFS_OK;
    if (results == 0 && !body->pipeline && !body->function->returns_variant)
        return TFS_OK;
    /* A function that the analysis left unread may hide calls of any depth. */
    if (caller->depth >= caller->graph->limits.depth)
        return tfs_fail(err, TFS_INVALID_ARGUMENT,
                        "functions are nested too deep at %s (limits.depth)",
                        TFS_QUOTE(body->function->name));
    TFS_TRY(tfs_body_open(caller, body, err));
    body->pipeline->depth = caller->depth + 1;
    body->pipeline->traces_order = caller->traces_order;
    body->traced = true;
    body->decisive_results |= results;

    struct tfs_pipeline *pipeline = body->pipeline;
    bool one_dataset = pipeline->result && body->function->returns_variant;
    for (size_t i = 0, result = 0; i < pipeline->graph->node_count; i++) {
        struct tfs_stage *stage = &pipeline->stages[i];
        if (stage->op->role == TFS_ROLE_RESULT)
            stage->decisive |= one_dataset ? results : results & bit(result++) ? ALL : 0;
    }
    TFS_TRY(trace(pipeline, &body->steers, err));
    for (size_t i = 0; i < pipeline->graph->node_count && !pipeline->graph->nodes[i].bytes.ptr; i++)
        body->decisive_arguments |= pipeline->stages[i].decisive ? bit(i) : 0;
    return TFS_OK;
}

/* Which results of a stage's functions are decisive. */
static uint64_t decisive_results(const struct tfs_stage *stage)
{
    switch (stage->op->role) {
    case TFS_ROLE_MAP:
    case TFS_ROLE_BATCH: /* A component that is itself a dataset has components of its own. */
        return stage->decisive && stage->body && stage->body->function->returns_variant
                   ? ALL
                   : stage->decisive;
    case TFS_ROLE_EXPAND:
        return stage->decisive;
    case TFS_ROLE_VALUE:
        return stage->decisive ? ALL : 0;
    default:
        return ALL;
    }
}

/* A function may have drawn the order of the rows, or their number, as in the first component. */
static uint64_t decisive_rows(const struct tfs_pipeline *pipeline, const struct tfs_stage *stage)
{
    if (tfs_stage_batch_before(stage))
        return 0;
    if (pipeline->traces_order)
        return ALL;
    return tfs_element_rows(tfs_element_of(tfs_stage_input(stage, 0))) < 0 ? bit(0) : 0;
}

/* Which components of a stage's input are, given which `arguments` of its functions are. */
static uint64_t decisive_components(const struct tfs_pipeline *pipeline,
                                    const struct tfs_stage *stage, size_t position,
                                    uint64_t arguments)
{
    uint64_t any = stage->decisive ? ALL : 0;
    switch (stage->op->role) {
    case TFS_ROLE_MAP:
        return stage->body ? arguments : any;
    case TFS_ROLE_EXPAND:
        return arguments;
    case TFS_ROLE_BATCH:
        return stage->body ? arguments : stage->decisive;
    case TFS_ROLE_FILTER:
        if (stage->op->flags & TFS_SWALLOWS_ERRORS)
            return stage->decisive;
        return stage->body ? stage->decisive | arguments : ALL;
    case TFS_ROLE_BUCKET:
        return any | arguments;
    case TFS_ROLE_UNBATCH:
    case TFS_ROLE_REBATCH:
        return stage->decisive | decisive_rows(pipeline, stage);
    case TFS_ROLE_ZIP:
        return any;
    case TFS_ROLE_MIX:
        return position == 0 ? ALL : stage->decisive;
    case TFS_ROLE_SEQUENTIAL:
    case TFS_ROLE_UNLISTED:
        return ALL;
    default:
        return stage->decisive;
    }
}

/* Whether the inputs that are not datasets are decisive: sizes always are, contents may be. */
static bool has_decisive_values(const struct tfs_pipeline *pipeline, const struct tfs_stage *stage,
                                uint64_t arguments)
{
    /* All of a map's elements share what it captures, such as a permutation that each indexes. */
    if (pipeline->traces_order && stage->op->role == TFS_ROLE_MAP)
        return true;
    bool only_content = stage->op->role == TFS_ROLE_VALUE || stage->op->role == TFS_ROLE_SINGLE ||
                        stage->op->role == TFS_ROLE_MAP;
    return !only_content || stage->decisive || arguments;
}

/* Callers of one function share its generators, unless pinning can give each an instance. */
static bool has_own_instance(const struct tfs_pipeline *pipeline, const struct tfs_stage *stage)
{
    enum tfs_role role = stage->op->role;
    return !pipeline->graph->function && (role == TFS_ROLE_MAP || role == TFS_ROLE_FILTER ||
                                          role == TFS_ROLE_EXPAND || role == TFS_ROLE_BATCH);
}

static enum tfs_code trace_stage(const struct tfs_pipeline *pipeline, struct tfs_stage *stage,
                                 struct tfs_error *err)
{
    uint64_t arguments = 0;
    struct tfs_callees callees = tfs_stage_callees(stage);
    for (struct tfs_body *body; (body = tfs_pipeline_next_callee(pipeline, &callees));) {
        TFS_TRY(trace_body(pipeline, body, decisive_results(stage), err));
        arguments |= body->decisive_arguments;
        stage->steers |= body->steers;
        if (body->steers && body->callers > 1 && !has_own_instance(pipeline, stage))
            stage->traits |= TFS_RACING_NOISE;
    }
    stage->steers |= (stage->own & TFS_ANY_NOISE) && stage->decisive;
    uint64_t values = has_decisive_values(pipeline, stage, arguments) ? ALL : 0;
    for (size_t i = 0; i < stage->node->data_count; i++)
        tfs_stage_input(stage, i)->decisive |=
            i < stage->feeds ? decisive_components(pipeline, stage, i, arguments) : values;
    return TFS_OK;
}

static enum tfs_code trace(struct tfs_pipeline *pipeline, bool *steers, struct tfs_error *err)
{
    /* In a graph, nothing upstream of the first draw can matter. */
    size_t first = 0;
    while (!pipeline->graph->function && !(pipeline->order[first]->traits & TFS_ANY_NOISE))
        first++;
    for (size_t i = pipeline->length; i-- > first;) {
        TFS_TRY(trace_stage(pipeline, pipeline->order[i], err));
        *steers |= pipeline->order[i]->steers;
    }
    return TFS_OK;
}

static enum tfs_code trace_sampling(struct tfs_pipeline *pipeline, struct tfs_error *err)
{
    bool steers = false;
    TFS_TRY(trace(pipeline, &steers, err));
    for (size_t i = 0; i < pipeline->length; i++) {
        struct tfs_stage *stage = pipeline->order[i];
        stage->samples = stage->steers && (stage->traits & TFS_SEEDED_NOISE);
    }
    for (size_t i = 0; i < pipeline->graph->library->count; i++)
        pipeline->bodies[i].traced = false;
    return TFS_OK;
}

enum tfs_code tfs_trace_steering(struct tfs_pipeline *pipeline, struct tfs_error *err)
{
    if (pipeline->traits & TFS_SEEDED_NOISE)
        TFS_TRY(trace_sampling(pipeline, err));
    bool steers = false;
    pipeline->traces_order = true;
    return trace(pipeline, &steers, err);
}
