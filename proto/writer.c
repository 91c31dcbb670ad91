#include "proto/writer.h"

#include <endian.h>

static size_t encode_varint(char *out, uint64_t value)
{
    size_t len = 0;
    for (; value >= 0x80; value >>= 7)
        out[len++] = (char)(value | 0x80);
    out[len++] = (char)value;
    return len;
}

void tfs_write_bare_varint(struct tfs_buffer *out, uint64_t value)
{
    char *end = tfs_buffer_reserve(out, tfs_varint_size(value));
    if (end)
        out->len += encode_varint(end, value);
}

static void write_tag(struct tfs_buffer *out, uint32_t number, enum tfs_wire_type type)
{
    tfs_write_bare_varint(out, (uint64_t)number << 3 | type);
}

void tfs_write_varint(struct tfs_buffer *out, uint32_t number, uint64_t value)
{
    write_tag(out, number, TFS_WIRE_VARINT);
    tfs_write_bare_varint(out, value);
}

void tfs_write_fixed64(struct tfs_buffer *out, uint32_t number, uint64_t value)
{
    value = htole64(value);
    write_tag(out, number, TFS_WIRE_FIXED64);
    tfs_buffer_append(out, (struct tfs_slice){(const char *)&value, sizeof value});
}

void tfs_write_header(struct tfs_buffer *out, uint32_t number, size_t len)
{
    write_tag(out, number, TFS_WIRE_LEN);
    tfs_write_bare_varint(out, len);
}

void tfs_write_bytes(struct tfs_buffer *out, uint32_t number, struct tfs_slice bytes)
{
    tfs_write_header(out, number, bytes.len);
    tfs_buffer_append(out, bytes);
}

size_t tfs_write_begin(struct tfs_buffer *out, uint32_t number)
{
    tfs_write_header(out, number, 0);
    return out->len;
}

void tfs_write_end(struct tfs_buffer *out, size_t mark)
{
    size_t len = out->len - mark;
    size_t shift = tfs_varint_size(len) - 1; /* One byte of the length is there already. */
    if (!tfs_buffer_reserve(out, shift))
        return;
    if (shift > 0)
        memmove(out->data + mark + shift, out->data + mark, len);
    encode_varint(out->data + mark - 1, len);
    out->len += shift;
}

void tfs_write_rope(struct tfs_rope *out, uint32_t number, const struct tfs_rope *payload)
{
    char header[2 * TFS_LONGEST_VARINT];
    size_t len = encode_varint(header, (uint64_t)number << 3 | TFS_WIRE_LEN);
    len += encode_varint(header + len, payload->len);
    tfs_rope_copy(out, (struct tfs_slice){header, len});
    tfs_rope_borrow_rope(out, payload);
}
