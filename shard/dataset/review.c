/* Judges the cuts, whoever chose them. They are exact if all workers see one stream upstream of
 * each, and if every stage downstream yields from the parts what it would from the whole. */
#include "shard/dataset/planner.h"

static void note_harm(struct tfs_plan *plan, enum tfs_hazard hazard, const struct tfs_stage *stage)
{
    tfs_plan_note(plan, hazard, TFS_OUTCOME_REMAINS, stage);
}

static void mark_whole(struct tfs_plan *plan)
{
    for (const struct tfs_cut *cut = plan->cuts; cut; cut = cut->next) {
        if (cut->dealt != cut->stage)
            tfs_plan_step(plan, cut->dealt)->whole = true;
    }
    for (size_t i = plan->pipeline->length; i-- > 0;) {
        const struct tfs_stage *stage = plan->pipeline->order[i];
        /* A dataset that fills a table must fill it alike on all workers, wherever it is used. */
        bool agreed = tfs_plan_step(plan, stage)->whole || stage->op->role == TFS_ROLE_VALUE;
        for (size_t j = 0; agreed && j < stage->node->data_count; j++)
            tfs_plan_step(plan, tfs_stage_input(stage, j))->whole = true;
    }
}

/* The options override an attribute "sloppy" whatever it says, so that cannot be pinned. */
static bool is_unpredictable(const struct tfs_plan *plan, const struct tfs_stage *stage)
{
    return (stage->traits & TFS_UNPREDICTABLE) ||
           (plan->pipeline->sloppy_options && (stage->op->flags & TFS_SLOPPY_ATTR));
}

static void review_whole(struct tfs_plan *plan, const struct tfs_stage *stage)
{
    static const struct {
        unsigned traits;
        enum tfs_hazard hazard;
    } causes[] = {
        {TFS_UNSEEDED, TFS_HAZARD_UNSEEDED},
        {TFS_SLOPPY | TFS_MAY_SLIP, TFS_HAZARD_SLOPPY},
        {TFS_CPU_DEPENDENT, TFS_HAZARD_CPU_DEPENDENT},
        {TFS_ANY_NOISE, TFS_HAZARD_RANDOM_CHOICE},
    };
    struct tfs_step *step = tfs_plan_step(plan, stage);
    unsigned varying = tfs_pipeline_varies(plan->pipeline, stage);
    if (varying & TFS_RACING_NOISE) {
        note_harm(plan, TFS_HAZARD_RACING_CHOICE, stage);
        varying &= ~TFS_ANY_NOISE;
    }

    for (size_t i = 0; i < TFS_COUNT(causes) && varying; i++) {
        if ((varying & causes[i].traits) && tfs_plan_repairs(plan, causes[i].hazard, stage))
            step->pins |= varying & causes[i].traits;
    }
    if (plan->options.mode != TFS_MODE_TENSORFLOW)
        step->pins |= stage->own & TFS_HELD_STATE;
}

/* Returns whether any input of the stage is split. */
static bool review_inputs(struct tfs_plan *plan, const struct tfs_stage *stage)
{
    size_t split = 0, split_selectors = 0, selectors = stage->op->role == TFS_ROLE_MIX;
    bool captures = false;
    for (size_t i = 0; i < stage->node->data_count; i++) {
        const struct tfs_stage *input = tfs_stage_input(stage, i);
        const struct tfs_cut *cut = tfs_plan_cut_before(plan, stage, i);
        bool was_split = tfs_plan_step(plan, input)->split;
        if (cut ? was_split || cut->times > 1 : was_split && tfs_plan_step(plan, stage)->cut)
            note_harm(plan, TFS_HAZARD_SHARDED_TWICE, input);
        if (i >= stage->feeds)
            captures |= was_split;
        else
            *(i < selectors ? &split_selectors : &split) += was_split || cut;
    }
    if (split_selectors > 0 || (split > 0 && split + selectors < stage->feeds))
        note_harm(plan, TFS_HAZARD_PARTLY_SHARDED, stage);
    if (captures && tfs_op_is_dataset(stage->op))
        note_harm(plan, TFS_HAZARD_OUTSIDE_STATE, stage);
    return split > 0 || split_selectors > 0 || captures;
}

/* Runs of this many elements of one input go to the workers in turn; 0 if it is split otherwise. */
static int64_t stride_before(const struct tfs_plan *plan, const struct tfs_stage *stage,
                             size_t position)
{
    const struct tfs_cut *cut = tfs_plan_cut_before(plan, stage, position);
    if (cut)
        return cut->shuffle ? 0 : cut->block;
    return tfs_plan_step(plan, tfs_stage_input(stage, position))->stride;
}

static int64_t stride_after(const struct tfs_plan *plan, const struct tfs_stage *stage)
{
    int64_t stride = stride_before(plan, stage, 0);
    for (size_t i = 1; i < stage->feeds; i++)
        stride = stride_before(plan, stage, i) == stride ? stride : 0;
    if (stride == 0)
        return 0;
    if (stage->op->role == TFS_ROLE_BATCH) {
        int64_t size = tfs_stage_number(stage, TFS_SIZE, 0);
        return size > 0 && stride % size == 0 ? stride / size : 0;
    }
    return tfs_stage_keeps_places(stage) || stage->op->role == TFS_ROLE_ZIP ? stride : 0;
}

