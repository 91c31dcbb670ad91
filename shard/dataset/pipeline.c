#include "shard/dataset/pipeline.h"

#include "shard/dataset/element.h"
#include "shard/dataset/steering.h"

enum {
    LONGEST_READ_ANYWAY = 4096, /* Bytes of a stateless function. */
    DEEPEST_CALLS = 1000,       /* Whatever the limits say, since these walks recurse. */
    OPTIONS_DETERMINISTIC = 1,
};

/* What every step of reading one graph or one function needs. */
struct reader {
    const struct tfs_graph *graph;
    struct tfs_body *bodies;
    bool thorough;
    size_t depth;
    size_t height; /* The greatest of the functions called so far. */
    bool stateful; /* Something read so far explains why the function is stateful. */
    bool counted;  /* The calls were counted when the function was skimmed. */
};

static enum tfs_code read_stages(struct reader *reader, struct tfs_pipeline *pipeline,
                                 struct tfs_error *err);
static enum tfs_code read_calls(struct reader *reader, struct tfs_stage *stage,
                                struct tfs_error *err);

static bool may_call(const struct tfs_op *op)
{
    return (op->flags & TFS_CALLS) || op->role == TFS_ROLE_UNLISTED ||
           (op->role > TFS_ROLE_READER && tfs_op_has(op, TFS_OTHERS));
}

struct tfs_callees tfs_stage_callees(const struct tfs_stage *stage)
{
    return (struct tfs_callees){stage->body ? stage->node->attrs : TFS_LITERAL("")};
}

struct tfs_body *tfs_pipeline_next_callee(const struct tfs_pipeline *pipeline,
                                          struct tfs_callees *callees)
{
    const struct tfs_library *library = pipeline->graph->library;
    struct tfs_slice name;
    if (!tfs_callees_next(callees, &name))
        return NULL;
    return &pipeline->bodies[tfs_library_find(library, name) - library->functions];
}

static enum tfs_code open_body(struct reader *reader, struct tfs_body *body, struct tfs_error *err)
{
    struct tfs_graph *graph = TFS_NEW(reader->graph->arena, struct tfs_graph, 1);
    struct tfs_pipeline *pipeline = TFS_NEW(reader->graph->arena, struct tfs_pipeline, 1);
    if (!graph || !pipeline)
        return tfs_out_of_memory(err);
    TFS_TRY(tfs_function_index(reader->graph, body->function, graph, err));
    pipeline->graph = graph;
    reader->counted = true;
    TFS_TRY(read_stages(reader, pipeline, err));
    body->pipeline = pipeline;
    return TFS_OK;
}

enum tfs_code tfs_body_open(const struct tfs_pipeline *caller, struct tfs_body *body,
                            struct tfs_error *err)
{
    struct reader reader = {caller->graph, caller->bodies};
    return body->pipeline ? TFS_OK : open_body(&reader, body, err);
}

/* Whether the op's name and attributes tell all, so that its inputs need not be looked up. */
static bool speaks_for_itself(const struct tfs_stage *stage)
{
    return !stage->op->inputs[strspn(stage->op->inputs, "d*f.")] &&
           stage->op->role != TFS_ROLE_FILTER && stage->op->role != TFS_ROLE_SEQUENTIAL &&
           !(stage->body && stage->body->count == TFS_ENDLESS);
}

/* Writers put the op second, so the rest of a node, which is most of it, is seldom read. */
static struct tfs_slice peek_op(struct tfs_slice node)
{
    for (struct tfs_field field; tfs_wire_take(&node, &field);) {
        if (tfs_field_is(&field, TFS_NODE_OP, TFS_WIRE_LEN))
            return field.payload;
    }
    return TFS_LITERAL("");
}

/* Python builds a reader of several files from these. */
static bool is_part_of_reading(struct tfs_slice name, const struct tfs_op *op)
{
    return (op->flags & TFS_INERT) || op->role == TFS_ROLE_SLICES || op->role == TFS_ROLE_READER ||
           op->role == TFS_ROLE_EXPAND || tfs_slice_is(name, "Const") ||
           tfs_slice_is(name, "Reshape");
}

