/* State in memory only: the stores are not attached yet. */
#include "sidecar/api/durable.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

bool tfs_durable_enabled(const struct tfs_api *api)
{
    return false;
}
void tfs_durable_put(struct tfs_api *api, const char *kind, struct tfs_slice key,
                     struct tfs_slice value)
{
}
void tfs_durable_put_message(struct tfs_api *api, const char *kind, struct tfs_slice key,
                             const ProtobufCMessage *value)
{
}
void tfs_durable_delete(struct tfs_api *api, const char *kind, struct tfs_slice key)
{
}
void tfs_durable_delete_prefix(struct tfs_api *api, const char *kind, struct tfs_slice prefix)
{
}
enum tfs_code tfs_durable_check(struct tfs_api *api, struct tfs_error *err)
{
    return TFS_OK;
}
void tfs_durable_put_own(struct tfs_api *api, const char *kind, struct tfs_slice key,
                         struct tfs_slice value)
{
}
void tfs_durable_delete_own(struct tfs_api *api, const char *kind, struct tfs_slice key)
{
}
void tfs_durable_delete_own_prefix(struct tfs_api *api, const char *kind, struct tfs_slice prefix)
{
}
void tfs_durable_recall_own(struct tfs_api *api,
                            void (*recall)(struct tfs_api *api, const struct tfs_records *records))
{
    recall(api, &(struct tfs_records){0});
}
void tfs_durable_sync_own(struct tfs_api *api, struct tfs_durable_wait *wait)
{
    wait->done(wait, NULL);
}
