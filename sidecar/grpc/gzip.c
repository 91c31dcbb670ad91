#include "sidecar/grpc/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include "base/buffer.h"
#include "sidecar/grpc/metadata.h"

enum {
    SMALLEST_COMPRESSED = 16 * 1024,
    GZIP_WINDOW_BITS = MAX_WBITS + 16,
    DEFAULT_MEMORY_LEVEL = 8,
};

bool tfs_grpc_accepts_gzip(struct tfs_slice headers)
{
    struct tfs_slice names = tfs_grpc_metadata_get(headers, "grpc-accept-encoding");
    while (names.len > 0) {
        if (tfs_slice_is(tfs_slice_trim(tfs_slice_cut(&names, ',')), "gzip"))
            return true;
    }
    return false;
}

static struct tfs_shared *compressed_copy(struct tfs_slice bytes)
{
    z_stream stream = {.next_in = (const Bytef *)bytes.ptr, .avail_in = (uInt)bytes.len};
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, DEFAULT_MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return NULL;
    struct tfs_buffer out = {0};
    stream.avail_out = (uInt)deflateBound(&stream, bytes.len);
    stream.next_out = (Bytef *)tfs_buffer_reserve(&out, stream.avail_out);
    struct tfs_shared *copy = NULL;
    if (stream.next_out && deflate(&stream, Z_FINISH) == Z_STREAM_END)
        copy = tfs_shared_new((struct tfs_slice){out.data, stream.total_out});
    deflateEnd(&stream);
    tfs_buffer_free(&out);
    return copy;
}

const struct tfs_shared *tfs_grpc_gzip(struct tfs_shared *reply)
{
    if (!reply->gzip && reply->bytes.len >= SMALLEST_COMPRESSED && reply->bytes.len <= INT32_MAX)
        reply->gzip = compressed_copy(reply->bytes);
    return reply->gzip;
}
