#include "shard/dataset/pin.h"

#include <endian.h>
#include <xxhash.h>

enum {
    PINNED_CYCLE_LENGTH = 16
};

struct tfs_function_pins {
    unsigned traits;
    uint64_t seed;
    bool whole; /* Some caller is upstream of a cut, so the seed is the same on all workers. */
};

static uint64_t derive(uint64_t seed, uint64_t number)
{
    number = htole64(number);
    return XXH3_64bits_withSeed(&number, sizeof number, seed);
}

/* Never 0, which would ask TensorFlow for a random seed. */
static int64_t seed_part(uint64_t seed, uint64_t part)
{
    return (int64_t)(derive(seed, part) >> 33) + 1;
}

static void pin_seeds(struct tfs_change *change, uint64_t seed)
{
    const struct tfs_node *node = change->stage->node;
    struct tfs_slice first = tfs_change_add_int(change, "tfsidecar/seed", seed_part(seed, 0));
    struct tfs_slice second = tfs_change_add_int(change, "tfsidecar/seed2", seed_part(seed, 1));
    if (tfs_op_has(change->stage->op, TFS_SEED)) {
        tfs_change_parameter(change, TFS_SEED, first);
        tfs_change_parameter(change, TFS_SEED2, second);
        return;
    }
    /* ShuffleDatasetV2 has only a generator, so it becomes the version that has only seeds. */

    const struct tfs_slice inputs[] = {tfs_change_first_input(change), node->inputs[1].text, first,
                                       second};
    tfs_change_op(change, "ShuffleDataset", inputs, TFS_COUNT(inputs));
}

/* In the process that built the dataset, a handle still finds that dataset's generator or cache,
 * which would override our seeds or hand out its elements. A dummy makes the op create its own. */
static void release_state(struct tfs_change *change)
{
    bool is_cache = tfs_op_has(change->stage->op, TFS_MEMORY_CACHE);
    struct tfs_draft dummy = {
        .op = tfs_slice_of(is_cache ? "DummyMemoryCache" : "DummySeedGenerator")};
    tfs_change_parameter(change, is_cache ? TFS_MEMORY_CACHE : TFS_SEED_GENERATOR,
                         tfs_change_add(change, "tfsidecar/state", "handle", dummy));
}

static void pin_order(struct tfs_change *change)
{
    struct tfs_arena *arena = change->graph->arena;
    unsigned flags = change->stage->op->flags;
    if (flags & TFS_DETERMINISTIC_ATTR)
        tfs_change_attr(change, "deterministic",
                        tfs_attr_of_bytes(arena, TFS_ATTR_STRING, TFS_LITERAL("true")));
    else if (flags & TFS_SLOPPY_ATTR)
        tfs_change_attr(change, "sloppy", tfs_attr_of_number(arena, TFS_ATTR_BOOL, false));
    else
        tfs_change_parameter(change, TFS_SLOPPY_INPUT,
                             tfs_change_add_const(change, "tfsidecar/sloppy", TFS_DT_BOOL,
                                                  tfs_value_of_int(arena, TFS_DT_BOOL, false)));
}

/* TensorFlow makes one instance of a function, with its own generators, for each set of attributes
 * that it is called with. */
static void separate_instance(struct tfs_change *change)
{
    const char *name = change->stage->op->role == TFS_ROLE_FILTER ? "predicate" : "f";
    struct tfs_slice call = tfs_attr_find(change->stage->node, name);
    struct tfs_arena *arena = change->graph->arena;
    struct tfs_attr mark = {TFS_LITERAL("_tfsidecar_instance"),
                            tfs_attr_of_number(arena, TFS_ATTR_INT, change->stage->ordinal)};
    if (call.ptr)
        tfs_change_attr(change, name, tfs_attr_of_call_with(arena, call, mark));
}

static void pin_draws(struct tfs_change *change, uint64_t seed)
{
    struct tfs_arena *arena = change->graph->arena;
    struct tfs_tensor calls;
    if (!change->graph->function && change->stage->body && change->stage->body->callers > 1)
        separate_instance(change);
    if (change->stage->own & TFS_NOISE) {
        tfs_change_attr(change, "seed",
                        tfs_attr_of_number(arena, TFS_ATTR_INT, seed_part(seed, 0)));
        tfs_change_attr(change, "seed2",
                        tfs_attr_of_number(arena, TFS_ATTR_INT, seed_part(seed, 1)));
    }
    if (tfs_const_tensor(tfs_stage_parameter(change->stage, TFS_PARALLEL_CALLS), &calls)) {
        enum tfs_dtype dtype = calls.dtype == TFS_DT_INT32 ? TFS_DT_INT32 : TFS_DT_INT64;
        tfs_change_parameter(change, TFS_PARALLEL_CALLS,
                             tfs_change_add_const(change, "tfsidecar/calls", dtype,
                                                  tfs_value_of_int(arena, dtype, 1)));
    }
}

