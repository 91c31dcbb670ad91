#include "resolver/device/definitions.h"

#include <stdlib.h>

const char *tfs_virtual_kind_name(enum tfs_virtual_kind kind)
{
    return kind == TFS_PARALLEL ? "parallel" : "composite";
}

enum tfs_code tfs_virtual_kind_parse(struct tfs_slice text, enum tfs_virtual_kind *out,
                                     struct tfs_error *err)
{
    *out = tfs_slice_is_anycase(text, "parallel") ? TFS_PARALLEL : TFS_COMPOSITE;
    if (tfs_slice_is_anycase(text, tfs_virtual_kind_name(*out)))
        return TFS_OK;
    return tfs_fail(err, TFS_INVALID_ARGUMENT,
                    "kind must be composite (for replicate) or parallel (for parallelize), not %s",
                    TFS_QUOTE(text));
}

static size_t size_of(const struct tfs_definition *definition)
{
    size_t size = sizeof *definition + definition->name.len + 1;
    for (size_t i = 0; i < definition->member_count; i++)
        size += sizeof *definition->members + definition->members[i].len + 1;
    return size;
}

static struct tfs_slice put_string(char **at, struct tfs_slice text)
{
    struct tfs_slice copy = {memcpy(*at, text.ptr, text.len), text.len};
    (*at)[text.len] = '\0';
    *at += text.len + 1;
    return copy;
}

/* Lays the definition, its list and its strings out in `memory`, which may be NULL. */
static struct tfs_definition *copy_to(void *memory, const struct tfs_definition *definition)
{
    struct tfs_definition *copy = memory;
    if (!copy)
        return NULL;
    *copy = *definition;
    copy->members = (struct tfs_slice *)(copy + 1);
    char *at = (char *)(copy->members + copy->member_count);
    copy->name = put_string(&at, definition->name);
    for (size_t i = 0; i < definition->member_count; i++)
        copy->members[i] = put_string(&at, definition->members[i]);
    return copy;
}

struct tfs_definition *tfs_definition_copy(const struct tfs_definition *definition,
                                           struct tfs_arena *arena)
{
    return copy_to(tfs_arena_alloc(arena, size_of(definition)), definition);
}

static bool is_full_name(struct tfs_slice text)
{
    struct tfs_device_name name;
    return tfs_device_name_parse(text, &name) && tfs_device_name_is_complete(&name);
}

static enum tfs_code resolve_member(const struct tfs_definitions *set,
                                    const struct tfs_registry *registry,
                                    const struct tfs_definition *definition,
                                    struct tfs_slice *member, struct tfs_error *err)
{
    const struct tfs_definition *inner = tfs_definitions_find(set, *member);
    const struct tfs_device *device = tfs_registry_find(registry, *member);
    if (tfs_slice_equal(*member, definition->name))
        return tfs_fail(err, TFS_INVALID_ARGUMENT, "it cannot be its own member");
    if (inner && (inner->kind != TFS_PARALLEL || definition->kind != TFS_PARALLEL))
        return tfs_fail(err, TFS_INVALID_ARGUMENT,
                        "member %s is virtual, and only parallel devices can be nested",
                        TFS_QUOTE(*member));
    if (device)
        *member = device->aliases[TFS_ALIAS_FULL];
    else if (!inner && !is_full_name(*member))
        return tfs_fail(err, TFS_INVALID_ARGUMENT,
                        "no registered device answers to member %s; register it, or give its "
                        "full name",
                        TFS_QUOTE(*member));
    return TFS_OK;
}

static bool are_same(const struct tfs_definition *a, const struct tfs_definition *b)
{
    bool same = a->kind == b->kind && a->member_count == b->member_count;
    for (size_t i = 0; same && i < a->member_count; i++)
        same = tfs_slice_equal(a->members[i], b->members[i]);
    return same;
}

/* Any definition that has a member called `name`, or NULL. */
static const struct tfs_definition *find_outer(const struct tfs_definitions *set,
                                               struct tfs_slice name)
{
    size_t cursor = 0;
    for (const struct tfs_definition *outer; (outer = tfs_table_next(&set->by_name, &cursor));) {
        for (size_t i = 0; i < outer->member_count; i++) {
            if (tfs_slice_equal(outer->members[i], name))
                return outer;
        }
    }
    return NULL;
}

