#include "base/arena.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/huge_pages.h"

/* Blocks start small because each parked call holds an arena, and grow with use. */
enum {
    ALIGNMENT = 8,
    SMALLEST_BLOCK = 496,
    LARGEST_BLOCK = 64 * 1024
};

/* Under AddressSanitizer each allocation is a block, so that overruns are seen. */
#ifdef TFS_SANITIZED
#define SHARES_BLOCKS false
#else
#define SHARES_BLOCKS true
#endif

struct tfs_arena_block {
    struct tfs_arena_block *next;
    char bytes[];
};

static char *add_block(struct tfs_arena *arena, size_t size)
{
    struct tfs_arena_block *block = tfs_prefer_huge_pages(malloc(sizeof *block + size));
    if (!block)
        return NULL;
    block->next = arena->blocks;
    arena->blocks = block;
    return block->bytes;
}

void *tfs_arena_alloc(struct tfs_arena *arena, size_t size)
{
    if (size > SIZE_MAX / 2 || (arena->limit && arena->used + size > arena->limit))
        return NULL;
    size_t padded = size ? (size + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1) : ALIGNMENT;
    arena->used += padded;
    if (padded > arena->room) {
        size_t block_size = arena->used < LARGEST_BLOCK / 2 ? 2 * arena->used : LARGEST_BLOCK;
        if (block_size < SMALLEST_BLOCK)
            block_size = SMALLEST_BLOCK;
        if (!SHARES_BLOCKS || padded > LARGEST_BLOCK / 4)
            return add_block(arena, size);
        char *bytes = add_block(arena, block_size);
        if (!bytes)
            return NULL;
        arena->next = bytes;
        arena->room = block_size;
    }
    void *result = arena->next;
    arena->next += padded;
    arena->room -= padded;
    return result;
}

void *tfs_arena_zeroed(struct tfs_arena *arena, size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total))
        return NULL;
    void *result = tfs_arena_alloc(arena, total);
    return result ? memset(result, 0, total) : NULL;
}

char *tfs_arena_string(struct tfs_arena *arena, struct tfs_slice text)
{
    char *copy = tfs_arena_alloc(arena, text.len + 1);
    if (!copy)
        return NULL;
    if (text.len > 0)
        memcpy(copy, text.ptr, text.len);
    copy[text.len] = '\0';
    return copy;
}

char *tfs_arena_printf(struct tfs_arena *arena, const char *format, ...)
{
    char short_text[256];
    va_list args;
    va_start(args, format);
    int len = vsnprintf(short_text, sizeof short_text, format, args);
    va_end(args);
    if (len < 0)
        return NULL;
    if ((size_t)len < sizeof short_text)
        return tfs_arena_string(arena, (struct tfs_slice){short_text, (size_t)len});

    char *text = tfs_arena_alloc(arena, (size_t)len + 1);
    if (text) {
        va_start(args, format);
        vsnprintf(text, (size_t)len + 1, format, args);
        va_end(args);
    }
    return text;
}

void *tfs_arena_grow(struct tfs_arena *arena, void *items, size_t count, size_t *capacity,
                     size_t size)
{
    if (count < *capacity)
        return items;
    size_t larger = count ? 2 * count : 8;
    void *copy = tfs_arena_alloc(arena, larger * size);
    if (!copy)
        return NULL;
    if (count > 0)
        memcpy(copy, items, count * size);
    *capacity = larger;
    return copy;
}

void tfs_arena_free(struct tfs_arena *arena)
{
    for (struct tfs_arena_block *block = arena->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    *arena = (struct tfs_arena){.limit = arena->limit};
}
