#include "shard/dataset/change.h"

void tfs_change_init(struct tfs_change *change, struct tfs_editor *editor,
                     const struct tfs_graph *graph, const struct tfs_stage *stage)
{
    change->editor = editor;
    change->graph = graph;
    change->stage = stage;
    change->draft = (struct tfs_draft){.base = stage->node};
    change->inputs = NULL;
}

void tfs_change_attr(struct tfs_change *change, const char *name, struct tfs_slice value)
{
    change->attrs[change->draft.attr_count++] = (struct tfs_draft_attr){tfs_slice_of(name), value};
}

/* Starts a list of `count` data inputs, followed by the node's control inputs. */
static bool list_inputs(struct tfs_change *change, size_t count)
{
    const struct tfs_node *node = change->stage->node;
    size_t total = count + node->input_count - node->data_count;
    change->inputs = TFS_NEW(change->graph->arena, struct tfs_slice, total);
    change->draft.input_count = change->inputs ? total : 0;
    if (!change->inputs) {
        tfs_editor_spoil(change->editor);
        return false;
    }
    for (size_t i = node->data_count; i < node->input_count; i++)
        change->inputs[count++] = node->inputs[i].text;
    return true;
}

struct tfs_slice tfs_change_first_input(const struct tfs_change *change)
{
    return change->inputs ? change->inputs[0] : change->stage->node->inputs[0].text;
}

void tfs_change_input(struct tfs_change *change, size_t position, struct tfs_slice input)
{
    const struct tfs_node *node = change->stage->node;
    if (!change->inputs) {
        if (!list_inputs(change, node->data_count))
            return;
        for (size_t i = 0; i < node->data_count; i++)
            change->inputs[i] = node->inputs[i].text;
    }
    change->inputs[position] = input;
}

void tfs_change_parameter(struct tfs_change *change, enum tfs_parameter parameter,
                          struct tfs_slice input)
{
    int position = tfs_op_position(change->stage->op, change->stage->node, parameter);
    if (position >= 0)
        tfs_change_input(change, (size_t)position, input);
}

void tfs_change_number(struct tfs_change *change, enum tfs_parameter parameter, const char *name,
                       int64_t number)
{
    tfs_change_parameter(change, parameter, tfs_change_add_int(change, name, number));
}

void tfs_change_op(struct tfs_change *change, const char *op, const struct tfs_slice *inputs,
                   size_t count)
{
    change->draft.op = tfs_slice_of(op);
    if (list_inputs(change, count))
        memcpy(change->inputs, inputs, count * sizeof *inputs);
}

struct tfs_slice tfs_change_add(struct tfs_change *change, const char *name, const char *output,
                                struct tfs_draft draft)
{
    const struct tfs_function *function = change->graph->function;
    draft.name = tfs_editor_name_in(change->editor, change->graph, tfs_slice_of(name));
    if (!function) {
        tfs_editor_add(change->editor, &draft);
        return draft.name;
    }
    tfs_editor_add_in(change->editor, function, &draft);
    const char *input = tfs_arena_printf(change->graph->arena, "%.*s:%s:0", (int)draft.name.len,
                                         draft.name.ptr, output);
    if (!input)
        tfs_editor_spoil(change->editor);
    return tfs_slice_of(input);
}

struct tfs_slice tfs_change_add_const(struct tfs_change *change, const char *name,
                                      enum tfs_dtype dtype, struct tfs_slice value)
{
    const struct tfs_draft_attr attrs[] = {
        {TFS_LITERAL("dtype"), tfs_attr_of_number(change->graph->arena, TFS_ATTR_TYPE, dtype)},
        {TFS_LITERAL("value"), value},
    };
    return tfs_change_add(change, name, "output",
                          (struct tfs_draft){.op = TFS_LITERAL("Const"), TFS_ATTRS(attrs)});
}

struct tfs_slice tfs_change_add_int(struct tfs_change *change, const char *name, int64_t number)
{
    return tfs_change_add_const(change, name, TFS_DT_INT64,
                                tfs_value_of_int(change->graph->arena, TFS_DT_INT64, number));
}

struct tfs_draft tfs_change_draft(const struct tfs_change *change)
{
    struct tfs_draft draft = change->draft;
    draft.inputs = change->inputs;
    draft.attrs = change->attrs;
    return draft;
}

void tfs_change_commit(struct tfs_change *change)
{
    if (!change->inputs && change->draft.attr_count == 0)
        return;
    struct tfs_draft draft = tfs_change_draft(change);
    if (change->graph->function)
        tfs_editor_replace_in(change->editor, change->graph->function, &draft);
    else
        tfs_editor_replace(change->editor, &draft);
}