static void review_split(struct tfs_plan *plan, const struct tfs_stage *stage)
{
    struct tfs_step *step = tfs_plan_step(plan, stage);
    step->stride = stride_after(plan, stage);
    for (size_t i = 0; i < stage->feeds; i++)
        step->regrouped |= tfs_plan_step(plan, tfs_stage_input(stage, i))->regrouped;
    if (tfs_stage_is_positional(stage))
        note_harm(plan, TFS_HAZARD_POSITIONAL, stage);
    else if (step->regrouped &&
             (tfs_stage_judges_batches(stage) || tfs_stage_stacks_batches(stage)))
        note_harm(plan, TFS_HAZARD_REGROUPED, stage);
    if (tfs_stage_drops_remainder(stage) && step->stride == 0 &&
        (step->regrouped || (stage->own & TFS_DROPS) || stage->op->role == TFS_ROLE_BUCKET))
        note_harm(plan, TFS_HAZARD_REMAINDER, stage);
    if (stage->groupings == 0)
        step->regrouped = false;
    else if (tfs_stage_forms_groups(stage) && step->stride == 0)
        step->regrouped = true;

    if (stage->op->role == TFS_ROLE_ASSERT_COUNT && !step->dropped)
        step->dropped = tfs_plan_repairs(plan, TFS_HAZARD_ASSERTION, stage);
    if (tfs_stage_cache_file(stage).len > 0)
        step->own_file = tfs_plan_repairs(plan, TFS_HAZARD_SHARED_CACHE, stage);
    if (plan->options.mode != TFS_MODE_TENSORFLOW && tfs_op_has(stage->op, TFS_MEMORY_CACHE))
        step->pins |= TFS_HELD_STATE;
}

/* A ShardDataset does not count what it skipped before an error, so workers fall out of step. */
static void review_errors(struct tfs_plan *plan, const struct tfs_stage *stage)
{
    struct tfs_step *step = tfs_plan_step(plan, stage);
    step->may_fail = stage->traits & (TFS_COMPUTES | TFS_READS_FILES);
    for (size_t i = 0; i < stage->feeds; i++) {
        const struct tfs_step *input = tfs_plan_step(plan, tfs_stage_input(stage, i));
        bool sharded = step->cut || tfs_plan_cut_before(plan, stage, i);
        step->may_fail |= input->may_fail;
        step->may_miscount |= input->may_miscount || (sharded && input->may_fail);
    }
    if (!(stage->op->flags & TFS_SWALLOWS_ERRORS))
        return;
    if (step->may_miscount)
        note_harm(plan, TFS_HAZARD_IGNORED_ERRORS, stage);
    step->may_fail = step->may_miscount = false;
}

static void review_flow(struct tfs_plan *plan, const struct tfs_stage *stage)
{
    struct tfs_step *step = tfs_plan_step(plan, stage);
    step->split = review_inputs(plan, stage) || step->cut;
    if (step->cut)
        step->stride = step->cut->block;
    else if (step->split && stage->feeds > 0)
        review_split(plan, stage);
    review_errors(plan, stage);
    if (step->whole && !step->dropped)
        review_whole(plan, stage);
    if (is_unpredictable(plan, stage))
        note_harm(plan,
                  stage->op->role == TFS_ROLE_UNLISTED ? TFS_HAZARD_UNLISTED_OP
                                                       : TFS_HAZARD_OUTSIDE_STATE,
                  stage);
}

static void review_hints(struct tfs_plan *plan, const struct tfs_stage *stage)
{
    if (!(stage->traits & TFS_HINTED) || tfs_plan_step(plan, stage)->cut)
        return;
    note_harm(plan, stage->own & TFS_HINTED ? TFS_HAZARD_STRAY_HINT : TFS_HAZARD_NESTED_HINT,
              stage);
}

static void review_counts(struct tfs_plan *plan)
{
    for (const struct tfs_cut *cut = plan->cuts; cut; cut = cut->next) {
        if (cut->count < 0 || tfs_cut_turns(cut) >= plan->options.workers)
            continue;
        if (plan->applied == TFS_POLICY_DATA && plan->options.mode != TFS_MODE_TENSORFLOW)
            tfs_plan_note(plan, TFS_HAZARD_EMPTY_SHARDS, TFS_OUTCOME_NOTED, cut->dealt);
        else if (cut->count > 0 || plan->applied != TFS_POLICY_DATA)
            note_harm(plan, TFS_HAZARD_TOO_FEW, cut->dealt);
    }
}

/* Pins what is one worker's own, too, so that it can resume by counting. */
static void make_repeatable(struct tfs_plan *plan)
{
    plan->repeatable = true;
    for (size_t i = 0; i < plan->pipeline->length; i++) {
        const struct tfs_stage *stage = plan->pipeline->order[i];
        unsigned varying = tfs_pipeline_varies(plan->pipeline, stage);
        tfs_plan_step(plan, stage)->pins |= varying | (stage->own & TFS_HELD_STATE);
        if (plan->repeatable && ((varying & TFS_RACING_NOISE) || is_unpredictable(plan, stage))) {
            tfs_plan_note(plan, TFS_HAZARD_NOT_REPEATABLE, TFS_OUTCOME_NOTED, stage);
            plan->repeatable = false;
        }
    }
}

void tfs_plan_review(struct tfs_plan *plan)
{
    const struct tfs_pipeline *pipeline = plan->pipeline;
    for (size_t i = 0; i < pipeline->length; i++)
        review_hints(plan, pipeline->order[i]);
    if (plan->options.workers > 1 && plan->cuts) {
        review_counts(plan);
        mark_whole(plan);
        for (size_t i = 0; i < pipeline->length; i++)
            review_flow(plan, pipeline->order[i]);
        tfs_plan_review_zips(plan);
    } else if (plan->options.workers > 1) {
        note_harm(plan,
                  plan->applied == TFS_POLICY_HINT ? TFS_HAZARD_NO_HINT : TFS_HAZARD_UNSHARDED,
                  tfs_stage_input(pipeline->result, 0));
    }
    if (plan->options.repeatable)
        make_repeatable(plan);
}
