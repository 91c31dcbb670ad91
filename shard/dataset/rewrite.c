#include "shard/dataset/rewrite.h"

#include "shard/dataset/element.h"
#include "shard/dataset/pin.h"

struct rewriter {
    const struct tfs_plan *plan;
    struct tfs_arena *arena;
    struct tfs_editor editor;
    struct tfs_pinner pinner;
    struct tfs_slice workers; /* The constants that all shards read; empty until one does. */
    struct tfs_slice index;
};

static struct tfs_slice flag(const struct rewriter *rewriter, bool value)
{
    return tfs_attr_of_number(rewriter->arena, TFS_ATTR_BOOL, value);
}

static void add_worker_constants(struct rewriter *rewriter, struct tfs_change *change)
{
    if (rewriter->workers.len > 0)
        return;
    rewriter->workers =
        tfs_change_add_int(change, "tfsidecar/workers", rewriter->plan->options.workers);
    rewriter->index = tfs_change_add_int(change, "tfsidecar/index", rewriter->plan->options.index);
}

/* A shard that demands an element for everyone fails where it might just have left some idle. */
static bool requires_non_empty(const struct tfs_plan *plan, const struct tfs_cut *cut)
{
    return plan->options.mode == TFS_MODE_TENSORFLOW || tfs_cut_turns(cut) >= plan->options.workers;
}

/* Adds a dataset op. Unless `extra` is NULL, it is one more attribute. */
static struct tfs_slice add_dataset(struct tfs_change *change, const char *name,
                                    struct tfs_draft draft, struct tfs_element element,
                                    const struct tfs_draft_attr *extra)
{
    const struct tfs_draft_attr attrs[] = {
        {TFS_LITERAL("output_types"), element.types},
        {TFS_LITERAL("output_shapes"), element.shapes},
        extra ? *extra : (struct tfs_draft_attr){.tail = NULL},
    };
    draft.attrs = attrs;
    draft.attr_count = TFS_COUNT(attrs) - !extra;
    return tfs_change_add(change, name, "handle", draft);
}

static struct tfs_slice add_shard(struct rewriter *rewriter, struct tfs_change *change,
                                  const struct tfs_cut *cut, struct tfs_slice input,
                                  struct tfs_element element)
{
    add_worker_constants(rewriter, change);
    const struct tfs_slice inputs[] = {input, rewriter->workers, rewriter->index};
    const struct tfs_draft_attr non_empty = {
        TFS_LITERAL("require_non_empty"), flag(rewriter, requires_non_empty(rewriter->plan, cut))};
    return add_dataset(change, "tfsidecar/shard",
                       (struct tfs_draft){.op = TFS_LITERAL("ShardDataset"), TFS_INPUTS(inputs)},
                       element, &non_empty);
}

/* Deals out runs of elements, as batches that are taken apart again. */
static struct tfs_slice add_block_shard(struct rewriter *rewriter, struct tfs_change *change,
                                        const struct tfs_cut *cut, struct tfs_slice input,
                                        struct tfs_element element)
{
    struct tfs_element stacked = {element.types, tfs_element_stacked(element, rewriter->arena)};
    const struct tfs_slice inputs[] = {
        input,
        tfs_change_add_int(change, "tfsidecar/block", cut->block),
        tfs_change_add_const(change, "tfsidecar/drop_remainder", TFS_DT_BOOL,
                             tfs_value_of_int(rewriter->arena, TFS_DT_BOOL, false)),
    };
    struct tfs_slice blocks = add_dataset(
        change, "tfsidecar/blocks",
        (struct tfs_draft){.op = TFS_LITERAL("BatchDatasetV2"), TFS_INPUTS(inputs)}, stacked, NULL);
    const struct tfs_slice dealt[] = {add_shard(rewriter, change, cut, blocks, stacked)};
    return add_dataset(change, "tfsidecar/elements",
                       (struct tfs_draft){.op = TFS_LITERAL("UnbatchDataset"), TFS_INPUTS(dealt)},
                       element, NULL);
}

