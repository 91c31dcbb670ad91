/* The groups that a leader decides or a follower caches, and a few that were reset, whose members
 * tell who is missing if the same group forms again. */
#pragma once

#include "resolver/collective/group.h"

struct tfs_groups {
    struct tfs_table by_key;
    struct tfs_list by_use; /* The least recently used first. */
    struct tfs_list past;
    size_t past_weight;
};

#define TFS_GROUP_AT(position) TFS_CONTAINER_OF(position, struct tfs_group, link)

void tfs_groups_init(struct tfs_groups *groups);
void tfs_groups_free(struct tfs_groups *groups);

/* `id` need not have been checked. */
struct tfs_group *tfs_groups_find(const struct tfs_groups *groups, struct tfs_group_id id);
struct tfs_group *tfs_groups_oldest(const struct tfs_groups *groups);
void tfs_groups_use(struct tfs_groups *groups, struct tfs_group *group, uint64_t now);

/* The group in the scope that follows `after`, or the first if that is NULL; NULL at the end. */
struct tfs_group *tfs_groups_next(const struct tfs_groups *groups, struct tfs_group_scope scope,
                                  const struct tfs_group *after);

/* Declares `group` and visits each in the scope. The body may remove it, but no other. */
#define TFS_FOR_EACH_GROUP(group, groups, scope)                                                   \
    for (struct tfs_group * (group) = tfs_groups_next(groups, scope, NULL), *group##_next;         \
         (group) && (group##_next = tfs_groups_next(groups, scope, group), true);                  \
         (group) = group##_next)

/* Adding cannot fail after a reserve. No group may have the same id. */
bool tfs_groups_reserve(struct tfs_groups *groups);
void tfs_groups_add(struct tfs_groups *groups, struct tfs_group *group);

/* The caller then owns the group. */
void tfs_groups_remove(struct tfs_groups *groups, struct tfs_group *group);

/* Takes a group that has been removed, and keeps its members for a while if they are few. */
void tfs_groups_remember(struct tfs_groups *groups, struct tfs_group *group);

/* Hands back what was remembered under `key`, or NULL. */
struct tfs_group *tfs_groups_recall(struct tfs_groups *groups, struct tfs_slice key);
