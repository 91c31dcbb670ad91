#include "base/table.h"

#include <stdlib.h>
#include <xxhash.h>

struct tfs_table_slot {
    const char *key;
    uint32_t key_len;
    uint32_t hash;
    void *value; /* NULL in a free slot. */
};

static uint64_t process_seed;

void tfs_table_seed(uint64_t seed)
{
    process_seed = seed;
}

static uint32_t hash_of(struct tfs_slice key)
{
    return (uint32_t)XXH3_64bits_withSeed(key.ptr, key.len, process_seed);
}

/* The slot that holds `key`, or the free one where it belongs. */
static struct tfs_table_slot *probe(const struct tfs_table *table, struct tfs_slice key,
                                    uint32_t hash)
{
    size_t mask = table->capacity - 1;
    for (size_t at = hash & mask;; at = (at + 1) & mask) {
        struct tfs_table_slot *slot = &table->slots[at];
        if (!slot->value || (slot->hash == hash &&
                             tfs_slice_equal((struct tfs_slice){slot->key, slot->key_len}, key)))
            return slot;
    }
}

static bool fits(size_t count, size_t capacity)
{
    return count <= capacity / 4 * 3;
}

bool tfs_table_reserve(struct tfs_table *table, size_t count)
{
    if (fits(count, table->capacity))
        return true;
    if (count > UINT32_MAX / 2)
        return false;
    size_t capacity = 8;
    while (!fits(count, capacity))
        capacity *= 2;
    struct tfs_table_slot *slots = table->arena
                                       ? TFS_NEW(table->arena, struct tfs_table_slot, capacity)
                                       : calloc(capacity, sizeof *slots);
    if (!slots)
        return false;
    for (size_t i = 0; i < table->capacity; i++) {
        if (!table->slots[i].value)
            continue;
        size_t at = table->slots[i].hash & (capacity - 1);
        while (slots[at].value)
            at = (at + 1) & (capacity - 1);
        slots[at] = table->slots[i];
    }
    if (!table->arena)
        free(table->slots);
    table->slots = slots;
    table->capacity = capacity;
    return true;
}

void *tfs_table_get(const struct tfs_table *table, struct tfs_slice key)
{
    return table->count ? probe(table, key, hash_of(key))->value : NULL;
}

static void *store(struct tfs_table *table, struct tfs_slice key, void *value, bool replace)
{
    uint32_t hash = hash_of(key);
    struct tfs_table_slot *slot = table->capacity ? probe(table, key, hash) : NULL;
    if (slot && slot->value && !replace)
        return slot->value;
    if (!slot || (!slot->value && !fits(table->count + 1, table->capacity))) {
        if (!tfs_table_reserve(table, table->count + 1))
            return NULL;
        slot = probe(table, key, hash);
    }
    table->count += !slot->value;
    *slot = (struct tfs_table_slot){key.ptr, (uint32_t)key.len, hash, value};
    return value;
}

bool tfs_table_put(struct tfs_table *table, struct tfs_slice key, void *value)
{
    return store(table, key, value, true) != NULL;
}

void *tfs_table_add(struct tfs_table *table, struct tfs_slice key, void *value)
{
    return store(table, key, value, false);
}

void *tfs_table_remove(struct tfs_table *table, struct tfs_slice key)
{
    struct tfs_table_slot *slot = table->count ? probe(table, key, hash_of(key)) : NULL;
    if (!slot || !slot->value)
        return NULL;
    void *value = slot->value;

    /* Pull later entries back over the gap, so that no probe stops short of them. */
    size_t mask = table->capacity - 1, gap = (size_t)(slot - table->slots);
    for (size_t at = (gap + 1) & mask; table->slots[at].value; at = (at + 1) & mask) {
        if (((at - table->slots[at].hash) & mask) >= ((at - gap) & mask)) {
            table->slots[gap] = table->slots[at];
            gap = at;
        }
    }
    table->slots[gap].value = NULL;
    table->count--;
    return value;
}

void *tfs_table_next(const struct tfs_table *table, size_t *cursor)
{
    while (*cursor < table->capacity) {
        void *value = table->slots[(*cursor)++].value;
        if (value)
            return value;
    }
    return NULL;
}

void tfs_table_free(struct tfs_table *table)
{
    if (!table->arena)
        free(table->slots);
    *table = (struct tfs_table){.arena = table->arena};
}

void tfs_table_free_with_values(struct tfs_table *table)
{
    for (size_t i = 0; i < table->capacity; i++)
        free(table->slots[i].value);
    tfs_table_free(table);
}
