/* The CompleteGroupResponse of a group, written once for all members and read in place, so that
 * each device's attributes keep their exact bytes. */
#pragma once

#include "resolver/collective/group.h"

enum {
    TFS_REPLY_GROUP_KEY = 1,
    TFS_REPLY_GROUP_SIZE = 2,
    TFS_REPLY_DEVICE_TYPE = 3,
    TFS_REPLY_NUM_TASKS = 4,
    TFS_REPLY_COMMUNICATOR_KEY = 7,
    TFS_REPLY_MEMBERS = 8,
    TFS_REPLY_RANK = 100,
};

/* Of a full group whose members are ranked. NULL when out of memory. */
struct tfs_shared *tfs_reply_encode(const struct tfs_group *group, int32_t tasks);

/* A complete group from a leader's reply. Fails with TFS_INTERNAL if that makes no sense. */
enum tfs_code tfs_reply_decode(struct tfs_group_id id, struct tfs_slice reply, uint64_t now,
                               struct tfs_group **out, struct tfs_error *err);

/* Appends `reply` with `rank` in place of the members, in time that does not depend on them. */
void tfs_reply_write_rank(struct tfs_slice reply, int32_t rank, struct tfs_buffer *out);
