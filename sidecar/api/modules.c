#include "sidecar/api/module.h"

extern const struct tfs_module tfs_process_module;
extern const struct tfs_module tfs_worker_module __attribute__((weak)),
    tfs_shard_module __attribute__((weak)), tfs_replica_module __attribute__((weak)),
    tfs_device_module __attribute__((weak)), tfs_collective_module __attribute__((weak)),
    tfs_relay_module __attribute__((weak)), tfs_leader_module __attribute__((weak)),
    tfs_durable_module __attribute__((weak)), tfs_health_module __attribute__((weak)),
    tfs_status_module __attribute__((weak));

const struct tfs_module *const *tfs_modules(void)
{
    static const struct tfs_module *const known[] = {
        &tfs_process_module, &tfs_worker_module,     &tfs_shard_module,  &tfs_replica_module,
        &tfs_device_module,  &tfs_collective_module, &tfs_relay_module,  &tfs_leader_module,
        &tfs_durable_module, &tfs_health_module,     &tfs_status_module,
    };
    static const struct tfs_module *linked[TFS_COUNT(known) + 1];
    if (!linked[0]) {
        for (size_t i = 0, count = 0; i < TFS_COUNT(known); i++) {
            if (known[i])
                linked[count++] = known[i];
        }
    }
    return linked;
}

const struct tfs_operation *tfs_next_operation(struct tfs_operation_cursor *cursor)
{
    for (const struct tfs_module *module; (module = tfs_modules()[cursor->module]);
         cursor->module++) {
        if (cursor->operation < module->operation_count)
            return &module->operations[cursor->operation++];
        cursor->operation = 0;
    }
    return NULL;
}
