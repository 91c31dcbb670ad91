#include "base/rope.h"

void tfs_rope_borrow(struct tfs_rope *rope, struct tfs_slice bytes)
{
    if (bytes.len == 0 || rope->failed)
        return;
    struct tfs_slice *last = rope->count ? &rope->pieces[rope->count - 1] : NULL;
    if (last && last->ptr + last->len == bytes.ptr) {
        last->len += bytes.len;
    } else {
        struct tfs_slice *pieces =
            tfs_arena_grow(rope->arena, rope->pieces, rope->count, &rope->capacity, sizeof *pieces);
        if (!pieces) {
            rope->failed = true;
            return;
        }
        rope->pieces = pieces;
        pieces[rope->count++] = bytes;
    }
    rope->len += bytes.len;
}

void tfs_rope_copy(struct tfs_rope *rope, struct tfs_slice bytes)
{
    const char *copy = tfs_arena_string(rope->arena, bytes);
    rope->failed |= !copy;
    tfs_rope_borrow(rope, (struct tfs_slice){copy, bytes.len});
}

void tfs_rope_borrow_buffer(struct tfs_rope *rope, const struct tfs_buffer *buffer)
{
    rope->failed |= buffer->failed;
    tfs_rope_borrow(rope, tfs_buffer_slice(buffer));
}

void tfs_rope_borrow_rope(struct tfs_rope *rope, const struct tfs_rope *other)
{
    rope->failed |= other->failed;
    for (size_t i = 0; i < other->count; i++)
        tfs_rope_borrow(rope, other->pieces[i]);
}

bool tfs_rope_flatten(const struct tfs_rope *rope, struct tfs_arena *arena, struct tfs_slice *out)
{
    if (rope->failed)
        return false;
    if (rope->count <= 1) {
        *out = rope->count ? rope->pieces[0] : TFS_LITERAL("");
        return true;
    }
    char *copy = tfs_arena_alloc(arena, rope->len);
    if (!copy)
        return false;
    struct tfs_rope_cursor cursor = {0};
    *out = (struct tfs_slice){copy, tfs_rope_read(rope, &cursor, copy, rope->len)};
    return true;
}

/* The next contiguous bytes, at most `most` of them; empty at the end. */
static struct tfs_slice next_run(const struct tfs_rope *rope, struct tfs_rope_cursor *cursor,
                                 size_t most)
{
    if (cursor->piece == rope->count)
        return TFS_LITERAL("");
    struct tfs_slice rest = tfs_slice_tail(rope->pieces[cursor->piece], cursor->offset);
    if (rest.len > most) {
        cursor->offset += most;
        return tfs_slice_head(rest, most);
    }
    *cursor = (struct tfs_rope_cursor){.piece = cursor->piece + 1};
    return rest;
}

size_t tfs_rope_read(const struct tfs_rope *rope, struct tfs_rope_cursor *cursor, char *out,
                     size_t room)
{
    size_t done = 0;
    for (struct tfs_slice run; (run = next_run(rope, cursor, room - done)).len > 0;) {
        memcpy(out + done, run.ptr, run.len);
        done += run.len;
    }
    return done;
}
