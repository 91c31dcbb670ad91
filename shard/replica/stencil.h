/* Writes many nodes that are alike. What they share is picked out once, where a draft
 * (shard/graph/draft.h) would go through its base again for each; that is most of a rewrite's time.
 *
 * Everything lives in the arena of `out`. Running out of memory sets `out->failed`. */
#pragma once

#include "base/rope.h"
#include "shard/graph/node.h"

/* A name in two parts, so that those of copies need not be put together first. */
struct tfs_copy_name {
    struct tfs_slice stem;
    struct tfs_slice suffix;
};

struct tfs_stencil {
    struct tfs_rope *out;
    char *spare; /* Where the next bytes of `out` go. */
    size_t room;
    size_t written;           /* Without what is borrowed. Each chunk doubles it. */
    struct tfs_slice shared;  /* The fields that every copy has. */
    struct tfs_rope runs;     /* Where they are in the node. */
    struct tfs_buffer fields; /* The inputs and attributes of the node being written. */
};

void tfs_stencil_init(struct tfs_stencil *stencil, struct tfs_rope *out);

/* The copies that follow have all of `node` but its name, op, inputs, device and the attributes
 * in `dropped`, a list that ends with NULL. */
void tfs_stencil_cut(struct tfs_stencil *stencil, const struct tfs_node *node,
                     const char *const *dropped);

/* Each adds a field to the node being written. A port of 0 adds nothing to the name. */
void tfs_stencil_input(struct tfs_stencil *stencil, struct tfs_copy_name source, int32_t port);
void tfs_stencil_attr(struct tfs_stencil *stencil, const char *name, struct tfs_slice value);
void tfs_stencil_int_attr(struct tfs_stencil *stencil, const char *name, uint64_t value);

/* Ends a copy, which takes all the fields added so far. */
void tfs_stencil_write_copy(struct tfs_stencil *stencil, struct tfs_copy_name name,
                            struct tfs_slice op, struct tfs_slice device);

/* Ends a node that shares nothing. It takes the fields added since `fields.len` was `mark`, so it
 * may be written in the middle of another. */
void tfs_stencil_write_new(struct tfs_stencil *stencil, size_t mark, struct tfs_copy_name name,
                           struct tfs_slice op, struct tfs_slice device);
