/* Requests as protobuf and as JSON. What is accepted must survive a trip through JSON. */
#include <assert.h>

#include "base/text.h"
#include "proto/json.h"
#include "tfsidecar/v1/collectives.pb-c.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const ProtobufCMessageDescriptor *const request =
    &tfsidecar__v1__complete_params_request__descriptor;

static void check_round_trip(struct tfs_slice wire, struct tfs_arena *arena)
{
    struct tfs_buffer json = {.arena = arena}, again = json, wire_again = json;
    struct tfs_error err;
    if (tfs_wire_to_json(request, wire, &json, &err) != TFS_OK) {
        assert(tfs_utf8_valid(tfs_slice_of(err.message)));
        return;
    }
    assert(tfs_json_to_wire(request, tfs_buffer_slice(&json), &wire_again, &err) == TFS_OK);
    assert(tfs_wire_to_json(request, tfs_buffer_slice(&wire_again), &again, &err) == TFS_OK);
    assert(tfs_slice_equal(tfs_buffer_slice(&json), tfs_buffer_slice(&again)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct tfs_slice input = {(const char *)data, size};
    struct tfs_arena arena = {0};
    struct tfs_buffer wire = {.arena = &arena};
    struct tfs_error err;
    check_round_trip(input, &arena);
    if (tfs_json_to_wire(request, input, &wire, &err) == TFS_OK)
        check_round_trip(tfs_buffer_slice(&wire), &arena);
    tfs_arena_free(&arena);
    return 0;
}
