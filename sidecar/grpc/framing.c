#include "sidecar/grpc/framing.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>

struct tfs_grpc_prefix tfs_grpc_prefix(uint32_t size)
{
    struct tfs_grpc_prefix prefix = {0};
    uint32_t big_endian = htobe32(size);
    memcpy(prefix.bytes + 1, &big_endian, sizeof big_endian);
    return prefix;
}

uint32_t tfs_grpc_prefix_size(const struct tfs_grpc_prefix *prefix)
{
    uint32_t big_endian;
    memcpy(&big_endian, prefix->bytes + 1, sizeof big_endian);
    return be32toh(big_endian);
}

static size_t move_bytes(char *to, size_t wanted, struct tfs_slice *in)
{
    size_t count = wanted < in->len ? wanted : in->len;
    memcpy(to, in->ptr, count);
    *in = tfs_slice_tail(*in, count);
    return count;
}

static enum tfs_grpc_progress read_prefix(struct tfs_grpc_reader *reader, struct tfs_slice *in,
                                          struct tfs_error *err)
{
    reader->prefix_read += move_bytes(reader->prefix.bytes + reader->prefix_read,
                                      TFS_GRPC_PREFIX_SIZE - reader->prefix_read, in);
    if (reader->prefix_read < TFS_GRPC_PREFIX_SIZE)
        return TFS_GRPC_STARVED;
    reader->size = tfs_grpc_prefix_size(&reader->prefix);
    if (reader->prefix.bytes[0] == 1)
        tfs_error_set(err, TFS_UNIMPLEMENTED,
                      "the message is compressed; turn gRPC compression off");
    else if (reader->prefix.bytes[0] != 0)
        tfs_error_set(err, TFS_INVALID_ARGUMENT, "the body does not start with a gRPC prefix");
    return reader->prefix.bytes[0] == 0 ? TFS_GRPC_SIZED : TFS_GRPC_BROKEN;
}

enum tfs_grpc_progress tfs_grpc_read(struct tfs_grpc_reader *reader, struct tfs_slice *in,
                                     struct tfs_error *err)
{
    if (tfs_grpc_reader_whole(reader))
        return TFS_GRPC_WHOLE;
    if (in->len == 0)
        return TFS_GRPC_STARVED;
    if (reader->prefix_read < TFS_GRPC_PREFIX_SIZE)
        return read_prefix(reader, in, err);

    if (!reader->body)
        reader->body = malloc(reader->size);
    if (!reader->body) {
        (void)tfs_out_of_memory(err);
        return TFS_GRPC_BROKEN;
    }
    reader->body_read +=
        move_bytes(reader->body + reader->body_read, reader->size - reader->body_read, in);
    return tfs_grpc_reader_whole(reader) ? TFS_GRPC_WHOLE : TFS_GRPC_STARVED;
}

void tfs_grpc_reader_reset(struct tfs_grpc_reader *reader)
{
    free(reader->body);
    *reader = (struct tfs_grpc_reader){0};
}

enum tfs_code tfs_grpc_read_single(struct tfs_grpc_reader *reader, struct tfs_slice in,
                                   enum tfs_code (*admit)(struct tfs_grpc_reader *reader,
                                                          struct tfs_error *err),
                                   struct tfs_error *err)
{
    while (in.len > 0) {
        if (tfs_grpc_reader_whole(reader))
            return tfs_fail(err, TFS_INVALID_ARGUMENT, "a second message came; this call has one");
        enum tfs_grpc_progress progress = tfs_grpc_read(reader, &in, err);
        if (progress == TFS_GRPC_BROKEN)
            return err->code;
        if (progress == TFS_GRPC_SIZED && admit)
            TFS_TRY(admit(reader, err));
    }
    return TFS_OK;
}

enum tfs_code tfs_grpc_read_end(const struct tfs_grpc_reader *reader, struct tfs_error *err)
{
    if (tfs_grpc_reader_whole(reader))
        return TFS_OK;
    if (reader->prefix_read < TFS_GRPC_PREFIX_SIZE)
        return tfs_fail(err, TFS_INVALID_ARGUMENT, "the call ended without a message");
    return tfs_fail(err, TFS_INVALID_ARGUMENT,
                    "the message ended after %" PRIu32 " of its %" PRIu32 " bytes",
                    reader->body_read, reader->size);
}
