/* Bytes that grow at the end.
 *
 * A zeroed buffer lives on the heap and needs tfs_buffer_free; one with `arena` set lives there.
 * After a failed allocation further appends do nothing, so check `failed` once, at the end. */
#pragma once

#include "base/arena.h"

struct tfs_buffer {
    char *data;
    size_t len;
    size_t capacity;
    struct tfs_arena *arena;
    bool failed;
};

/* Makes room for `extra` more bytes and returns where they go, or NULL. `len` does not change. */
char *tfs_buffer_reserve(struct tfs_buffer *buffer, size_t extra);

static inline void tfs_buffer_append(struct tfs_buffer *buffer, struct tfs_slice bytes)
{
    if (bytes.len == 0)
        return;
    bool fits = bytes.len <= buffer->capacity - buffer->len && buffer->data && !buffer->failed;
    char *end = fits ? buffer->data + buffer->len : tfs_buffer_reserve(buffer, bytes.len);
    if (end) {
        memcpy(end, bytes.ptr, bytes.len);
        buffer->len += bytes.len;
    }
}

/* Also leaves a NUL just past `len`. */
TFS_PRINTF(2, 3) void tfs_buffer_printf(struct tfs_buffer *buffer, const char *format, ...);

/* Empties the buffer, which may be used again. */
void tfs_buffer_free(struct tfs_buffer *buffer);

/* Goes stale at the next append. */
static inline struct tfs_slice tfs_buffer_slice(const struct tfs_buffer *buffer)
{
    return (struct tfs_slice){buffer->data ? buffer->data : "", buffer->len};
}
