/* What a clearing is about: some devices, and some of their containers. Any number of devices are
 * cleared in one pass over the groups. */
#pragma once

#include "resolver/collective/group.h"

struct tfs_holdings {
    struct tfs_slice *devices; /* Full names in the usual spelling. */
    size_t device_count;
    char *const *containers;
    size_t container_count; /* 0 means all. */
    const char *fate;       /* Tells waiters what became of a device: "was removed". */
};

/* Sorts the devices in place, as the functions below need, and drops names that no group admits. */
void tfs_holdings_prepare(struct tfs_holdings *holdings);

bool tfs_holdings_have_device(const struct tfs_holdings *holdings, struct tfs_slice device);
bool tfs_holdings_have_container(const struct tfs_holdings *holdings, struct tfs_slice container);

/* A member that is one of the devices, or NULL. Where there is a choice, it is one whose membership
 * lies in one of the containers. */
const struct tfs_member *tfs_holdings_find_member(const struct tfs_holdings *holdings,
                                                  const struct tfs_group *group);

/* The failure of those who waited for something that `device` held. */
void tfs_holdings_explain(const struct tfs_holdings *holdings, struct tfs_slice device,
                          struct tfs_error *why);
