/* Gathers the changes to one node, of the graph or of a function, and writes it once. */
#pragma once

#include "shard/dataset/stage.h"
#include "shard/graph/editor.h"

enum {
    TFS_MOST_CHANGED_ATTRS = 6
};

/* Start with tfs_change_init. Out of memory, these spoil the editor. */
struct tfs_change {
    struct tfs_editor *editor;
    const struct tfs_graph *graph; /* The editor's, or the body of one of its functions. */
    const struct tfs_stage *stage;
    struct tfs_draft draft;
    struct tfs_slice *inputs;
    struct tfs_draft_attr attrs[TFS_MOST_CHANGED_ATTRS];
};

void tfs_change_init(struct tfs_change *change, struct tfs_editor *editor,
                     const struct tfs_graph *graph, const struct tfs_stage *stage);

/* A zeroed `value` removes the attribute. */
void tfs_change_attr(struct tfs_change *change, const char *name, struct tfs_slice value);

struct tfs_slice tfs_change_first_input(const struct tfs_change *change);
void tfs_change_input(struct tfs_change *change, size_t position, struct tfs_slice input);
void tfs_change_parameter(struct tfs_change *change, enum tfs_parameter parameter,
                          struct tfs_slice input);

/* Gives a parameter a new constant, since the old one may have other readers. */
void tfs_change_number(struct tfs_change *change, enum tfs_parameter parameter, const char *name,
                       int64_t number);

/* Makes it another op, with these data inputs. Control inputs stay. */
void tfs_change_op(struct tfs_change *change, const char *op, const struct tfs_slice *inputs,
                   size_t count);

/* Each adds a node beside the changed one, named `name` or nearly so, and returns the input that
 * reads it. `output` is what the op calls its output. */
struct tfs_slice tfs_change_add(struct tfs_change *change, const char *name, const char *output,
                                struct tfs_draft draft);
struct tfs_slice tfs_change_add_const(struct tfs_change *change, const char *name,
                                      enum tfs_dtype dtype, struct tfs_slice value);
struct tfs_slice tfs_change_add_int(struct tfs_change *change, const char *name, int64_t number);

/* The node with the changes so far. It points into `change`. */
struct tfs_draft tfs_change_draft(const struct tfs_change *change);

/* Replaces the node, if anything has changed. */
void tfs_change_commit(struct tfs_change *change);