static void pin_node(struct tfs_change *change, unsigned pins, uint64_t seed)
{
    const struct tfs_stage *stage = change->stage;
    unsigned own = stage->own & pins;
    if ((own & TFS_HELD_STATE) && !((own & TFS_UNSEEDED) && !tfs_op_has(stage->op, TFS_SEED)))
        release_state(change);
    if (own & TFS_UNSEEDED)
        pin_seeds(change, seed);
    if (own & (TFS_SLOPPY | TFS_MAY_SLIP))
        pin_order(change);
    if (own & TFS_CPU_DEPENDENT) {
        /* A cycle may not be shorter than the number of parallel calls. */
        int64_t calls = tfs_stage_number(stage, TFS_PARALLEL_CALLS, -1);
        tfs_change_number(change, TFS_CYCLE_LENGTH, "tfsidecar/cycle_length",
                          calls > 0 ? calls : PINNED_CYCLE_LENGTH);
    }
    if (stage->traits & pins & TFS_ANY_NOISE)
        pin_draws(change, seed);
}

/* Two copies of one shuffle that does not reshuffle must keep giving one order. */
static uint64_t shared_seed(struct tfs_pinner *pinner, const struct tfs_stage *stage, uint64_t seed)
{
    struct tfs_tensor generator;
    if (!tfs_const_tensor(tfs_stage_parameter(stage, TFS_SEED_GENERATOR), &generator) ||
        tfs_attr_number(stage->node, "reshuffle_each_iteration", true))
        return seed;
    pinner->seeds.arena = pinner->editor->graph->arena;
    uint64_t *kept = TFS_NEW(pinner->seeds.arena, uint64_t, 1);
    if (kept) {
        *kept = seed;
        kept = tfs_table_add(&pinner->seeds, generator.bytes, kept);
    }
    if (!kept)
        tfs_editor_spoil(pinner->editor);
    return kept ? *kept : seed;
}

/* Passes `asked` on to a stage's functions. Each takes the seed of the first stage that asks. */
static enum tfs_code want(struct tfs_pinner *pinner, const struct tfs_pipeline *pipeline,
                          const struct tfs_stage *stage, struct tfs_function_pins asked,
                          struct tfs_error *err)
{
    struct tfs_callees callees = tfs_stage_callees(stage);
    for (struct tfs_body *body; (body = tfs_pipeline_next_callee(pipeline, &callees));) {
        struct tfs_function_pins *wanted = &pinner->wanted[body - pipeline->bodies];
        unsigned traits = asked.traits & body->traits;
        if (!traits || (!(traits & ~wanted->traits) && wanted->whole >= asked.whole))
            continue;
        *wanted = (struct tfs_function_pins){wanted->traits | traits,
                                             wanted->traits ? wanted->seed : asked.seed,
                                             wanted->whole || asked.whole};
        TFS_TRY(tfs_body_open(pipeline, body, err));
        for (size_t i = 0; i < body->pipeline->length; i++) {
            struct tfs_function_pins inner = {traits, derive(wanted->seed, i), wanted->whole};
            TFS_TRY(want(pinner, body->pipeline, body->pipeline->order[i], inner, err));
        }
    }
    return TFS_OK;
}

static uint64_t seed_for(const struct tfs_pinner *pinner, uint64_t seed, bool whole)
{
    return whole ? seed : derive(~seed, (uint64_t)pinner->plan->options.index);
}

static uint64_t stage_seed(const struct tfs_pinner *pinner, size_t ordinal)
{
    return derive((uint64_t)pinner->plan->options.seed, ordinal);
}

void tfs_pin_stage(struct tfs_pinner *pinner, struct tfs_change *change)
{
    const struct tfs_step *step = tfs_plan_step(pinner->plan, change->stage);
    uint64_t seed = stage_seed(pinner, change->stage->ordinal);
    if (step->pins & change->stage->own & TFS_UNSEEDED)
        seed = shared_seed(pinner, change->stage, seed);
    pin_node(change, step->pins, seed_for(pinner, seed, step->whole && !step->dropped));
    pinner->has_functions |= change->stage->body && (step->pins & ~TFS_HELD_STATE);
}

static void pin_body(struct tfs_pinner *pinner, const struct tfs_pipeline *body,
                     const struct tfs_function_pins *wanted)
{
    uint64_t seed = seed_for(pinner, wanted->seed, wanted->whole);
    for (size_t i = 0; i < body->graph->node_count; i++) {
        struct tfs_change change;
        tfs_change_init(&change, pinner->editor, body->graph, &body->stages[i]);
        pin_node(&change, wanted->traits, derive(seed, i));
        tfs_change_commit(&change);
    }
}

enum tfs_code tfs_pin_functions(struct tfs_pinner *pinner, struct tfs_error *err)
{
    if (!pinner->has_functions)
        return TFS_OK;
    const struct tfs_pipeline *pipeline = pinner->plan->pipeline;
    size_t count = pipeline->graph->library->count;
    pinner->wanted = TFS_NEW(pipeline->graph->arena, struct tfs_function_pins, count);
    if (!pinner->wanted)
        return tfs_out_of_memory(err);
    for (size_t i = 0; i < pipeline->length; i++) {
        const struct tfs_step *step = tfs_plan_step(pinner->plan, pipeline->order[i]);
        struct tfs_function_pins asked = {step->pins & ~TFS_HELD_STATE, stage_seed(pinner, i),
                                          step->whole};
        TFS_TRY(want(pinner, pipeline, pipeline->order[i], asked, err));
    }
    for (size_t i = 0; i < count; i++) {
        if (pinner->wanted[i].traits)
            pin_body(pinner, pipeline->bodies[i].pipeline, &pinner->wanted[i]);
    }
    return TFS_OK;
}
