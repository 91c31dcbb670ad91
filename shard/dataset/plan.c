#include "shard/dataset/planner.h"

static struct tfs_arena *arena_of(const struct tfs_plan *plan)
{
    return plan->pipeline->graph->arena;
}

void *tfs_plan_scratch(struct tfs_plan *plan, size_t size)
{
    void *array = tfs_arena_zeroed(arena_of(plan), plan->pipeline->graph->node_count, size);
    plan->failed |= !array;
    return array;
}

void tfs_plan_note(struct tfs_plan *plan, enum tfs_hazard hazard, enum tfs_outcome outcome,
                   const struct tfs_stage *stage)
{
    struct tfs_finding *findings =
        tfs_arena_grow(arena_of(plan), plan->findings, plan->finding_count, &plan->finding_capacity,
                       sizeof *findings);
    if (!findings) {
        plan->failed = true;
        return;
    }
    plan->findings = findings;
    findings[plan->finding_count++] = (struct tfs_finding){hazard, outcome, stage};
}

bool tfs_plan_repairs(struct tfs_plan *plan, enum tfs_hazard hazard, const struct tfs_stage *stage)
{
    bool repairs = plan->options.mode != TFS_MODE_TENSORFLOW;
    tfs_plan_note(plan, hazard, repairs ? TFS_OUTCOME_REPAIRED : TFS_OUTCOME_REMAINS, stage);
    return repairs;
}

struct tfs_cut *tfs_plan_cut(struct tfs_plan *plan, enum tfs_cut_kind kind,
                             const struct tfs_stage *stage, size_t position)
{
    struct tfs_step *step = tfs_plan_step(plan, stage);
    if (kind == TFS_CUT_SHARD && !step->inputs)
        step->inputs = TFS_NEW(arena_of(plan), struct tfs_cut *, stage->feeds);
    struct tfs_cut *cut = TFS_NEW(arena_of(plan), struct tfs_cut, 1);
    if (!cut || (kind == TFS_CUT_SHARD && !step->inputs)) {
        plan->failed = true;
        return NULL;
    }
    struct tfs_cut **place = kind == TFS_CUT_SHARD ? &step->inputs[position] : &step->cut;
    const struct tfs_stage *dealt = stage->feeds > 0 ? tfs_stage_input(stage, position) : stage;
    *cut = (struct tfs_cut){kind, stage, position, dealt, dealt->count, .block = 1, .times = 1};
    *place = *plan->last_cut = cut;
    plan->last_cut = &cut->next;
    return cut;
}

const struct tfs_finding *tfs_plan_find(const struct tfs_plan *plan, enum tfs_outcome outcome)
{
    for (size_t i = 0; i < plan->finding_count; i++) {
        if (plan->findings[i].outcome == outcome)
            return &plan->findings[i];
    }
    return NULL;
}

/* The first finding that modes safe and fast may not leave as it is, or NULL. */
static struct tfs_finding *find_obstacle(const struct tfs_plan *plan)
{
    for (size_t i = 0; i < plan->finding_count && plan->options.mode != TFS_MODE_TENSORFLOW; i++) {
        struct tfs_finding *finding = &plan->findings[i];
        if (finding->outcome == TFS_OUTCOME_REMAINS && tfs_hazard_is_grave(finding->hazard))
            return finding;
    }
    return NULL;
}

/* Forgets all cuts, and the findings after the first `kept`. Assertions that were dropped stay
 * so, as in TensorFlow. */
static void start_over(struct tfs_plan *plan, size_t kept)
{
    for (size_t i = 0; i < plan->pipeline->length; i++) {
        const struct tfs_stage *stage = plan->pipeline->order[i];
        struct tfs_step *step = tfs_plan_step(plan, stage);
        *step =
            (struct tfs_step){.dropped = step->dropped && stage->op->role == TFS_ROLE_ASSERT_COUNT};
    }
    plan->cuts = NULL;
    plan->last_cut = &plan->cuts;
    plan->finding_count = kept < plan->finding_count ? kept : plan->finding_count;
}

static void cut_result(struct tfs_plan *plan)
{
    const struct tfs_stage *stage = plan->pipeline->result, *input = tfs_stage_input(stage, 0);
    while ((input->op->flags & TFS_TRAILING) || tfs_plan_step(plan, input)->dropped) {
        stage = input;
        input = tfs_stage_input(stage, 0);
    }
    if (tfs_slice_is(input->node->op, "RebatchDatasetV2"))
        tfs_plan_step(plan, input)->rebatch_v1 = !tfs_plan_repairs(plan, TFS_HAZARD_REBATCH, input);
    tfs_plan_cut(plan, TFS_CUT_SHARD, stage, 0);
}

