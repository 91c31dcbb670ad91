/* A sidecar that always leads: the link is not attached yet. */
#include "sidecar/api/leader.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

enum tfs_role tfs_leader_role(const struct tfs_api *api)
{
    return TFS_ROLE_LEADER;
}
bool tfs_leader_follows(const struct tfs_api *api)
{
    return false;
}
bool tfs_leader_connected(const struct tfs_api *api)
{
    return false;
}
bool tfs_leader_is_tensorflow(const struct tfs_api *api)
{
    return false;
}
enum tfs_code tfs_leader_agrees(const struct tfs_api *api, struct tfs_error *err)
{
    return TFS_OK;
}
enum tfs_code tfs_leader_send(struct tfs_api *api, struct tfs_leader_request *request,
                              struct tfs_error *err)
{
    return tfs_fail(err, TFS_UNAVAILABLE, "no leader");
}
void tfs_leader_cancel(struct tfs_leader_request *request)
{
}
void tfs_leader_forward(struct tfs_call *call)
{
}
void tfs_leader_listen(struct tfs_api *api, struct tfs_leader_listener *listener)
{
}
void tfs_leader_publish(struct tfs_api *api, const char *topic, struct tfs_slice body)
{
}
