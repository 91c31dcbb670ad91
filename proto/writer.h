/* Appends protobuf fields to a buffer or a rope. Zero values are written like any other. */
#pragma once

#include "base/rope.h"
#include "proto/wire.h"

/* Bytes that a varint takes, and that a length-delimited field takes with its tag and length. */
static inline size_t tfs_varint_size(uint64_t value)
{
    return (size_t)(63 - __builtin_clzll(value | 1)) / 7 + 1;
}

static inline size_t tfs_len_field_size(uint32_t number, size_t len)
{
    return tfs_varint_size((uint64_t)number << 3) + tfs_varint_size(len) + len;
}

/* A varint with no tag, as in a packed field. */
void tfs_write_bare_varint(struct tfs_buffer *out, uint64_t value);

/* Widen a negative int32 to int64 first, as protobuf does. */
void tfs_write_varint(struct tfs_buffer *out, uint32_t number, uint64_t value);
void tfs_write_fixed64(struct tfs_buffer *out, uint32_t number, uint64_t value);
void tfs_write_bytes(struct tfs_buffer *out, uint32_t number, struct tfs_slice bytes);

/* The tag and length of a field whose `len` bytes the caller supplies next. */
void tfs_write_header(struct tfs_buffer *out, uint32_t number, size_t len);

/* Brackets a sub-message of unknown length: pass the mark from begin to end. They nest. */
size_t tfs_write_begin(struct tfs_buffer *out, uint32_t number);
void tfs_write_end(struct tfs_buffer *out, size_t mark);

/* A length-delimited field whose content is borrowed from `payload`. */
void tfs_write_rope(struct tfs_rope *out, uint32_t number, const struct tfs_rope *payload);
