/* Makes one TCP connection without blocking: looks the host up, and tries each of its addresses. */
#pragma once

#include <uv.h>

#include "sidecar/system/socket.h"

struct tfs_grpc_dial;

/* Gets a connected socket to own, or -1 and the reason. The dial is gone by then. */
typedef void tfs_grpc_dialed(void *context, int fd, const char *failure);

/* `done` runs later, from the loop. NULL when out of memory. */
struct tfs_grpc_dial *tfs_grpc_dial(uv_loop_t *loop, const struct tfs_endpoint *endpoint,
                                    uint64_t timeout_ms, tfs_grpc_dialed *done, void *context);

/* `done` will not run. Accepts NULL. */
void tfs_grpc_dial_cancel(struct tfs_grpc_dial *dial);