/* Gathers a function's traits from the names of its ops. Sets `open` if they leave a doubt. */
static enum tfs_code skim_body(struct reader *reader, struct tfs_body *body, bool *open,
                               struct tfs_error *err)
{
    body->only_reads = true;
    for (struct tfs_slice in = body->function->bytes; in.len > 0;) {
        struct tfs_field field;
        if (tfs_wire_next(&in, &field, err) != TFS_OK)
            return tfs_error_prefix(err, "function %s is damaged", TFS_QUOTE(body->function->name));
        if (!tfs_field_is(&field, TFS_FUNCTION_NODE, TFS_WIRE_LEN))
            continue;
        struct tfs_slice name = peek_op(field.payload);
        const struct tfs_op *op = tfs_op_find(name);
        body->only_reads = body->only_reads && is_part_of_reading(name, op);
        body->traits |= op->flags & TFS_INERT ? 0 : TFS_COMPUTES;
        if (op == &tfs_value_op || (op->flags & TFS_INERT))
            continue;
        struct tfs_node node;
        if (tfs_node_read(&field, reader->graph->limits.depth, &node, err) != TFS_OK)
            return tfs_error_prefix(err, "in function %s", TFS_QUOTE(body->function->name));
        struct tfs_stage stage = {&node, op};
        TFS_TRY(read_calls(reader, &stage, err));
        body->only_reads &= !stage.body || stage.body->only_reads;
        reader->stateful |= op->flags & (TFS_STATEFUL | TFS_OPAQUE);
        if (speaks_for_itself(&stage))
            body->traits |= stage.traits | tfs_stage_own_traits(&stage);
        else
            *open = true;
    }
    return TFS_OK;
}

static enum tfs_code read_body(const struct reader *caller, struct tfs_body *body,
                               struct tfs_error *err)
{
    struct reader reader = {caller->graph, caller->bodies, caller->thorough, caller->depth + 1};
    bool open = false;
    TFS_TRY(skim_body(&reader, body, &open, err));
    if (open) {
        TFS_TRY(open_body(&reader, body, err));
        body->traits |= body->pipeline->traits;
        body->count = body->pipeline->result ? body->pipeline->result->count : TFS_UNCOUNTED;
    }
    if (body->function->stateful && !reader.stateful)
        body->traits |= TFS_UNPREDICTABLE;
    body->height = reader.height + 1;
    return TFS_OK;
}

static bool can_stay_unread(const struct reader *reader, const struct tfs_function *function)
{
    return !reader->thorough && !function->stateful && function->bytes.len > LONGEST_READ_ANYWAY &&
           !function->returns_variant;
}

static enum tfs_code find_body(struct reader *reader, const struct tfs_node *caller,
                               struct tfs_slice name, struct tfs_body **out, struct tfs_error *err)
{
    const struct tfs_library *library = reader->graph->library;
    const struct tfs_function *function = tfs_library_find(library, name);
    if (!function)
        return tfs_fail(err, TFS_INVALID_ARGUMENT,
                        "node %s calls the function %s, which the graph's library lacks",
                        TFS_QUOTE(caller->name), TFS_QUOTE(name));
    struct tfs_body *body = *out = &reader->bodies[function - library->functions];
    if (body->function && body->height == 0)
        return tfs_fail(err, TFS_INVALID_ARGUMENT,
                        "the graph has a cycle: function %s calls itself", TFS_QUOTE(name));
    uint64_t limit = reader->graph->limits.depth;
    limit = limit < DEEPEST_CALLS ? limit : DEEPEST_CALLS;
    if (reader->depth + (body->function ? body->height : 1) > limit)
        return tfs_fail(err, TFS_INVALID_ARGUMENT,
                        "functions are nested too deep at %s: the limit is %llu levels "
                        "(limits.depth)",
                        TFS_QUOTE(name), (unsigned long long)limit);
    if (body->function)
        return TFS_OK;
    *body = (struct tfs_body){function, .count = TFS_UNCOUNTED};
    if (!can_stay_unread(reader, function))
        return read_body(reader, body, err);
    body->traits = TFS_COMPUTES;
    body->height = 1;
    return TFS_OK;
}

