#include "resolver/collective/holdings.h"

#include <stdlib.h>

static int compare_names(const void *left, const void *right)
{
    return tfs_slice_compare(*(const struct tfs_slice *)left, *(const struct tfs_slice *)right);
}

void tfs_holdings_prepare(struct tfs_holdings *holdings)
{
    size_t kept = 0;
    for (size_t i = 0; i < holdings->device_count; i++) {
        if (holdings->devices[i].len <= TFS_MAX_DEVICE_NAME_BYTES)
            holdings->devices[kept++] = holdings->devices[i];
    }
    holdings->device_count = kept;
    qsort(holdings->devices, kept, sizeof *holdings->devices, compare_names);
}

bool tfs_holdings_have_device(const struct tfs_holdings *holdings, struct tfs_slice device)
{
    return bsearch(&device, holdings->devices, holdings->device_count, sizeof device,
                   compare_names) != NULL;
}

bool tfs_holdings_have_container(const struct tfs_holdings *holdings, struct tfs_slice container)
{
    for (size_t i = 0; i < holdings->container_count; i++) {
        if (tfs_slice_is(container, holdings->containers[i]))
            return true;
    }
    return holdings->container_count == 0;
}

const struct tfs_member *tfs_holdings_find_member(const struct tfs_holdings *holdings,
                                                  const struct tfs_group *group)
{
    /* Walks the shorter of the two lists, and searches the other. */
    bool by_device = holdings->device_count < group->count;
    size_t count = by_device ? holdings->device_count : group->count;
    const struct tfs_member *found = NULL;
    for (size_t i = 0; i < count; i++) {
        const struct tfs_member *member =
            by_device ? tfs_group_member(group, holdings->devices[i]) : group->members[i];
        if (!member || !tfs_holdings_have_device(holdings, member->name))
            continue;
        if (tfs_holdings_have_container(holdings, member->container))
            return member;
        found = member;
    }
    return found;
}

void tfs_holdings_explain(const struct tfs_holdings *holdings, struct tfs_slice device,
                          struct tfs_error *why)
{
    tfs_error_set(why, TFS_ABORTED, "device %s %s", TFS_QUOTE(device), holdings->fate);
}
