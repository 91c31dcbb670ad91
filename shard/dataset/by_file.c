/* TensorFlow's search for file names, and its moving of shuffles behind the cut. */
#include "shard/dataset/planner.h"

/* With two workers or more, that many shards in a row leave nothing of any dataset. */
enum {
    MOST_SHARDS_IN_A_ROW = 64
};

struct visit {
    const struct tfs_stage *consumer; /* The way back, once the search has been here. */
    size_t next_input;
    size_t paths;                     /* From the result to here. */
    const struct tfs_stage *furthest; /* The shuffle, here or upstream, to put back after a cut. */
    bool upstream;                    /* Of a cut. */
    bool order_matters;               /* To some stage between here and the cut. */
    bool groups_matter;               /* A function downstream can tell what shares a batch. */
    bool feeds_endless_cut;
};

static struct visit *visit_of(const struct tfs_plan *plan, struct visit *visits,
                              const struct tfs_stage *stage)
{
    return &visits[tfs_stage_id(plan->pipeline, stage)];
}

/* Depth first and inputs in order, since where it fails decides which cuts were made by then. */
static const struct tfs_stage *search(struct tfs_plan *plan, struct visit *visits)
{
    for (const struct tfs_stage *stage = plan->pipeline->result; stage;) {
        struct visit *visit = visit_of(plan, visits, stage);
        if (visit->next_input == stage->feeds) {
            stage = visit->consumer;
            continue;
        }
        const struct tfs_stage *input = tfs_stage_input(stage, visit->next_input++);
        if (visit_of(plan, visits, input)->consumer)
            continue;
        visit_of(plan, visits, input)->consumer = stage;
        if (!(input->op->flags & TFS_WALKABLE))
            return input;
        tfs_plan_step(plan, input)->dropped = input->op->role == TFS_ROLE_ASSERT_COUNT;
        if (!(input->traits & TFS_FINDS_READER)) {
            stage = input;
            continue;
        }
        struct tfs_cut *cut = tfs_plan_cut(plan, TFS_CUT_SHARD, input, 0);
        if (cut)
            cut->of_files = true;
    }
    return NULL;
}

/* TensorFlow shards a reader once for each way that leads to it. */
static void count_paths(struct tfs_plan *plan, struct visit *visits)
{
    visit_of(plan, visits, plan->pipeline->result)->paths = 1;
    for (size_t i = plan->pipeline->length; i-- > 0;) {
        const struct tfs_stage *stage = plan->pipeline->order[i];
        size_t paths = visit_of(plan, visits, stage)->paths;
        paths = paths < MOST_SHARDS_IN_A_ROW ? paths : MOST_SHARDS_IN_A_ROW;
        struct tfs_cut *cut = tfs_plan_cut_before(plan, stage, 0);
        if (cut)
            cut->times = paths;
        for (size_t j = 0; j < stage->feeds && !cut; j++)
            visit_of(plan, visits, tfs_stage_input(stage, j))->paths += paths;
    }
}

/* Whether another order of one input would change which elements a stage yields. */
static bool minds_order(const struct tfs_stage *stage, size_t position)
{
    enum tfs_role role = stage->op->role;
    return position >= stage->feeds || role == TFS_ROLE_ZIP || role == TFS_ROLE_UNLISTED ||
           (role == TFS_ROLE_MIX && position == 0) || (stage->own & TFS_HINTED) ||
           tfs_stage_is_positional(stage) || tfs_stage_judges_batches(stage) ||
           tfs_stage_drops_remainder(stage);
}

static bool minds_groups(const struct tfs_stage *stage)
{
    return stage->feeds > 0 && tfs_stage_input(stage, 0)->groupings > 0 && stage->body &&
           !stage->body->only_reads;
}

static void mark_upstream(const struct tfs_plan *plan, struct visit *visits,
                          const struct tfs_stage *stage)
{
    const struct visit *visit = visit_of(plan, visits, stage);
    const struct tfs_cut *cut = tfs_plan_cut_before(plan, stage, 0);
    if (cut) {
        visit_of(plan, visits, cut->dealt)->upstream = true;
        visit_of(plan, visits, cut->dealt)->groups_matter |= minds_groups(stage);
        visit_of(plan, visits, cut->dealt)->feeds_endless_cut |= cut->count == TFS_ENDLESS;
    }
    for (size_t i = 0; visit->upstream && i < stage->node->data_count; i++) {
        struct visit *input = visit_of(plan, visits, tfs_stage_input(stage, i));
        input->upstream = true;
        input->order_matters |= visit->order_matters || minds_order(stage, i) ||
                                (visit->groups_matter && tfs_stage_forms_groups(stage));
        input->groups_matter |= visit->groups_matter || minds_groups(stage);
        input->feeds_endless_cut |= visit->feeds_endless_cut;
    }
}

static bool moves(struct tfs_plan *plan, const struct visit *visit, const struct tfs_stage *stage)
{
    if (!(stage->op->flags & TFS_MOVABLE))
        return false;
    /* A buffer as large as the dataset would never fill behind a repeat. */
    bool harmful = visit->order_matters ||
                   (visit->feeds_endless_cut && tfs_stage_number(stage, TFS_SIZE, 1) < 0);
    return !harmful || !tfs_plan_repairs(plan, TFS_HAZARD_MOVED_SHUFFLE, stage);
}

static void move_shuffles(struct tfs_plan *plan, struct visit *visits)
{
    for (size_t i = plan->pipeline->length; i-- > 0;)
        mark_upstream(plan, visits, plan->pipeline->order[i]);
    for (size_t i = 0; i < plan->pipeline->length; i++) {
        const struct tfs_stage *stage = plan->pipeline->order[i];
        struct visit *visit = visit_of(plan, visits, stage);
        if (!visit->upstream)
            continue;
        if (moves(plan, visit, stage)) {
            tfs_plan_step(plan, stage)->dropped = true;
            visit->furthest = stage;
        }
        for (size_t j = 0; j < stage->node->data_count; j++) {
            const struct visit *input = visit_of(plan, visits, tfs_stage_input(stage, j));
            visit->furthest = input->furthest ? input->furthest : visit->furthest;
        }
    }
    for (struct tfs_cut *cut = plan->cuts; cut; cut = cut->next)
        cut->shuffle = visit_of(plan, visits, cut->dealt)->furthest;
}

const struct tfs_stage *tfs_cut_by_file(struct tfs_plan *plan)
{
    struct visit *visits = TFS_PER_STAGE(plan, struct visit);
    if (!visits)
        return NULL;
    const struct tfs_stage *dead_end = search(plan, visits);
    if (!dead_end && plan->options.mode == TFS_MODE_TENSORFLOW)
        count_paths(plan, visits);
    move_shuffles(plan, visits);
    return dead_end;
}
