/* Virtual devices that are defined once and then used by name. Zeroed, the set is empty. */
#pragma once

#include "resolver/device/registry.h"

enum tfs_virtual_kind {
    TFS_COMPOSITE,
    TFS_PARALLEL
};

const char *tfs_virtual_kind_name(enum tfs_virtual_kind kind);

/* In any letter case. */
enum tfs_code tfs_virtual_kind_parse(struct tfs_slice text, enum tfs_virtual_kind *out,
                                     struct tfs_error *err);

struct tfs_definition {
    struct tfs_slice name;
    enum tfs_virtual_kind kind;
    struct tfs_slice *members;
    size_t member_count;
};

/* Each string of a definition in the set is followed by a NUL. */
struct tfs_definitions {
    struct tfs_table by_name;
    size_t member_count; /* Of all together. */
};

/* Checks a new definition, and replaces each alias among its members with the full name, which it
 * borrows from `registry`. A name that is taken, unless by the very same definition, and a member
 * that is neither registered, a full name nor a parallel device, are TFS_INVALID_ARGUMENT. */
enum tfs_code tfs_definitions_resolve(const struct tfs_definitions *set,
                                      const struct tfs_registry *registry,
                                      struct tfs_definition *definition, struct tfs_error *err);

/* Adds a copy of a definition whose name is free, with no further check. */
enum tfs_code tfs_definitions_add(struct tfs_definitions *set,
                                  const struct tfs_definition *definition, struct tfs_error *err);

/* An unknown name is TFS_INVALID_ARGUMENT, and so is one that another definition lists. */
enum tfs_code tfs_definitions_remove(struct tfs_definitions *set, struct tfs_slice name,
                                     struct tfs_error *err);

/* NULL if there is none. It lives until it is removed. */
const struct tfs_definition *tfs_definitions_find(const struct tfs_definitions *set,
                                                  struct tfs_slice name);

/* All `by_name.count` definitions in the order of their names, or NULL when out of memory. */
const struct tfs_definition **tfs_definitions_sorted(const struct tfs_definitions *set,
                                                     struct tfs_arena *arena);

/* A copy that shares nothing with the original, or NULL when out of memory. */
struct tfs_definition *tfs_definition_copy(const struct tfs_definition *definition,
                                           struct tfs_arena *arena);

/* The set may be used again. */
void tfs_definitions_free(struct tfs_definitions *set);
