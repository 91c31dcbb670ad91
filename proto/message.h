/* The API's own messages, through protobuf-c and an arena. Graphs never come here. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/buffer.h"
#include "proto/wire.h"

/* Unpacks `bytes` into `arena`. First refuses, with a reason, what protobuf-c would mishandle:
 * damage, deep nesting, and strings with NUL or invalid UTF-8. Repeats of a singular sub-message
 * are merged as the standard says. `out` is the address of a pointer to the generated struct. */
enum tfs_code tfs_message_unpack(const ProtobufCMessageDescriptor *descriptor,
                                 struct tfs_slice bytes, struct tfs_arena *arena, void *out,
                                 struct tfs_error *err);

void tfs_message_pack(const ProtobufCMessage *message, struct tfs_buffer *out);

/* Between a slice and a bytes field. Neither copies. */
static inline struct tfs_slice tfs_slice_of_bytes(ProtobufCBinaryData bytes)
{
    return (struct tfs_slice){bytes.len ? (const char *)bytes.data : "", bytes.len};
}

static inline ProtobufCBinaryData tfs_bytes_of_slice(struct tfs_slice slice)
{
    return (ProtobufCBinaryData){slice.len, (uint8_t *)slice.ptr};
}
