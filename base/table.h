/* A hash table from byte strings to pointers, with open addressing.
 *
 * Keys are borrowed, and must stay unchanged while in the table. Values are never NULL. A zeroed
 * table lives on the heap and needs tfs_table_free; one with `arena` set lives there. The order of
 * iteration differs between processes, so nothing that is sent or stored may depend on it. */
#pragma once

#include <stdint.h>

#include "base/arena.h"

struct tfs_table {
    struct tfs_table_slot *slots;
    size_t capacity;
    size_t count;
    struct tfs_arena *arena;
};

/* The bytes of an integer or a struct without padding, as a key. */
#define TFS_KEY_OF(object) ((struct tfs_slice){(const char *)&(object), sizeof(object)})

/* Keeps senders from choosing keys that collide. Call once, before any table is filled. */
void tfs_table_seed(uint64_t seed);

void *tfs_table_get(const struct tfs_table *table, struct tfs_slice key);

/* Adds or replaces. False, with nothing changed, when out of memory. */
bool tfs_table_put(struct tfs_table *table, struct tfs_slice key, void *value);

/* Adds unless the key is there. Returns the value now under the key; NULL when out of memory. */
void *tfs_table_add(struct tfs_table *table, struct tfs_slice key, void *value);

/* Makes room for `count` entries in all, so that adding up to that many cannot fail. */
bool tfs_table_reserve(struct tfs_table *table, size_t count);

/* Returns the value that was removed, or NULL. */
void *tfs_table_remove(struct tfs_table *table, struct tfs_slice key);

/* Each value in turn, then NULL. Start `cursor` at 0, and do not change the table meanwhile. */
void *tfs_table_next(const struct tfs_table *table, size_t *cursor);

/* Empties the table, which may be used again. Keys and values are the caller's to free. */
void tfs_table_free(struct tfs_table *table);

/* The same for a table that owns its values, each one block from malloc. */
void tfs_table_free_with_values(struct tfs_table *table);
