#include "base/buffer.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    SMALLEST_CAPACITY = 64
};

static char *resized(const struct tfs_buffer *buffer, size_t capacity)
{
    if (!buffer->arena)
        return realloc(buffer->data, capacity);
    char *data = tfs_arena_alloc(buffer->arena, capacity);
    if (data && buffer->data)
        memcpy(data, buffer->data, buffer->len);
    return data;
}

char *tfs_buffer_reserve(struct tfs_buffer *buffer, size_t extra)
{
    if (buffer->failed)
        return NULL;
    if (!buffer->data || extra > buffer->capacity - buffer->len) {
        size_t capacity = buffer->capacity ? 2 * buffer->capacity : SMALLEST_CAPACITY;
        if (extra > capacity - buffer->len)
            capacity = buffer->len + extra;
        char *data = extra < SIZE_MAX / 2 ? resized(buffer, capacity) : NULL;
        if (!data) {
            buffer->failed = true;
            return NULL;
        }
        buffer->data = data;
        buffer->capacity = capacity;
    }
    return buffer->data + buffer->len;
}

void tfs_buffer_printf(struct tfs_buffer *buffer, const char *format, ...)
{
    size_t len = 0;
    for (char *end; (end = tfs_buffer_reserve(buffer, len + 1));) {
        size_t room = buffer->capacity - buffer->len;
        va_list args;
        va_start(args, format);
        int printed = vsnprintf(end, room, format, args);
        va_end(args);
        buffer->failed = printed < 0;
        len = printed < 0 ? 0 : (size_t)printed;
        if (len < room) {
            buffer->len += len;
            return;
        }
    }
}

void tfs_buffer_free(struct tfs_buffer *buffer)
{
    if (!buffer->arena)
        free(buffer->data);
    *buffer = (struct tfs_buffer){.arena = buffer->arena};
}
