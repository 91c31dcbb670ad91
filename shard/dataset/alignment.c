/* A zip of split streams is exact if, on each worker, its inputs hold the same places of their
 * wholes. This follows each stream from its cut with a digest of all that moves its elements. */
#include <xxhash.h>

#include "shard/dataset/planner.h"

struct layout {
    uint64_t content;  /* Equal for two streams of the same elements. */
    uint64_t shuffles; /* Of those that were moved from upstream of a cut; 0 if none. */
    uint64_t proven;   /* Equal for two streams that are split alike. */
    uint64_t assumed;  /* The same, if files at the same place hold equally many records. */
};

static uint64_t mix(uint64_t digest, struct tfs_slice bytes)
{
    return XXH3_64bits_withSeed(bytes.ptr, bytes.len, digest);
}

static uint64_t mix_number(uint64_t digest, uint64_t number)
{
    return mix(digest, TFS_KEY_OF(number));
}

static struct layout *layout_of(const struct tfs_plan *plan, struct layout *layouts,
                                const struct tfs_stage *stage)
{
    return &layouts[tfs_stage_id(plan->pipeline, stage)];
}

/* Two runs of such a stage need not match, so it never equals another. */
static bool is_unique(const struct tfs_plan *plan, const struct tfs_stage *stage)
{
    return stage->steers || (stage->traits & TFS_UNPREDICTABLE) ||
           (tfs_pipeline_varies(plan->pipeline, stage) & ~TFS_CPU_DEPENDENT);
}

/* Of the op and the numbers that say how it moves elements. */
static uint64_t mix_settings(uint64_t digest, const struct tfs_plan *plan,
                             const struct tfs_stage *stage)
{
    digest = mix_number(digest, stage->op->role);
    for (const char *letter = "nrestcb"; *letter; letter++) {
        enum tfs_parameter parameter = (enum tfs_parameter)letter[0];
        bool is_one_by_default = parameter == TFS_CYCLE_LENGTH || parameter == TFS_BLOCK_LENGTH;
        digest =
            mix_number(digest, (uint64_t)tfs_stage_number(stage, parameter, is_one_by_default));
    }
    digest =
        mix_number(digest, (uint64_t)tfs_attr_number(stage->node, "reshuffle_each_iteration", 1));
    return is_unique(plan, stage) ? mix_number(digest, tfs_stage_id(plan->pipeline, stage))
                                  : digest;
}

/* Attributes come in any order. Their "metadata" only names a dataset. */
static uint64_t digest_node(struct tfs_slice node)
{
    uint64_t ordered = 0, attrs = 0;
    for (struct tfs_field field; tfs_wire_take(&node, &field);) {
        if (field.number < TFS_NODE_ATTR)
            ordered = mix(ordered, field.raw);
        else if (field.number == TFS_NODE_ATTR &&
                 !tfs_slice_is(tfs_wire_find_bytes(field.payload, TFS_ENTRY_KEY), "metadata"))
            attrs += mix(0, field.payload);
    }
    return mix_number(ordered, attrs);
}

/* Without its name, which is another each time that Python traces the same code. */
static uint64_t digest_function(const struct tfs_function *function)
{
    uint64_t signature = 0, parts = 0;
    struct tfs_slice in = function->signature;
    for (struct tfs_field field; tfs_wire_take(&in, &field);) {
        if (field.number == TFS_SIGNATURE_INPUT || field.number == TFS_SIGNATURE_OUTPUT)
            signature = mix(signature, field.raw);
    }
    in = function->bytes;
    for (struct tfs_field field; tfs_wire_take(&in, &field);) {
        if (field.number == TFS_FUNCTION_NODE)
            parts += digest_node(field.payload);
        else if (field.number == TFS_FUNCTION_RETURN)
            parts += mix(0, field.payload);
    }
    return mix_number(signature, parts);
}

static uint64_t digest_content(const struct tfs_plan *plan, struct layout *layouts,
                               const struct tfs_stage *stage)
{
    uint64_t digest = mix(mix_settings(0, plan, stage), stage->node->op), functions = 0;
    struct tfs_callees callees = tfs_stage_callees(stage);
    for (struct tfs_body *body; (body = tfs_pipeline_next_callee(plan->pipeline, &callees));) {
        if (body->digest == 0)
            body->digest = digest_function(body->function);
        functions += body->digest;
    }
    digest = mix_number(digest, functions);
    if (!tfs_op_is_dataset(stage->op))
        digest = mix(digest, stage->node->name);
    for (size_t i = 0; i < stage->node->data_count; i++) {
        const struct tfs_stage *input = tfs_stage_input(stage, i);
        struct layout *layout = layout_of(plan, layouts, input);
        if (layout->content == 0) /* A constant. */
            layout->content = mix(0, tfs_attr_find(input->node, "value"));
        digest = mix_number(digest, layout->content);
    }
    return digest;
}