static enum tfs_code resolve(const struct tfs_definitions *set, const struct tfs_registry *registry,
                             struct tfs_definition *definition, struct tfs_error *err)
{
    struct tfs_slice name = definition->name;
    if (name.len == 0 || memchr(name.ptr, '=', name.len) || memchr(name.ptr, ',', name.len))
        return tfs_fail(err, TFS_INVALID_ARGUMENT,
                        "give a name without '=' or ',', such as /device:COMPOSITE:0");
    if (tfs_registry_find(registry, name))
        return tfs_fail(err, TFS_INVALID_ARGUMENT, "a real device has that name; pick another");
    if (definition->member_count == 0)
        return tfs_fail(err, TFS_INVALID_ARGUMENT, "give it members, or a group_key");
    for (size_t i = 0; i < definition->member_count; i++)
        TFS_TRY(resolve_member(set, registry, definition, &definition->members[i], err));
    const struct tfs_definition *old = tfs_definitions_find(set, name);
    if (old && !are_same(old, definition))
        return tfs_fail(err, TFS_INVALID_ARGUMENT,
                        "it is defined already, and differently; remove it first");
    /* This keeps definitions free of cycles, so that each can be removed in its turn. */
    const struct tfs_definition *outer = !old && is_full_name(name) ? find_outer(set, name) : NULL;
    if (outer)
        return tfs_fail(err, TFS_INVALID_ARGUMENT,
                        "%s lists it as a real device; pick another name", TFS_QUOTE(outer->name));
    return TFS_OK;
}

enum tfs_code tfs_definitions_resolve(const struct tfs_definitions *set,
                                      const struct tfs_registry *registry,
                                      struct tfs_definition *definition, struct tfs_error *err)
{
    if (resolve(set, registry, definition, err) != TFS_OK)
        return tfs_error_prefix(err, "virtual device %s", TFS_QUOTE(definition->name));
    return TFS_OK;
}

enum tfs_code tfs_definitions_add(struct tfs_definitions *set,
                                  const struct tfs_definition *definition, struct tfs_error *err)
{
    struct tfs_definition *copy = copy_to(malloc(size_of(definition)), definition);
    if (!copy || !tfs_table_put(&set->by_name, copy->name, copy)) {
        free(copy);
        return tfs_out_of_memory(err);
    }
    set->member_count += copy->member_count;
    return TFS_OK;
}

enum tfs_code tfs_definitions_remove(struct tfs_definitions *set, struct tfs_slice name,
                                     struct tfs_error *err)
{
    if (!tfs_definitions_find(set, name))
        return tfs_fail(err, TFS_INVALID_ARGUMENT, "no virtual device is called %s",
                        TFS_QUOTE(name));
    const struct tfs_definition *outer = find_outer(set, name);
    if (outer)
        return tfs_fail(err, TFS_INVALID_ARGUMENT,
                        "virtual device %s is a member of %s; remove that first", TFS_QUOTE(name),
                        TFS_QUOTE(outer->name));
    struct tfs_definition *definition = tfs_table_remove(&set->by_name, name);
    set->member_count -= definition->member_count;
    free(definition);
    return TFS_OK;
}

const struct tfs_definition *tfs_definitions_find(const struct tfs_definitions *set,
                                                  struct tfs_slice name)
{
    return tfs_table_get(&set->by_name, name);
}

static int compare_names(const void *a, const void *b)
{
    return tfs_slice_compare((*(const struct tfs_definition *const *)a)->name,
                             (*(const struct tfs_definition *const *)b)->name);
}

const struct tfs_definition **tfs_definitions_sorted(const struct tfs_definitions *set,
                                                     struct tfs_arena *arena)
{
    size_t count = set->by_name.count, cursor = 0;
    const struct tfs_definition **sorted = TFS_NEW(arena, const struct tfs_definition *, count);
    if (!sorted)
        return NULL;
    for (size_t i = 0; i < count; i++)
        sorted[i] = tfs_table_next(&set->by_name, &cursor);
    qsort(sorted, count, sizeof *sorted, compare_names);
    return sorted;
}

void tfs_definitions_free(struct tfs_definitions *set)
{
    tfs_table_free_with_values(&set->by_name);
    set->member_count = 0;
}
