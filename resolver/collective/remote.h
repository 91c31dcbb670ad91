/* The remote devices that combined calls have made known, each with its incarnation, so that a
 * restart is noticed across the groups of a job. */
#pragma once

#include "resolver/collective/group.h"
#include "resolver/device/registry.h"

/* Zeroed, it is empty. */
struct tfs_remote_devices {
    struct tfs_table by_name;
    uint64_t version; /* Rises when any are forgotten. */
};

void tfs_remote_devices_free(struct tfs_remote_devices *remote);

/* Makes the members of a complete group known. If one is known, here or in `registry` (which may be
 * NULL), with another incarnation, that is TFS_FAILED_PRECONDITION and none is added. Only the
 * first call for a group looks at every member. */
enum tfs_code tfs_remote_devices_record(struct tfs_remote_devices *remote,
                                        const struct tfs_registry *registry,
                                        struct tfs_group *group, struct tfs_error *err);

/* Forgets the members of `group`, whichever group made them known. */
void tfs_remote_devices_forget(struct tfs_remote_devices *remote, const struct tfs_group *group);
