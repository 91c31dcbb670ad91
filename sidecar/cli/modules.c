/* What the program is made of. */
#include "sidecar/api/collectives.h"
#include "sidecar/api/devices.h"
#include "sidecar/api/durable.h"
#include "sidecar/api/leader.h"
#include "sidecar/api/process.h"
#include "sidecar/api/replica/module.h"
#include "sidecar/api/shard/shard.h"
#include "sidecar/api/status/status.h"
#include "sidecar/api/workers.h"
#include "sidecar/grpc/health.h"
#include "sidecar/relay/module.h"

const struct tfs_module *const *tfs_modules(void)
{
    /* The store comes after those that it restores, and the link to the leader sees a call before
     * the store does. */
    static const struct tfs_module *const modules[] = {
        &tfs_process_module, &tfs_worker_module,     &tfs_shard_module,  &tfs_replica_module,
        &tfs_device_module,  &tfs_collective_module, &tfs_relay_module,  &tfs_leader_module,
        &tfs_durable_module, &tfs_health_module,     &tfs_status_module, NULL,
    };
    return modules;
}