static bool runs_inner_datasets_at_once(const struct tfs_stage *stage)
{
    return (stage->op->flags & TFS_THREADED) ||
           ((stage->traits & TFS_RUNS_AHEAD) && tfs_op_has(stage->op, TFS_CYCLE_LENGTH));
}

/* Sets a stage's `body`, and adds the traits of all that it calls. */
static enum tfs_code read_calls(struct reader *reader, struct tfs_stage *stage,
                                struct tfs_error *err)
{
    struct tfs_callees callees = {may_call(stage->op) ? stage->node->attrs : TFS_LITERAL("")};
    for (struct tfs_slice name; tfs_callees_next(&callees, &name);) {
        struct tfs_body *body;
        TFS_TRY(find_body(reader, stage->node, name, &body, err));
        body->callers += !reader->counted;
        stage->traits |= body->traits;
        if (!stage->body || body->count == TFS_ENDLESS)
            stage->body = body;
        reader->stateful |= body->function->stateful;
        reader->height = body->height > reader->height ? body->height : reader->height;
    }
    bool nested = reader->depth > 0 || reader->counted;
    if (nested ? stage->op->role != TFS_ROLE_EXPAND
               : !(stage->op->flags & TFS_WALKABLE) || stage->op->role == TFS_ROLE_FILTER)
        stage->traits &= ~TFS_FINDS_READER;
    if ((stage->traits & TFS_ANY_NOISE) && runs_inner_datasets_at_once(stage))
        stage->traits |= TFS_RACING_NOISE;
    return TFS_OK;
}

/* Settles the op and the dataset inputs, which for some ops follow from what those inputs are. */
static enum tfs_code read_inputs(const struct tfs_pipeline *pipeline, struct tfs_stage *stage,
                                 struct tfs_error *err)
{
    const struct tfs_node *node = stage->node;
    size_t arity = tfs_op_arity(stage->op);
    if (node->data_count < arity)
        return tfs_fail(err, TFS_INVALID_ARGUMENT, "node %s has %u inputs, but %s needs %zu",
                        TFS_QUOTE(node->name), node->data_count, TFS_QUOTE(node->op), arity);
    stage->declarer = stage;
    stage->feeds = (uint32_t)strspn(stage->op->inputs, "d");
    while (tfs_op_has(stage->op, TFS_DATASETS) && stage->feeds < node->data_count &&
           (stage->feeds < arity || stage->op->role == TFS_ROLE_ZIP ||
            tfs_op_is_dataset(tfs_stage_input(stage, stage->feeds)->op)))
        stage->feeds++;
    if (stage->op->role == TFS_ROLE_RESULT)
        stage->feeds = node->data_count > 0;
    if ((stage->op->flags & TFS_INERT) && stage->feeds > 0) {
        const struct tfs_stage *input = tfs_stage_input(stage, 0);
        stage->declarer = input->declarer;
        if (!tfs_op_is_dataset(input->op) && input->count != TFS_ENDLESS) {
            stage->op = &tfs_value_op;
            stage->feeds = 0;
        }
    }
    /* In a function, a dataset may also be an argument or come from a call. */
    for (size_t i = 0; i < stage->feeds && !pipeline->graph->function; i++) {
        struct tfs_stage *input = tfs_stage_input(stage, i);
        if (!tfs_op_is_dataset(input->op))
            return tfs_fail(
                err, TFS_INVALID_ARGUMENT, "node %s needs a dataset, but its input %s is a %s",
                TFS_QUOTE(node->name), TFS_QUOTE(input->node->name), TFS_QUOTE(input->node->op));
    }
    return TFS_OK;
}

