#include "shard/graph/editor.h"

#include "proto/writer.h"

struct tfs_function_edit {
    struct tfs_node_writer body;
    const char *resume; /* Where the old bytes go on; NULL while the function is untouched. */
};

enum tfs_code tfs_editor_init(struct tfs_editor *editor, const struct tfs_graph *graph,
                              struct tfs_error *err)
{
    *editor = (struct tfs_editor){
        .graph = graph,
        .removed = TFS_NEW(graph->arena, bool, graph->node_count),
        .added = {.rope = {.arena = graph->arena}},
        .names = {.arena = graph->arena},
    };
    return editor->removed ? TFS_OK : tfs_out_of_memory(err);
}

struct tfs_slice tfs_editor_name(struct tfs_editor *editor, struct tfs_slice wanted)
{
    return tfs_editor_name_in(editor, editor->graph, wanted);
}

struct tfs_slice tfs_editor_name_in(struct tfs_editor *editor, const struct tfs_graph *scope,
                                    struct tfs_slice wanted)
{
    struct tfs_arena *arena = editor->graph->arena;
    size_t *suffix = NULL; /* Kept with `wanted`, so that asking again does not start over. */
    for (struct tfs_slice name = wanted; name.len > 0;) {
        size_t *fresh = TFS_NEW(arena, size_t, 1);
        size_t *held = fresh ? tfs_table_add(&editor->names, name, fresh) : NULL;
        if (!held)
            break;
        if (held == fresh && !tfs_graph_find(scope, name))
            return name;
        suffix = suffix ? suffix : held;
        struct tfs_buffer next = {.arena = arena};
        tfs_buffer_append(&next, wanted);
        tfs_buffer_printf(&next, "_%zu", ++*suffix);
        name = next.failed ? TFS_LITERAL("") : tfs_buffer_slice(&next);
    }
    tfs_editor_spoil(editor);
    return wanted;
}

void tfs_editor_add(struct tfs_editor *editor, const struct tfs_draft *draft)
{
    tfs_draft_write(&editor->added, TFS_GRAPH_NODE, draft);
}

void tfs_editor_remove(struct tfs_editor *editor, const struct tfs_node *node)
{
    editor->removed[tfs_node_id(editor->graph, node)] = true;
}

void tfs_editor_replace(struct tfs_editor *editor, const struct tfs_draft *draft)
{
    tfs_editor_remove(editor, draft->base);
    tfs_editor_add(editor, draft);
}

static struct tfs_slice between(const char *from, const char *to)
{
    return (struct tfs_slice){from, (size_t)(to - from)};
}

static const char *end_of(struct tfs_slice slice)
{
    return slice.ptr + slice.len;
}

/* NULL when out of memory. */
static struct tfs_function_edit *edit_of(struct tfs_editor *editor,
                                         const struct tfs_function *function)
{
    const struct tfs_graph *graph = editor->graph;
    if (!editor->bodies)
        editor->bodies = TFS_NEW(graph->arena, struct tfs_function_edit, graph->library->count);
    if (!editor->bodies) {
        tfs_editor_spoil(editor);
        return NULL;
    }
    struct tfs_function_edit *edit = &editor->bodies[function - graph->library->functions];
    if (!edit->resume)
        *edit = (struct tfs_function_edit){{.rope = {.arena = graph->arena}}, function->bytes.ptr};
    return edit;
}

void tfs_editor_add_in(struct tfs_editor *editor, const struct tfs_function *function,
                       const struct tfs_draft *draft)
{
    struct tfs_function_edit *edit = edit_of(editor, function);
    if (edit)
        tfs_draft_write(&edit->body, TFS_FUNCTION_NODE, draft);
}

void tfs_editor_replace_in(struct tfs_editor *editor, const struct tfs_function *function,
                           const struct tfs_draft *draft)
{
    struct tfs_function_edit *edit = edit_of(editor, function);
    if (!edit)
        return;
    tfs_rope_borrow(&edit->body.rope, between(edit->resume, draft->base->raw.ptr));
    tfs_draft_write(&edit->body, TFS_FUNCTION_NODE, draft);
    edit->resume = end_of(draft->base->raw);
}

/* Writes one library field. `next` counts the functions of those before it. */
static void write_library(const struct tfs_editor *editor, struct tfs_slice in, size_t *next,
                          struct tfs_rope *out)
{
    struct tfs_rope library = {.arena = editor->graph->arena};
    for (struct tfs_field field; tfs_wire_take(&in, &field);) {
        bool is_function = tfs_field_is(&field, TFS_LIBRARY_FUNCTION, TFS_WIRE_LEN);
        struct tfs_function_edit *edit = is_function ? &editor->bodies[(*next)++] : NULL;
        if (edit && edit->resume) {
            tfs_rope_borrow(&edit->body.rope, between(edit->resume, end_of(field.payload)));
            tfs_write_rope(&library, TFS_LIBRARY_FUNCTION, &edit->body.rope);
        } else {
            tfs_rope_borrow(&library, field.raw);
        }
    }
    tfs_write_rope(out, TFS_GRAPH_LIBRARY, &library);
}

/* Writes a run of the graph's own fields that holds no removed node. */
static void write_run(const struct tfs_editor *editor, struct tfs_slice run, size_t *next_function,
                      struct tfs_rope *out)
{
    for (struct tfs_field field; editor->bodies && tfs_wire_take(&run, &field);) {
        if (tfs_field_is(&field, TFS_GRAPH_LIBRARY, TFS_WIRE_LEN))
            write_library(editor, field.payload, next_function, out);
        else
            tfs_rope_borrow(out, field.raw);
    }
    tfs_rope_borrow(out, run);
}

enum tfs_code tfs_editor_finish(struct tfs_editor *editor, struct tfs_rope *out,
                                struct tfs_error *err)
{
    const struct tfs_graph *graph = editor->graph;
    const char *resume = graph->bytes.ptr;
    size_t start = out->len, next_function = 0;
    for (size_t i = 0; i < graph->node_count; i++) {
        struct tfs_slice raw = graph->nodes[i].raw;
        if (!editor->removed[i] && i + 1 < graph->node_count)
            continue;
        const char *stop = editor->removed[i] ? raw.ptr : end_of(raw);
        write_run(editor, between(resume, stop), &next_function, out);
        resume = end_of(raw);
    }
    tfs_rope_borrow_rope(out, &editor->added.rope);
    write_run(editor, between(resume, end_of(graph->bytes)), &next_function, out);
    if (out->failed)
        return tfs_out_of_memory(err);
    if (out->len - start > graph->limits.bytes)
        return tfs_fail(err, TFS_RESOURCE_EXHAUSTED,
                        "the result has %zu bytes, over the limit of %llu (limits.graph_bytes)",
                        out->len - start, (unsigned long long)graph->limits.bytes);
    return TFS_OK;
}
