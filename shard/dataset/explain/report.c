#include "shard/dataset/explain/report.h"

static const char *caption_of(const struct tfs_stage *stage, struct tfs_arena *arena)
{
    const char *label = stage->op->label;
    if (!*label)
        return tfs_arena_printf(arena, "%s", TFS_QUOTE(stage->node->op));
    if (stage->own & TFS_HINTED)
        return "shard(SHARD_HINT)";
    if (stage->feeds > 0 && (stage->traits & TFS_READS_FILES))
        return tfs_arena_printf(arena, "%s(read files)", label);
    int64_t size = tfs_stage_number(stage, TFS_SIZE, tfs_stage_number(stage, TFS_EPOCHS, -1));
    return size < 0 ? label : tfs_arena_printf(arena, "%s(%lld)", label, (long long)size);
}

static bool list_rows(struct tfs_plan_report *report, struct tfs_arena *arena)
{
    const struct tfs_pipeline *pipeline = report->plan->pipeline;
    report->rows = TFS_NEW(arena, struct tfs_row, pipeline->length);
    report->row_of = TFS_NEW(arena, size_t, pipeline->graph->node_count);
    if (!report->rows || !report->row_of)
        return false;
    for (size_t i = 0; i < pipeline->length; i++) {
        const struct tfs_stage *stage = pipeline->order[i];
        if (!tfs_op_is_dataset(stage->op))
            continue;
        report->row_of[tfs_stage_id(pipeline, stage)] = report->row_count;
        struct tfs_row *row = &report->rows[report->row_count++];
        *row = (struct tfs_row){stage, caption_of(stage, arena)};
        if (!row->caption)
            return false;
        row->same_order =
            !tfs_pipeline_varies(pipeline, stage) && !(stage->traits & TFS_UNPREDICTABLE);
        for (size_t j = 0; j < stage->feeds; j++)
            row->same_order &=
                report->rows[tfs_report_row_of(report, tfs_stage_input(stage, j))].same_order;
    }
    for (const struct tfs_cut *cut = report->plan->cuts; cut; cut = cut->next)
        report->rows[tfs_report_row_of(report, cut->kind == TFS_CUT_HINT ? cut->stage : cut->dealt)]
            .cut = cut;
    return true;
}

enum tfs_code tfs_report_make(struct tfs_slice graph, const struct tfs_shard_options *options,
                              struct tfs_arena *arena, struct tfs_plan_report *out,
                              struct tfs_error *err)
{
    struct tfs_shard_options as_tensorflow = *options;
    as_tensorflow.mode = TFS_MODE_TENSORFLOW;
    struct tfs_plan *plan, *tensorflow;
    TFS_TRY(tfs_shard_plan(graph, options, arena, &plan, err));
    TFS_TRY(tfs_plan_make(plan->pipeline, &as_tensorflow, &tensorflow, err));
    *out = (struct tfs_plan_report){plan, tensorflow, tfs_report_costs(plan, arena),
                                    tfs_report_costs(tensorflow, arena)};
    bool made = out->costs && out->tensorflow_costs && list_rows(out, arena) &&
                tfs_report_share_out(out, arena);
    return made ? TFS_OK : tfs_out_of_memory(err);
}

void tfs_report_count(struct tfs_buffer *out, int64_t count, const char *unit)
{
    if (count >= 0)
        tfs_buffer_printf(out, "%lld %s%s", (long long)count, unit, count == 1 ? "" : "s");
    else
        tfs_buffer_printf(out, "%s %ss", count == TFS_ENDLESS ? "endless" : "uncounted", unit);
}

void tfs_report_cut(struct tfs_buffer *out, const struct tfs_plan_report *report,
                    const struct tfs_cut *cut)
{
    static const char *const ways[] = {
        [TFS_CUT_SHARD] = "",
        [TFS_CUT_HINT] = ", at the hint",
        [TFS_CUT_SLICE] = ", by slicing the constants",
        [TFS_CUT_BOUNDS] = ", by changing the bounds",
    };
    tfs_buffer_printf(out, "shard ");
    tfs_report_count(out, cut->count, cut->of_files ? "file" : "element");
    tfs_buffer_printf(out, " over ");
    tfs_report_count(out, report->plan->options.workers, "worker");
    if (cut->block > 1)
        tfs_buffer_printf(out, ", %lld at a time", (long long)cut->block);
    tfs_buffer_printf(out, "%s", ways[cut->kind]);
    if (cut->shuffle)
        tfs_buffer_printf(out, ", then %s",
                          report->rows[tfs_report_row_of(report, cut->shuffle)].caption);
}
