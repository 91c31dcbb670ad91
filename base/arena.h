/* Memory that is freed all at once. A zeroed arena is empty and ready; it is not thread-safe. */
#pragma once

#include "base/error.h"

struct tfs_arena {
    struct tfs_arena_block *blocks;
    char *next;
    size_t room;
    size_t used;  /* Bytes handed out so far. */
    size_t limit; /* Requests that would take `used` past this fail. 0 means no limit. */
};

/* Each returns NULL when memory or the limit runs out. Results are aligned to 8 bytes. */
void *tfs_arena_alloc(struct tfs_arena *arena, size_t size);
void *tfs_arena_zeroed(struct tfs_arena *arena, size_t count, size_t size);
char *tfs_arena_string(struct tfs_arena *arena, struct tfs_slice text); /* Adds a NUL. */
TFS_PRINTF(2, 3) char *tfs_arena_printf(struct tfs_arena *arena, const char *format, ...);

#define TFS_NEW(arena, type, count) ((type *)tfs_arena_zeroed(arena, count, sizeof(type)))

/* For arrays that grow: returns `items`, or a larger copy of its first `count` elements, with room
 * for one more, and updates `capacity`. On NULL the array is as it was. */
void *tfs_arena_grow(struct tfs_arena *arena, void *items, size_t count, size_t *capacity,
                     size_t size);

/* Frees everything. The arena keeps its limit and may be used again. */
void tfs_arena_free(struct tfs_arena *arena);
