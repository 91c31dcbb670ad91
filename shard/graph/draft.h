/* A node that is yet to be written: a new one, or another with some parts changed. */
#pragma once

#include "base/rope.h"
#include "shard/graph/attr.h"

struct tfs_draft_attr {
    struct tfs_slice name;
    struct tfs_slice value;      /* Zeroed, it removes the attribute. */
    const struct tfs_rope *tail; /* More of the value, which is borrowed and not copied; or NULL. */
};

/* Whatever is left zeroed comes from `base`, fields unknown to us included. */
struct tfs_draft {
    const struct tfs_node *base; /* NULL for a new node. */
    struct tfs_slice name;
    struct tfs_slice op;
    struct tfs_slice device;
    const struct tfs_slice *inputs; /* If not NULL, these replace all of the inputs. */
    size_t input_count;
    const struct tfs_draft_attr *attrs; /* Each is added, or replaces the one of its name. */
    size_t attr_count;
};

#define TFS_INPUTS(array) .inputs = (array), .input_count = TFS_COUNT(array)
#define TFS_ATTRS(array) .attrs = (array), .attr_count = TFS_COUNT(array)

/* Gathers written nodes in a rope of few pieces: short runs are copied side by side, and long
 * ones, such as tensors, are borrowed. Start from `{.rope = {.arena = a}}`. */
struct tfs_node_writer {
    struct tfs_rope rope;
    struct tfs_buffer chunk; /* Where the next short runs go. */
};

/* Appends `draft` as field `number`, which is below 16. Only `base` and the tails need to outlive
 * the call. Running out of memory, now or in making a part of the draft, sets `rope.failed`. */
void tfs_draft_write(struct tfs_node_writer *writer, uint32_t number,
                     const struct tfs_draft *draft);
