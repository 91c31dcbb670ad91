/* The report for people. */
#include "shard/dataset/explain/report.h"

enum {
    LINE_WIDTH = 96,
    CAPTION_WIDTH = 34,
};

/* Appends `text` as lines that start with `lead`, or with as many spaces. */
static void wrap(struct tfs_buffer *out, const char *lead, struct tfs_slice text)
{
    size_t indent = strlen(lead), column = indent;
    tfs_buffer_printf(out, "%s", lead);
    while (text.len > 0) {
        struct tfs_slice word = tfs_slice_cut(&text, ' ');
        if (column > indent && column + 1 + word.len > LINE_WIDTH) {
            tfs_buffer_printf(out, "\n%*s", (int)indent, "");
            column = indent;
        } else if (column > indent) {
            tfs_buffer_printf(out, " ");
            column++;
        }
        tfs_buffer_append(out, word);
        column += word.len;
    }
    tfs_buffer_printf(out, "\n");
}

static void print_verdict(const struct tfs_plan_report *report, struct tfs_buffer *out)
{
    const struct tfs_plan *plan = report->plan;
    const struct tfs_finding *fallback = tfs_plan_find(plan, TFS_OUTCOME_FELL_BACK);
    bool refused = tfs_plan_find(plan, TFS_OUTCOME_REFUSED);
    tfs_buffer_printf(out, "%s\n\nPolicy %s in mode %s, for ",
                      plan->exact ? "Exact: each record goes to exactly one worker."
                      : refused   ? "Refused: no worker would get a graph."
                                  : "Not exact: records may be lost or repeated.",
                      tfs_policy_name(plan->options.policy), tfs_mode_name(plan->options.mode));
    tfs_report_count(out, plan->options.workers, "worker");
    if (!refused && plan->applied != plan->options.policy)
        tfs_buffer_printf(out, ": applied as %s", tfs_policy_name(plan->applied));
    if (fallback) {
        size_t row = tfs_report_row_of(report, fallback->stage);
        tfs_buffer_printf(out, ", because of step %zu, %s", row + 1, report->rows[row].caption);
    }
    tfs_buffer_printf(out, ".\n");
}

/* Inputs are named unless there is just one, on the line above. */
static void print_inputs(const struct tfs_plan_report *report, size_t row, struct tfs_buffer *out)
{
    const struct tfs_stage *stage = report->rows[row].stage;
    for (size_t i = 0; i < stage->feeds; i++) {
        size_t input = tfs_report_row_of(report, tfs_stage_input(stage, i));
        if (stage->feeds > 1 || input + 1 != row)
            tfs_buffer_printf(out, "%s%zu", i == 0 ? " of " : ", ", input + 1);
    }
}

static void print_row(const struct tfs_plan_report *report, size_t index, struct tfs_buffer *out)
{
    const struct tfs_row *row = &report->rows[index];
    const struct tfs_step *step = tfs_plan_step(report->plan, row->stage);
    if (index > 0 && row->stage->feeds != 1)
        tfs_buffer_printf(out, "\n");
    size_t start = out->len;
    tfs_buffer_printf(out, "%4zu  %s", index + 1, row->caption);
    print_inputs(report, index, out);
    const char *remark = step->dropped
                             ? (row->stage->op->role == TFS_ROLE_SHUFFLE ? "moved" : "dropped")
                         : step->pins & ~TFS_HELD_STATE ? "pinned"
                                                        : NULL;
    bool counted = row->stage->count != TFS_UNCOUNTED;
    size_t width = out->len - start;
    if (counted || remark)
        tfs_buffer_printf(out, "%*s", width < CAPTION_WIDTH ? (int)(CAPTION_WIDTH - width) : 1, "");
    if (counted)
        tfs_report_count(out, row->stage->count, "element");
    if (remark)
        tfs_buffer_printf(out, "%s%s", counted ? ", " : "", remark);
    if (row->cut) {
        tfs_buffer_printf(out, "\n      ==> ");
        tfs_report_cut(out, report, row->cut);
    }
    tfs_buffer_printf(out, "\n");
}

static void print_share(const struct tfs_plan_report *report, const struct tfs_share *share,
                        struct tfs_buffer *out)
{
    if (share->first_worker == share->last_worker)
        tfs_buffer_printf(out, "  worker %lld: ", (long long)share->first_worker);
    else
        tfs_buffer_printf(out, "  workers %lld to %lld, each: ", (long long)share->first_worker,
                          (long long)share->last_worker);
    tfs_report_count(out, share->dealt, report->plan->cuts->of_files ? "file" : "element");
    if (share->steps != TFS_UNCOUNTED) {
        tfs_buffer_printf(out, ", ");
        tfs_report_count(out, share->steps, "step");
    }
    tfs_buffer_printf(out, "\n");
}

static void print_shares(const struct tfs_plan_report *report, struct tfs_buffer *out)
{
    if (report->share_count > 0)
        tfs_buffer_printf(out, "\nShares\n");
    for (size_t i = 0; i < report->share_count; i++)
        print_share(report, &report->shares[i], out);
    if (report->empty_shards > 0)
        tfs_buffer_printf(out, "  Empty shards: %lld.\n", (long long)report->empty_shards);
    if (report->uneven)
        tfs_buffer_printf(
            out,
            "  Step counts are uneven: trainers in lockstep would wait for ever at the end.\n");
    if (report->max_workers > 0)
        tfs_buffer_printf(out, "  The largest worker count that leaves no shard empty is %lld.\n",
                          (long long)report->max_workers);
}

static void print_finding(const struct tfs_finding *finding, const char *cost,
                          struct tfs_buffer *out)
{
    struct tfs_buffer text = {0};
    tfs_finding_describe(finding, &text);
    tfs_buffer_printf(&text, ".");
    wrap(out, "  - ", tfs_buffer_slice(&text));
    if (*cost)
        wrap(out, "    Cost: ", tfs_slice_of(cost));
    if (finding->outcome != TFS_OUTCOME_FELL_BACK || tfs_finding_warns(finding))
        wrap(out, "    Fix: ", tfs_slice_of(tfs_hazard_fix(finding->hazard)));
    out->failed |= text.failed;
    tfs_buffer_free(&text);
}

static void print_tensorflow(const struct tfs_plan_report *report, struct tfs_buffer *out)
{
    const struct tfs_plan *plan = report->tensorflow;
    tfs_buffer_printf(out, "\nTensorFlow's own rewrite\n");
    if (plan->exact)
        tfs_buffer_printf(out, "  is exact too.\n");
    else if (tfs_plan_find(plan, TFS_OUTCOME_REFUSED))
        tfs_buffer_printf(out, "  finds no files to shard, and fails.\n");
    for (size_t i = 0; i < plan->finding_count; i++) {
        if (tfs_report_faults(&plan->findings[i]))
            print_finding(&plan->findings[i], report->tensorflow_costs[i], out);
    }
}

void tfs_report_text(const struct tfs_plan_report *report, struct tfs_buffer *out)
{
    const struct tfs_plan *plan = report->plan;
    print_verdict(report, out);
    tfs_buffer_printf(out, "\nPipeline\n");
    for (size_t i = 0; i < report->row_count; i++)
        print_row(report, i, out);
    print_shares(report, out);
    if (plan->finding_count > 0)
        tfs_buffer_printf(out, "\nFindings\n");
    for (size_t i = 0; i < plan->finding_count; i++)
        print_finding(&plan->findings[i], report->costs[i], out);
    if (plan->options.mode != TFS_MODE_TENSORFLOW)
        print_tensorflow(report, out);
}
