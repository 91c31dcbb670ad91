/* group_client ADDRESS KEY SIZE: forms one group with rank-only replies, checks that each rank was
 * given once, and prints the seconds from the first request to the last reply. */
#include <stdio.h>
#include <stdlib.h>

#include "proto/message.h"
#include "resolver/collective/reply.h"
#include "sidecar/grpc/client.h"

enum {
    CONNECTIONS = 16,
    JOINS_PER_TURN = 256
};

static struct {
    struct tfs_grpc_channel *channels[CONNECTIONS];
    int32_t key;
    int32_t size;
    int32_t sent;
    int32_t answered;
    bool *rank_taken;
    uv_idle_t sender;
    uint64_t finished_ns;
} bench;

static void require(bool condition, const char *problem)
{
    if (!condition) {
        fprintf(stderr, "group_client: %s\n", problem);
        exit(1);
    }
}

static void on_reply(void *context, const struct tfs_grpc_result *result)
{
    (void)context;
    require(result->code == TFS_OK, result->message);
    uint64_t rank = tfs_wire_find_varint(result->reply, TFS_REPLY_RANK);
    require(rank < (uint64_t)bench.size && !bench.rank_taken[rank], "a rank is wrong");
    bench.rank_taken[rank] = true;
    if (++bench.answered < bench.size)
        return;
    bench.finished_ns = uv_hrtime();
    for (size_t i = 0; i < CONNECTIONS; i++)
        tfs_grpc_channel_close(bench.channels[i]);
}

/* With the attributes that a real worker's CPU has. */
static void join(int32_t task)
{
    char name[64];
    snprintf(name, sizeof name, "/job:worker/replica:0/task:%d/device:CPU:0", task);
    Tensorflow__DeviceLocality locality = TENSORFLOW__DEVICE_LOCALITY__INIT;
    Tensorflow__DeviceAttributes device = TENSORFLOW__DEVICE_ATTRIBUTES__INIT;
    device.name = name;
    device.device_type = "CPU";
    device.memory_limit = 1 << 28;
    device.locality = &locality;
    device.incarnation = UINT64_MAX - (uint64_t)task;
    device.xla_global_id = -1;
    Tfsidecar__V1__CompleteGroupRequest request = TFSIDECAR__V1__COMPLETE_GROUP_REQUEST__INIT;
    request.group_key = bench.key;
    request.group_size = bench.size;
    request.device_type = "CPU";
    request.device_attributes = &device;
    request.rank_only = true;

    uint8_t bytes[256];
    struct tfs_slice message = {(char *)bytes, protobuf_c_message_pack(&request.base, bytes)};
    struct tfs_grpc_request rpc = {"/tfsidecar.v1.Sidecar/CompleteGroup", .done = on_reply};
    struct tfs_error err;
    require(tfs_grpc_unary(bench.channels[task % CONNECTIONS], &rpc, message, NULL, &err) == TFS_OK,
            err.message);
}

static void send_some(uv_idle_t *idle)
{
    for (int i = 0; i < JOINS_PER_TURN && bench.sent < bench.size; i++)
        join(bench.sent++);
    if (bench.sent == bench.size)
        uv_close((uv_handle_t *)idle, NULL);
}

int main(int argc, char **argv)
{
    require(argc == 4, "usage: group_client ADDRESS KEY SIZE");
    bench.key = (int32_t)strtol(argv[2], NULL, 10);
    bench.size = (int32_t)strtol(argv[3], NULL, 10);
    bench.rank_taken = calloc((size_t)bench.size, sizeof(bool));
    require(bench.size > 0 && bench.rank_taken, "the size is out of range");
    uv_loop_t *loop = uv_default_loop();
    struct tfs_error err;
    for (size_t i = 0; i < CONNECTIONS; i++) {
        struct tfs_grpc_channel_options options = {.address = argv[1]};
        require(tfs_grpc_channel_open(loop, &options, &bench.channels[i], &err) == TFS_OK,
                err.message);
    }
    uint64_t started_ns = uv_hrtime();
    uv_idle_init(loop, &bench.sender);
    uv_idle_start(&bench.sender, send_some);
    uv_run(loop, UV_RUN_DEFAULT);
    printf("%.6f\n", (double)(bench.finished_ns - started_ns) / 1e9);
    free(bench.rank_taken);
    return 0;
}
