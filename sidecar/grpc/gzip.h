/* Compression of a reply that many callers share. A group's list goes to each of its members, so
 * its traffic grows with the square of the group; compressing it is done once. */
#pragma once

#include "base/shared.h"

/* Whether a request's headers allow a reply in gzip. */
bool tfs_grpc_accepts_gzip(struct tfs_slice headers);

/* `reply` in gzip, for as long as `reply` lives. NULL if it is better sent as it is. */
const struct tfs_shared *tfs_grpc_gzip(struct tfs_shared *reply);