static struct tfs_slice add_moved_shuffle(struct rewriter *rewriter,
                                          const struct tfs_stage *shuffle, struct tfs_slice input,
                                          struct tfs_element element)
{
    struct tfs_change change;
    tfs_change_init(&change, &rewriter->editor, rewriter->editor.graph, shuffle);
    tfs_change_input(&change, 0, input);
    if (tfs_plan_step(rewriter->plan, shuffle)->pins)
        tfs_pin_stage(&rewriter->pinner, &change);
    return add_dataset(&change, "tfsidecar/shuffle", tfs_change_draft(&change), element, NULL);
}

static void cut_input(struct rewriter *rewriter, struct tfs_change *change,
                      const struct tfs_cut *cut)
{
    struct tfs_element element = tfs_element_of(cut->dealt);
    if (tfs_plan_step(rewriter->plan, cut->dealt)->rebatch_v1)
        element.shapes = tfs_element_any_rows(element, rewriter->arena);
    struct tfs_slice input = change->stage->node->inputs[cut->position].text;
    for (size_t i = 0; i < cut->times; i++)
        input =
            (cut->block > 1 ? add_block_shard : add_shard)(rewriter, change, cut, input, element);
    if (cut->shuffle)
        input = add_moved_shuffle(rewriter, cut->shuffle, input, element);
    tfs_change_input(change, cut->position, input);
}

static void slice_constant(struct rewriter *rewriter, const struct tfs_stage *constant,
                           const struct tfs_cut *cut)
{
    const struct tfs_shard_options *options = &rewriter->plan->options;
    struct tfs_tensor tensor;
    struct tfs_rope value = {.arena = rewriter->arena};
    if (tfs_const_tensor(constant->node, &tensor))
        tfs_tensor_deal(&tensor, (struct tfs_deal){options->workers, options->index, cut->block},
                        &value);
    const struct tfs_draft_attr attrs[] = {
        {TFS_LITERAL("value"), TFS_LITERAL(""), &value},
        {TFS_LITERAL("_output_shapes")},
    };
    tfs_editor_replace(&rewriter->editor, &(struct tfs_draft){constant->node, TFS_ATTRS(attrs)});
}

static void cut_stage(struct rewriter *rewriter, struct tfs_change *change,
                      const struct tfs_cut *cut)
{
    const struct tfs_shard_options *options = &rewriter->plan->options;
    const struct tfs_stage *stage = change->stage;
    if (cut->kind == TFS_CUT_HINT) {
        add_worker_constants(rewriter, change);
        tfs_change_parameter(change, TFS_SIZE, rewriter->workers);
        tfs_change_parameter(change, TFS_INDEX, rewriter->index);
        tfs_change_attr(change, "require_non_empty",
                        flag(rewriter, requires_non_empty(rewriter->plan, cut)));
    } else if (cut->kind == TFS_CUT_BOUNDS) {
        int64_t start = tfs_stage_number(stage, TFS_START, 0),
                step = tfs_stage_number(stage, TFS_STEP, 1);
        tfs_change_number(change, TFS_START, "tfsidecar/start", start + step * options->index);
        tfs_change_number(change, TFS_STEP, "tfsidecar/step", step * options->workers);
    } else {
        size_t count = stage->op->role == TFS_ROLE_READER ? 1 : stage->node->data_count;
        for (size_t i = 0; i < count; i++)
            slice_constant(rewriter, tfs_stage_input(stage, i), cut);
    }
}

/* An Identity keeps the name, so nothing that reads the stage needs to change. */
static void drop(struct rewriter *rewriter, struct tfs_change *change)
{
    const struct tfs_slice inputs[] = {tfs_change_first_input(change)};
    const struct tfs_draft_attr attrs[] = {
        {TFS_LITERAL("T"), tfs_attr_of_number(rewriter->arena, TFS_ATTR_TYPE, TFS_DT_VARIANT)},
    };
    tfs_change_op(change, "Identity", inputs, TFS_COUNT(inputs));
    struct tfs_draft draft = {.name = change->stage->node->name,
                              .op = change->draft.op,
                              .inputs = change->inputs,
                              .input_count = change->draft.input_count,
                              TFS_ATTRS(attrs)};
    tfs_editor_remove(&rewriter->editor, change->stage->node);
    tfs_editor_add(&rewriter->editor, &draft);
}

