/* Who holds each slot of a worker list.
 *
 * A fixed entry's address has its index whether or not it has registered. A dynamic entry belongs
 * to the first address that takes it, until that is released or replaced. A call that fails changes
 * nothing. Times are Unix milliseconds, and only ever shown. */
#pragma once

#include "resolver/worker/list.h"

/* A slot remembers, and refuses, this many of the addresses that were displaced from it. */
enum {
    TFS_DISPLACED_KEPT = 64
};

/* One address's hold on a slot, present or past. */
struct tfs_claim {
    struct tfs_claim *next; /* The one displaced after this one. */
    struct tfs_slice key;
    uint64_t since_ms; /* When it took the slot, or was displaced. */
    int32_t index;
    bool displaced;
    /* An address with no port equals its entry but binds nothing: as in TensorFlow, the slot still
     * goes to the first address of that host that has a port. */
    bool portless;
    char address[]; /* As the worker spelled it. */
};

struct tfs_slot {
    struct tfs_claim *holder;
    struct tfs_claim *displaced; /* Oldest first. */
    int32_t generation;          /* How many times the slot has been taken. */
};

/* Zeroed, it may be closed. */
struct tfs_slots {
    const struct tfs_worker_list *list; /* Borrowed. */
    struct tfs_slot *slots;             /* One for each entry. */
    struct tfs_vacancies *vacancies;    /* One for each host. */
    struct tfs_table claims;            /* By key. */
    int32_t held;
};

struct tfs_slot_request {
    const char *address;
    int32_t index; /* Or TFS_NO_INDEX. */
    bool replace;
};

struct tfs_slot_change {
    int32_t index;
    bool changed;                      /* False if the address held the slot already. */
    const struct tfs_claim *displaced; /* Or NULL. Valid until the next change. */
    int32_t pardoned_at; /* The slot that no longer refuses this address, or TFS_NO_INDEX. */
};

enum tfs_code tfs_slots_open(struct tfs_slots *slots, const struct tfs_worker_list *list,
                             struct tfs_error *err);
void tfs_slots_close(struct tfs_slots *slots);

/* Fails with TFS_NOT_FOUND unless an entry equals `address` or is bound to it. */
enum tfs_code tfs_slots_index(const struct tfs_slots *slots, const char *address, int32_t *index,
                              struct tfs_error *err);

/* The slot that tfs_slots_take would give, or TFS_FAILED_PRECONDITION. An empty list validates
 * everything, and gives TFS_NO_INDEX. */
enum tfs_code tfs_slots_validate(const struct tfs_slots *slots,
                                 const struct tfs_slot_request *request, int32_t *index,
                                 struct tfs_error *err);

enum tfs_code tfs_slots_take(struct tfs_slots *slots, const struct tfs_slot_request *request,
                             uint64_t now_ms, struct tfs_slot_change *change,
                             struct tfs_error *err);

/* Frees a slot, if it is held. */
void tfs_slots_release(struct tfs_slots *slots, int32_t index);

/* Puts back a claim that was stored; a slot's displaced ones go oldest first. Fails with
 * TFS_FAILED_PRECONDITION if the address does not fit the slot, or either has a claim already. */
enum tfs_code tfs_slots_restore(struct tfs_slots *slots, int32_t index, const char *address,
                                uint64_t since_ms, bool displaced, struct tfs_error *err);

/* Copies into the newly opened `next` all that `old` knows. Fails with TFS_FAILED_PRECONDITION if
 * a holder would lose its index. */
enum tfs_code tfs_slots_carry_over(struct tfs_slots *next, const struct tfs_slots *old,
                                   struct tfs_error *err);

/* The holder of a slot, unless that leaves it open to others. */
static inline const struct tfs_claim *tfs_slots_bound(const struct tfs_slots *slots, int32_t index)
{
    const struct tfs_claim *holder = slots->slots[index].holder;
    return holder && !holder->portless ? holder : NULL;
}