/* Besides unbatch, an expansion does so that opens windows as they are, or yields rows. */
static bool takes_groups_apart(const struct tfs_stage *stage)
{
    if (stage->op->role != TFS_ROLE_EXPAND)
        return stage->op->role == TFS_ROLE_UNBATCH;
    int64_t rank = tfs_element_rank(tfs_element_of(stage));
    return !(stage->traits & TFS_COMPUTES) ||
           (rank >= 0 && rank < tfs_element_rank(tfs_element_of(tfs_stage_input(stage, 0))));
}

static void read_stream(struct tfs_stage *stage)
{
    enum tfs_role role = stage->op->role;
    int64_t count = TFS_UNCOUNTED;
    for (size_t i = 0; i < stage->feeds; i++) {
        const struct tfs_stage *input = tfs_stage_input(stage, i);
        count = i == 0 ? input->count : tfs_stage_join_counts(stage, count, input->count);
        if (input->groupings > stage->groupings && (i > 0 || role != TFS_ROLE_MIX))
            stage->groupings = input->groupings;
    }
    stage->count = tfs_stage_count(stage, count);
    if (tfs_stage_forms_groups(stage) && (role != TFS_ROLE_REBATCH || stage->groupings == 0))
        stage->groupings++;
    else if (stage->groupings > 0 && takes_groups_apart(stage))
        stage->groupings--;
}

/* A dataset may also reach a function as an element, or as something that it captures. */
static void read_inner_datasets(struct tfs_stage *stage)
{
    stage->reshuffles = tfs_op_has(stage->op, TFS_SEED) && !(stage->own & TFS_UNSEEDED) &&
                        tfs_attr_number(stage->node, "reshuffle_each_iteration", false);
    stage->holds_endless =
        stage->op->role == TFS_ROLE_MAP && stage->body && stage->body->count == TFS_ENDLESS;
    for (size_t i = 0; i < stage->node->data_count; i++) {
        const struct tfs_stage *input = tfs_stage_input(stage, i);
        stage->reshuffles |= input->reshuffles;
        stage->holds_endless |= (i >= stage->feeds && input->count == TFS_ENDLESS) ||
                                (input->holds_endless && input->op->role != TFS_ROLE_EXPAND);
    }
}

static bool asks_for_sloppiness(const struct tfs_stage *stage)
{
    struct tfs_field choice;
    return tfs_slice_is(stage->node->op, "OptionsDataset") &&
           tfs_wire_find(tfs_attr_string(stage->node, "serialized_options"), OPTIONS_DETERMINISTIC,
                         TFS_WIRE_VARINT, &choice) &&
           !choice.value;
}

static enum tfs_code read_stage(struct reader *reader, struct tfs_pipeline *pipeline,
                                struct tfs_stage *stage, struct tfs_error *err)
{
    stage->op = tfs_op_find(stage->node->op);
    if (stage->op == &tfs_value_op && !pipeline->graph->function &&
        tfs_attr_find(stage->node, "output_shapes").ptr)
        stage->op = &tfs_unlisted_op;
    if ((stage->op->flags & TFS_INITIALIZES) && !pipeline->graph->function)
        stage->op = &tfs_value_op;
    TFS_TRY(read_inputs(pipeline, stage, err));
    TFS_TRY(read_calls(reader, stage, err));
    stage->own = (uint16_t)tfs_stage_own_traits(stage);
    stage->traits |= stage->own;
    read_stream(stage);
    read_inner_datasets(stage);
    pipeline->traits |= stage->traits;
    if (stage->op->role == TFS_ROLE_FILTER || tfs_stage_is_positional(stage))
        pipeline->traits |= TFS_SELECTS;
    pipeline->sloppy_options |= asks_for_sloppiness(stage);
    return TFS_OK;
}

/* A function's one result, or a graph's first. */
static struct tfs_stage *find_result(const struct tfs_pipeline *pipeline)
{
    struct tfs_stage *result = NULL;
    for (size_t i = 0; i < pipeline->graph->node_count; i++) {
        if (!tfs_slice_is(pipeline->graph->nodes[i].op, "_Retval"))
            continue;
        if (result)
            return pipeline->graph->function ? NULL : result;
        result = &pipeline->stages[i];
    }
    return result;
}