/* How one input of a stage is split, as it arrives there. */
static struct layout arriving(const struct tfs_plan *plan, struct layout *layouts,
                              const struct tfs_stage *stage, size_t position)
{
    const struct tfs_stage *input = tfs_stage_input(stage, position);
    struct layout layout = *layout_of(plan, layouts, input);
    const struct tfs_cut *cut = tfs_plan_cut_before(plan, stage, position);
    int64_t stride = cut ? cut->block : tfs_plan_step(plan, input)->stride;
    if (stride > 0) {
        uint64_t dealing = mix_number(layout.shuffles, (uint64_t)stride);
        layout.assumed = mix_number(dealing, (uint64_t)input->count);
        layout.proven =
            input->count == TFS_UNCOUNTED ? mix_number(dealing, layout.content) : layout.assumed;
    }
    return layout;
}

/* Whether the places that a stage gives its elements do not depend on what they hold. */
static bool moves_by_settings(const struct tfs_plan *plan, const struct tfs_stage *stage)
{
    enum tfs_role role = stage->op->role;
    if (role == TFS_ROLE_UNBATCH) {
        const struct tfs_stage *batch = tfs_stage_batch_before(stage);
        return batch && tfs_plan_step(plan, batch)->split;
    }
    return role == TFS_ROLE_SHUFFLE || role == TFS_ROLE_REPEAT || role == TFS_ROLE_BATCH ||
           role == TFS_ROLE_WINDOW || role == TFS_ROLE_CONCATENATE;
}

static void follow(const struct tfs_plan *plan, struct layout *layouts,
                   const struct tfs_stage *stage)
{
    struct layout layout = {digest_content(plan, layouts, stage)};
    for (size_t i = 0; i < stage->feeds; i++) {
        struct layout input = arriving(plan, layouts, stage, i);
        layout.shuffles += input.shuffles;
        layout.proven = i == 0 ? input.proven : mix_number(layout.proven, input.proven);
        layout.assumed = i == 0 ? input.assumed : mix_number(layout.assumed, input.assumed);
    }
    enum tfs_role role = stage->op->role;
    if (tfs_plan_step(plan, stage)->dropped && role == TFS_ROLE_SHUFFLE)
        layout.shuffles =
            mix_settings(mix_number(layout.shuffles, (uint64_t)stage->count), plan, stage);
    if (role == TFS_ROLE_ZIP) {
        layout.proven = arriving(plan, layouts, stage, 0).proven;
        layout.assumed = arriving(plan, layouts, stage, 0).assumed;
    } else if (stage->feeds > 0 && !tfs_stage_keeps_places(stage)) {
        bool by_settings = moves_by_settings(plan, stage);
        bool by_files = role == TFS_ROLE_EXPAND && (stage->traits & TFS_READS_FILES);
        layout.proven = by_settings ? mix_settings(layout.proven, plan, stage)
                                    : mix_number(layout.proven, layout.content);
        layout.assumed =
            by_settings || by_files ? mix_settings(layout.assumed, plan, stage) : layout.proven;
    }
    *layout_of(plan, layouts, stage) = layout;
}

static bool is_doubtful_zip(const struct tfs_plan *plan, const struct tfs_stage *stage)
{
    const struct tfs_step *step = tfs_plan_step(plan, stage);
    return stage->op->role == TFS_ROLE_ZIP && step->split && step->stride == 0;
}

static void review_zip(struct tfs_plan *plan, struct layout *layouts, const struct tfs_stage *zip)
{
    struct layout first = arriving(plan, layouts, zip, 0);
    bool proven = true, assumed = true;
    for (size_t i = 1; i < zip->feeds; i++) {
        struct layout other = arriving(plan, layouts, zip, i);
        proven &= other.proven == first.proven;
        assumed &= other.assumed == first.assumed;
    }
    if (!proven)
        tfs_plan_note(plan, assumed ? TFS_HAZARD_ASSUMED_ALIGNED : TFS_HAZARD_MISALIGNED,
                      TFS_OUTCOME_REMAINS, zip);
}

void tfs_plan_review_zips(struct tfs_plan *plan)
{
    /* Digests read every constant, so they stop at the last zip that needs them. */
    size_t end = plan->pipeline->length;
    while (end > 0 && !is_doubtful_zip(plan, plan->pipeline->order[end - 1]))
        end--;
    struct layout *layouts = end > 0 ? TFS_PER_STAGE(plan, struct layout) : NULL;
    for (size_t i = 0; layouts && i < end; i++) {
        const struct tfs_stage *stage = plan->pipeline->order[i];
        follow(plan, layouts, stage);
        if (is_doubtful_zip(plan, stage))
            review_zip(plan, layouts, stage);
    }
}