static void plan_by_data(struct tfs_plan *plan)
{
    size_t kept = plan->finding_count;
    plan->applied = TFS_POLICY_DATA;
    if (plan->options.mode == TFS_MODE_FAST)
        tfs_cut_upstream(plan);
    else
        cut_result(plan);
    tfs_plan_review(plan);

    /* What no seed can pin may still be left downstream of the cut. */
    const struct tfs_finding *obstacle = find_obstacle(plan);
    if (obstacle && obstacle->hazard == TFS_HAZARD_RACING_CHOICE) {
        const struct tfs_stage *stage = obstacle->stage;
        start_over(plan, kept);
        tfs_cut_upstream(plan);
        tfs_plan_review(plan);
        if (!tfs_plan_step(plan, stage)->whole)
            tfs_plan_note(plan, TFS_HAZARD_RACING_CHOICE, TFS_OUTCOME_REPAIRED, stage);
    }
}

/* Mode fast also finds files that TensorFlow's search does not, such as those of CSV readers. */
static bool finds_more_files(struct tfs_plan *plan)
{
    start_over(plan, 0);
    tfs_cut_upstream(plan);
    for (const struct tfs_cut *cut = plan->cuts; cut; cut = cut->next) {
        if (!cut->of_files)
            return false;
    }
    return true;
}

static void plan_by_file(struct tfs_plan *plan)
{
    plan->applied = TFS_POLICY_FILE;
    struct tfs_finding obstacle = {TFS_HAZARD_NO_FILES, .stage = tfs_cut_by_file(plan)};
    if (!obstacle.stage || (plan->options.mode == TFS_MODE_FAST && finds_more_files(plan))) {
        tfs_plan_review(plan);
        if (plan->options.policy == TFS_POLICY_FILE || !find_obstacle(plan))
            return;
        obstacle = *find_obstacle(plan);
    }
    if (plan->options.policy == TFS_POLICY_FILE) {
        start_over(plan, 0);
        tfs_plan_note(plan, obstacle.hazard, TFS_OUTCOME_REFUSED, obstacle.stage);
        return;
    }
    /* TensorFlow does not undo the cuts of a search that failed. */
    if (plan->options.mode != TFS_MODE_TENSORFLOW)
        start_over(plan, 0);
    tfs_plan_note(plan, obstacle.hazard, TFS_OUTCOME_FELL_BACK, obstacle.stage);
    plan_by_data(plan);
}

static void plan_by_hint(struct tfs_plan *plan)
{
    plan->applied = TFS_POLICY_HINT;
    for (size_t i = 0; i < plan->pipeline->length; i++) {
        if (plan->pipeline->order[i]->own & TFS_HINTED)
            tfs_plan_cut(plan, TFS_CUT_HINT, plan->pipeline->order[i], 0);
    }
    tfs_plan_review(plan);
}

static void choose_cuts(struct tfs_plan *plan)
{
    enum tfs_policy policy = plan->options.policy;
    if (policy == TFS_POLICY_HINT)
        plan_by_hint(plan);
    else if (policy == TFS_POLICY_OFF || policy == TFS_POLICY_DYNAMIC || plan->options.workers == 1)
        tfs_plan_review(plan);
    else if (policy == TFS_POLICY_DATA)
        plan_by_data(plan);
    else
        plan_by_file(plan);

    /* The policy off changes nothing, and so is never refused. */
    struct tfs_finding *obstacle = find_obstacle(plan);
    if (obstacle && policy != TFS_POLICY_OFF && policy != TFS_POLICY_DYNAMIC)
        obstacle->outcome = TFS_OUTCOME_REFUSED;
}

enum tfs_code tfs_plan_make(const struct tfs_pipeline *pipeline,
                            const struct tfs_shard_options *options, struct tfs_plan **out,
                            struct tfs_error *err)
{
    struct tfs_plan *plan = tfs_arena_alloc(pipeline->graph->arena, sizeof *plan);
    if (!plan)
        return tfs_out_of_memory(err);
    *plan = (struct tfs_plan){pipeline, *options, TFS_POLICY_OFF, .last_cut = &plan->cuts};
    plan->steps = TFS_PER_STAGE(plan, struct tfs_step);
    if (plan->steps)
        choose_cuts(plan);
    if (plan->failed)
        return tfs_out_of_memory(err);
    plan->exact =
        !tfs_plan_find(plan, TFS_OUTCOME_REMAINS) && !tfs_plan_find(plan, TFS_OUTCOME_REFUSED);
    *out = plan;
    return TFS_OK;
}