/* Fills `order` from the back, and keeps the part that was filled. */
static void list_live_stages(struct tfs_pipeline *pipeline, const struct tfs_node **sorted)
{
    const struct tfs_graph *graph = pipeline->graph;
    size_t first = graph->node_count;
    for (size_t i = graph->node_count; i-- > 0;) {
        const struct tfs_node *node = sorted[i];
        struct tfs_stage *stage = &pipeline->stages[tfs_node_id(graph, node)];
        stage->node = node;
        stage->op = &tfs_value_op;
        stage->declarer = stage;
        stage->count = TFS_UNCOUNTED;
        bool live = stage->uses > 0 || stage == pipeline->result || graph->function;
        if (!live || tfs_slice_is(node->op, "Const"))
            continue;
        for (size_t j = 0; j < node->input_count; j++)
            tfs_stage_input(stage, j)->uses++;
        pipeline->order[--first] = stage;
    }
    pipeline->order += first;
    pipeline->length = graph->node_count - first;
}

static enum tfs_code read_stages(struct reader *reader, struct tfs_pipeline *pipeline,
                                 struct tfs_error *err)
{
    const struct tfs_graph *graph = pipeline->graph;
    const struct tfs_node **sorted;
    TFS_TRY(tfs_graph_sort(graph, &sorted, err));
    pipeline->bodies = reader->bodies;
    pipeline->stages = TFS_NEW(graph->arena, struct tfs_stage, graph->node_count);
    pipeline->order = tfs_arena_alloc(graph->arena, graph->node_count * sizeof *pipeline->order);
    if (!pipeline->stages || !pipeline->order)
        return tfs_out_of_memory(err);
    pipeline->result = find_result(pipeline);
    list_live_stages(pipeline, sorted);
    for (uint32_t i = 0; i < pipeline->length; i++) {
        pipeline->order[i]->ordinal = i;
        TFS_TRY(read_stage(reader, pipeline, pipeline->order[i], err));
    }
    return TFS_OK;
}

enum tfs_code tfs_pipeline_analyze(struct tfs_graph *graph, bool thorough, struct tfs_pipeline *out,
                                   struct tfs_error *err)
{
    TFS_TRY(tfs_library_index(graph, err));
    struct reader reader = {graph, TFS_NEW(graph->arena, struct tfs_body, graph->library->count),
                            thorough};
    if (!reader.bodies)
        return tfs_out_of_memory(err);
    *out = (struct tfs_pipeline){graph};
    TFS_TRY(read_stages(&reader, out, err));
    if (!out->result)
        return tfs_fail(err, TFS_NOT_FOUND,
                        "the graph has no _Retval node to mark its dataset; send what "
                        "tf.raw_ops.DatasetToGraphV2 returns");
    if (out->result->feeds == 0)
        return tfs_fail(err, TFS_INVALID_ARGUMENT, "the _Retval node %s has no input",
                        TFS_QUOTE(out->result->node->name));
    return out->traits & TFS_ANY_NOISE ? tfs_trace_steering(out, err) : TFS_OK;
}

unsigned tfs_pipeline_varies(const struct tfs_pipeline *pipeline, const struct tfs_stage *stage)
{
    unsigned varying = TFS_UNSEEDED | TFS_SLOPPY | TFS_CPU_DEPENDENT;
    if (pipeline->sloppy_options)
        varying |= TFS_MAY_SLIP;
    if (stage->steers)
        varying |= TFS_ANY_NOISE | TFS_RACING_NOISE;
    /* Seeded draws that come one at a time are the same everywhere. */
    if (!tfs_op_has(stage->op, TFS_PARALLEL_CALLS) && stage->op->role != TFS_ROLE_EXPAND)
        varying &= ~TFS_SEEDED_NOISE;
    return stage->traits & varying;
}
