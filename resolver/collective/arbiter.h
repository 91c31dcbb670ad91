/* The arbiter is the part of a leader that decides, for rendezvous.c: about groups in arbiter.c,
 * and about instances in arbiter_instances.c. */
#pragma once

#include "resolver/collective/rendezvous.h"

/* Each answers or parks the waiter, or else fails and leaves it to the caller. The waiter may be
 * NULL. */
enum tfs_code tfs_arbiter_join(struct tfs_rendezvous *rendezvous, const struct tfs_join *join,
                               struct tfs_waiter *waiter, struct tfs_error *err);
enum tfs_code tfs_arbiter_claim(struct tfs_rendezvous *rendezvous,
                                const Tfsidecar__V1__CompleteInstanceRequest *request,
                                struct tfs_waiter *waiter, struct tfs_error *err);

void tfs_arbiter_expire_waiters(struct tfs_rendezvous *rendezvous);

/* Forgets the group, unless someone is waiting for it, which counts as a use. */
void tfs_arbiter_expire_group(struct tfs_rendezvous *rendezvous, struct tfs_group *group);

size_t tfs_arbiter_reset(struct tfs_rendezvous *rendezvous, struct tfs_group_scope scope,
                         const struct tfs_error *why);
size_t tfs_arbiter_clear(struct tfs_rendezvous *rendezvous, struct tfs_group_scope scope,
                         const struct tfs_holdings *holdings);
void tfs_arbiter_abort(struct tfs_rendezvous *rendezvous, const struct tfs_error *status);

/* Gives all the group's waiters this answer and removes the group, which the caller then owns. */
void tfs_arbiter_detach(struct tfs_rendezvous *rendezvous, struct tfs_group *group,
                        struct tfs_answer answer);

/* Fails if too many are parked already. */
enum tfs_code tfs_arbiter_park(struct tfs_rendezvous *rendezvous, struct tfs_group *group,
                               struct tfs_instance *instance, struct tfs_waiter *waiter,
                               struct tfs_error *err);

/* Forgets the instances in these containers, or with NULL the open ones, and fails their waiters.
 * Returns how many there were. */
size_t tfs_arbiter_clear_instances(struct tfs_rendezvous *rendezvous, struct tfs_group *group,
                                   const struct tfs_holdings *holdings,
                                   const struct tfs_error *why);
