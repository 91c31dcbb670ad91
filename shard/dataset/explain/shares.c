/* What each worker gets. A cut gives at most three different amounts, each to a run of workers,
 * so the work does not grow with their number. */
#include "shard/dataset/explain/report.h"

enum {
    MOST_SHARES = 32
};

static int64_t dealt_to(const struct tfs_plan *plan, const struct tfs_cut *cut, int64_t worker,
                        int64_t count)
{
    struct tfs_deal deal = {plan->options.workers, worker, cut->block};
    for (size_t i = 0; i < cut->times && count >= 0; i++)
        count = tfs_deal_size(deal, count);
    return count;
}

/* `counts` has room for each stage. */
static int64_t count_steps(const struct tfs_plan *plan, int64_t worker, int64_t *counts)
{
    const struct tfs_pipeline *pipeline = plan->pipeline;
    for (size_t i = 0; i < pipeline->length; i++) {
        const struct tfs_stage *stage = pipeline->order[i];
        int64_t count = TFS_UNCOUNTED;
        for (size_t j = 0; j < stage->feeds; j++) {
            const struct tfs_cut *cut = tfs_plan_cut_before(plan, stage, j);
            int64_t input = counts[tfs_stage_id(pipeline, tfs_stage_input(stage, j))];
            input = cut ? dealt_to(plan, cut, worker, input) : input;
            count = j == 0 ? input : tfs_stage_join_counts(stage, count, input);
        }
        const struct tfs_cut *own = tfs_plan_step(plan, stage)->cut;
        count = tfs_stage_count(stage, count);
        counts[tfs_stage_id(pipeline, stage)] = own ? dealt_to(plan, own, worker, count) : count;
    }
    return counts[tfs_stage_id(pipeline, pipeline->result)];
}

static int64_t count_dealt(const struct tfs_plan *plan, int64_t worker)
{
    int64_t total = 0;
    for (const struct tfs_cut *cut = plan->cuts; cut; cut = cut->next) {
        if (cut->count < 0)
            return cut->count;
        if (__builtin_add_overflow(total, dealt_to(plan, cut, worker, cut->count), &total))
            return TFS_UNCOUNTED;
    }
    return total;
}

/* The last worker that every cut treats as it does `worker`. */
static int64_t end_of_run(const struct tfs_plan *plan, int64_t worker)
{
    int64_t last = plan->options.workers - 1;
    for (const struct tfs_cut *cut = plan->cuts; cut; cut = cut->next) {
        int64_t gets_the_rest = cut->count / cut->block % plan->options.workers;
        if (cut->count > 0 && worker <= gets_the_rest) {
            int64_t end = worker < gets_the_rest ? gets_the_rest - 1 : worker;
            last = end < last ? end : last;
        }
    }
    return last;
}

static void add_share(struct tfs_plan_report *report, struct tfs_share share)
{
    if (share.steps == 0)
        report->empty_shards += share.last_worker - share.first_worker + 1;
    struct tfs_share *last = report->share_count ? &report->shares[report->share_count - 1] : NULL;
    report->uneven |= last && last->steps != share.steps && last->steps != TFS_UNCOUNTED &&
                      share.steps != TFS_UNCOUNTED;
    if (last && last->dealt == share.dealt && last->steps == share.steps)
        last->last_worker = share.last_worker;
    else
        report->shares[report->share_count++] = share;
}

bool tfs_report_share_out(struct tfs_plan_report *report, struct tfs_arena *arena)
{
    const struct tfs_plan *plan = report->plan;
    int64_t *counts = TFS_NEW(arena, int64_t, plan->pipeline->graph->node_count);
    report->shares = TFS_NEW(arena, struct tfs_share, MOST_SHARES);
    if (!counts || !report->shares)
        return false;
    for (const struct tfs_cut *cut = plan->cuts; cut; cut = cut->next) {
        int64_t turns = tfs_cut_turns(cut);
        if (turns > 0 && (report->max_workers == 0 || turns < report->max_workers))
            report->max_workers = turns;
    }
    int64_t worker = 0;
    for (size_t runs = 0; plan->cuts && worker < plan->options.workers && runs < MOST_SHARES;
         runs++) {
        int64_t last = end_of_run(plan, worker);
        add_share(report, (struct tfs_share){worker, last, count_dealt(plan, worker),
                                             count_steps(plan, worker, counts)});
        worker = last + 1;
    }
    if (worker < plan->options.workers)
        report->share_count = 0;
    return true;
}
