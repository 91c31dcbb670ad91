/* Where the members of collective groups meet: the one entry to this folder.
 *
 * A leader decides; a follower asks its leader and caches the answers. Neither does I/O or reads a
 * clock. The host sets `now` before each call, hears what happened through its hooks, and
 * afterwards takes the answered waiters from `waiters`. Every waiter that is passed in comes out
 * there exactly once. No hook may call back in. */
#pragma once

#include "resolver/collective/absentees.h"
#include "resolver/collective/forward.h"
#include "resolver/collective/groups.h"
#include "resolver/collective/remote.h"

struct tfs_rendezvous_settings {
    bool new_generation;
    uint64_t idle_expiry_ms;
    uint64_t instances_per_group;
    uint64_t group_size;
    uint64_t groups;
    uint64_t waiters;
    struct tfs_worker_addresses workers;
};

enum tfs_notice_kind {
    TFS_GROUP_COMPLETED,
    TFS_GROUP_FAILED,
    TFS_GROUP_OVERDUE, /* The first time that a wait for it, or for a broadcast, ran out. */
    TFS_GROUP_RESTARTED,
    TFS_GROUP_EXPIRED,
    TFS_GROUP_RESET,
    TFS_BROADCAST_RESOLVED,
    TFS_BROADCAST_FAILED,
    TFS_BROADCAST_DROPPED,
    TFS_NOTICE_KIND_COUNT
};

/* For the log and the store. What it points to lasts only as long as the hook runs. */
struct tfs_notice {
    enum tfs_notice_kind kind;
    const struct tfs_group *group;
    const struct tfs_instance *instance;
    const struct tfs_error *why;
};

/* What a leader tells its followers. */
struct tfs_group_event {
    struct tfs_group_scope scope;
    bool completed; /* Otherwise what they know of these groups no longer holds. */
};

struct tfs_rendezvous;

struct tfs_rendezvous_host {
    void (*notice)(struct tfs_rendezvous *rendezvous, const struct tfs_notice *notice);
    void (*publish)(struct tfs_rendezvous *rendezvous, const struct tfs_group_event *event);
    /* Starts a call to the leader and returns its handle, or NULL when out of memory. Unless it is
     * cancelled, the host later passes its outcome to tfs_follower_receive. */
    void *(*send)(struct tfs_rendezvous *rendezvous, struct tfs_forward *forward,
                  uint64_t timeout_ms);
    void (*cancel)(struct tfs_rendezvous *rendezvous, void *exchange);
};

struct tfs_rendezvous {
    const struct tfs_rendezvous_host *host;
    struct tfs_rendezvous_settings settings;
    uint64_t now; /* Milliseconds since 1970, on a clock that never goes back. */

    bool follows;
    bool connected;         /* To the leader. */
    struct tfs_error abort; /* Its code is TFS_OK unless an abort is in force. */
    struct tfs_groups groups;
    struct tfs_waiters waiters;
    struct tfs_forwards forwards;
    struct tfs_remote_devices remote;
    struct tfs_buffer scratch;
};

/* For the files of this folder. `instance` and `why` may be NULL. */
static inline void tfs_give_notice(struct tfs_rendezvous *rendezvous, enum tfs_notice_kind kind,
                                   const struct tfs_group *group,
                                   const struct tfs_instance *instance, const struct tfs_error *why)
{
    rendezvous->host->notice(rendezvous, &(struct tfs_notice){kind, group, instance, why});
}

/* The host then fills in `settings`, which it may change at any time. */
void tfs_rendezvous_init(struct tfs_rendezvous *rendezvous, const struct tfs_rendezvous_host *host,
                         bool follows);

/* No waiter may be left. */
void tfs_rendezvous_free(struct tfs_rendezvous *rendezvous);

/* The request, and `attributes` (see struct tfs_join), must last until the waiter is answered. */
void tfs_rendezvous_join(struct tfs_rendezvous *rendezvous,
                         const Tfsidecar__V1__CompleteGroupRequest *request,
                         struct tfs_slice attributes, struct tfs_waiter *waiter);
void tfs_rendezvous_claim(struct tfs_rendezvous *rendezvous,
                          const Tfsidecar__V1__CompleteInstanceRequest *request,
                          struct tfs_waiter *waiter);

/* Fails a waiter, unless it has its answer. Its device stays joined, and its claim stands. */
void tfs_rendezvous_cancel(struct tfs_rendezvous *rendezvous, struct tfs_waiter *waiter,
                           const struct tfs_error *why);

/* Does what is due at `now`, and says when something next will be, or TFS_NEVER. */
void tfs_rendezvous_expire(struct tfs_rendezvous *rendezvous);
uint64_t tfs_rendezvous_next_due(const struct tfs_rendezvous *rendezvous);

/* Each forgets groups, fails their waiters, and returns how many groups there were.
 * Clearing also forgets the instances in those containers. A follower changes only itself. */
size_t tfs_rendezvous_reset(struct tfs_rendezvous *rendezvous, struct tfs_group_scope scope,
                            const struct tfs_error *why);
size_t tfs_rendezvous_clear(struct tfs_rendezvous *rendezvous, struct tfs_group_scope scope,
                            const struct tfs_holdings *holdings);

/* Fails every waiter, and every call until the abort is lifted. Complete groups are kept; what was
 * under way is forgotten. Does nothing while an earlier abort is in force. */
void tfs_rendezvous_abort(struct tfs_rendezvous *rendezvous, const struct tfs_error *status);
void tfs_rendezvous_lift_abort(struct tfs_rendezvous *rendezvous);

/* Loading what a store holds takes three steps. The first forgets the complete groups, or all if
 * the role changes; waiters that this affects are told to ask again. The second takes one complete
 * group, and frees it if it fails. The third puts each group's instances in the order of their
 * age, and enters the calls that a former follower still held. */
void tfs_rendezvous_begin_restore(struct tfs_rendezvous *rendezvous, bool follows);
enum tfs_code tfs_rendezvous_restore(struct tfs_rendezvous *rendezvous, struct tfs_group *group,
                                     struct tfs_error *err);
void tfs_rendezvous_end_restore(struct tfs_rendezvous *rendezvous);
