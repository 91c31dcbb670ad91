/* A byte string kept as a list of borrowed slices, so that an edit copies nothing it keeps.
 *
 * Start from `{.arena = a}`; the list lives in that arena. As with a buffer, check `failed` once,
 * at the end. */
#pragma once

#include "base/buffer.h"

struct tfs_rope {
    struct tfs_arena *arena;
    struct tfs_slice *pieces;
    size_t count;
    size_t capacity;
    size_t len; /* Of all pieces together. */
    bool failed;
};

/* Appends bytes that must outlive the rope. A piece that continues the last one merges with it. */
void tfs_rope_borrow(struct tfs_rope *rope, struct tfs_slice bytes);

/* Appends a copy, kept in the rope's arena. */
void tfs_rope_copy(struct tfs_rope *rope, struct tfs_slice bytes);

/* Borrows the content of a buffer or of another rope, and inherits its failure. */
void tfs_rope_borrow_buffer(struct tfs_rope *rope, const struct tfs_buffer *buffer);
void tfs_rope_borrow_rope(struct tfs_rope *rope, const struct tfs_rope *other);

/* The whole as one slice: the only piece, or a copy in `arena`. False when out of memory. */
bool tfs_rope_flatten(const struct tfs_rope *rope, struct tfs_arena *arena, struct tfs_slice *out);

/* A reading position. Zeroed, it is at the start. */
struct tfs_rope_cursor {
    size_t piece;
    size_t offset;
};

/* Copies up to `room` bytes and returns how many. */
size_t tfs_rope_read(const struct tfs_rope *rope, struct tfs_rope_cursor *cursor, char *out,
                     size_t room);