static void downgrade_rebatch(struct rewriter *rewriter, struct tfs_change *change)
{
    const struct tfs_slice inputs[] = {tfs_change_first_input(change),
                                       tfs_change_add_int(change, "tfsidecar/replicas", 1)};
    tfs_change_op(change, "RebatchDataset", inputs, TFS_COUNT(inputs));
    tfs_change_attr(change, "use_fallback", flag(rewriter, true));
    tfs_change_attr(change, "output_shapes",
                    tfs_element_any_rows(tfs_element_of(change->stage), rewriter->arena));
}

/* The name tells apart the parts that different plans give one worker. */
static void rename_cache(struct rewriter *rewriter, struct tfs_change *change)
{
    const struct tfs_plan *plan = rewriter->plan;
    struct tfs_buffer file = {.arena = rewriter->arena};
    tfs_buffer_append(&file, tfs_stage_cache_file(change->stage));
    tfs_buffer_printf(&file, ".%s-%lld-of-%lld", tfs_policy_name(plan->applied),
                      (long long)plan->options.index, (long long)plan->options.workers);
    struct tfs_slice value = file.failed
                                 ? TFS_ATTR_FAILED
                                 : tfs_value_of_string(rewriter->arena, tfs_buffer_slice(&file));
    tfs_change_parameter(
        change, TFS_CACHE_FILE,
        tfs_change_add_const(change, "tfsidecar/cache_file", TFS_DT_STRING, value));
}

static void skip_delivered(struct rewriter *rewriter, struct tfs_change *change)
{
    uint64_t skip = rewriter->plan->options.skip;
    const struct tfs_slice inputs[] = {
        tfs_change_first_input(change),
        tfs_change_add_int(change, "tfsidecar/delivered",
                           skip < INT64_MAX ? (int64_t)skip : INT64_MAX),
    };
    struct tfs_draft draft = {.op = TFS_LITERAL("SkipDataset"), TFS_INPUTS(inputs)};
    struct tfs_element element = tfs_element_of(tfs_stage_input(change->stage, 0));
    tfs_change_input(change, 0, add_dataset(change, "tfsidecar/resume", draft, element, NULL));
}

static void rewrite_stage(struct rewriter *rewriter, const struct tfs_stage *stage)
{
    const struct tfs_plan *plan = rewriter->plan;
    const struct tfs_step *step = tfs_plan_step(plan, stage);
    struct tfs_change change;
    tfs_change_init(&change, &rewriter->editor, rewriter->editor.graph, stage);
    for (size_t i = 0; step->inputs && i < stage->feeds; i++) {
        if (step->inputs[i])
            cut_input(rewriter, &change, step->inputs[i]);
    }
    if (step->dropped) {
        drop(rewriter, &change);
        return;
    }
    if (step->cut)
        cut_stage(rewriter, &change, step->cut);
    if (step->pins)
        tfs_pin_stage(&rewriter->pinner, &change);
    if (step->own_file)
        rename_cache(rewriter, &change);
    if (step->rebatch_v1)
        downgrade_rebatch(rewriter, &change);
    if (stage == plan->pipeline->result && plan->repeatable && plan->options.skip > 0)
        skip_delivered(rewriter, &change);
    tfs_change_commit(&change);
}

enum tfs_code tfs_plan_apply(const struct tfs_plan *plan, struct tfs_rope *out,
                             struct tfs_error *err)
{
    const struct tfs_pipeline *pipeline = plan->pipeline;
    struct rewriter rewriter = {plan, pipeline->graph->arena};
    rewriter.pinner = (struct tfs_pinner){plan, &rewriter.editor};
    TFS_TRY(tfs_editor_init(&rewriter.editor, pipeline->graph, err));
    for (size_t i = 0; i < pipeline->length; i++)
        rewrite_stage(&rewriter, pipeline->order[i]);
    TFS_TRY(tfs_pin_functions(&rewriter.pinner, err));
    return tfs_editor_finish(&rewriter.editor, out, err);
}
