/* The protobuf wire format, read in place. Knows no schema, and never allocates or recurses.
 *
 * Any field may repeat, in any order: the last scalar wins and sub-messages merge. A known number
 * with another wire type is an unknown field, so test both, with tfs_field_is. */
#pragma once

#include <stdint.h>

#include "base/error.h"

enum {
    TFS_LONGEST_VARINT = 10
};

enum tfs_wire_type {
    TFS_WIRE_VARINT,
    TFS_WIRE_FIXED64,
    TFS_WIRE_LEN,
    TFS_WIRE_GROUP,
    TFS_WIRE_GROUP_END,
    TFS_WIRE_FIXED32,
};

struct tfs_field {
    uint32_t number;
    enum tfs_wire_type type;
    uint64_t value;           /* Of a varint or fixed field. */
    struct tfs_slice payload; /* Of a length-delimited field; otherwise empty. */
    struct tfs_slice raw;     /* The whole field, tag included. */
};

static inline bool tfs_field_is(const struct tfs_field *field, uint32_t number,
                                enum tfs_wire_type type)
{
    return field->number == number && field->type == type;
}

/* Reads a bare varint, as in a packed field. False if it is cut short or over ten bytes long. */
bool tfs_wire_varint(struct tfs_slice *in, uint64_t *value);

/* The general case of tfs_wire_next. `err` may be NULL. */
enum tfs_code tfs_wire_parse(struct tfs_slice *in, struct tfs_field *out, struct tfs_error *err);

/* Reads the field at the front of `in` and advances `in` past it. The slices in `out` borrow from
 * the input. Returns TFS_INVALID_ARGUMENT, leaving `in` unchanged, if the field is damaged. */
static inline enum tfs_code tfs_wire_next(struct tfs_slice *in, struct tfs_field *out,
                                          struct tfs_error *err)
{
    /* Nearly every field of a graph has a one-byte tag and a length below 16,384. */
    const unsigned char *at = (const unsigned char *)in->ptr;
    if (in->len >= 3 && (at[0] & 0x87) == TFS_WIRE_LEN && at[0] >= 8 && (at[1] & at[2]) < 0x80) {
        size_t header = at[1] < 0x80 ? 2 : 3;
        size_t len = at[1] < 0x80 ? at[1] : (at[1] & 0x7fU) | (size_t)at[2] << 7;
        if (header + len <= in->len) {
            *out = (struct tfs_field){
                at[0] >> 3, TFS_WIRE_LEN, 0, {in->ptr + header, len}, {in->ptr, header + len}};
            *in = (struct tfs_slice){in->ptr + header + len, in->len - header - len};
            return TFS_OK;
        }
    }
    /* Most of the rest are small numbers: types, dimensions and flags. */
    if (in->len >= 2 && (at[0] & 0x87) == TFS_WIRE_VARINT && at[0] >= 8 && at[1] < 0x80) {
        *out = (struct tfs_field){at[0] >> 3, TFS_WIRE_VARINT, at[1], {"", 0}, {in->ptr, 2}};
        *in = (struct tfs_slice){in->ptr + 2, in->len - 2};
        return TFS_OK;
    }
    /* Copies keep the caller's variables out of memory on the paths above. */
    struct tfs_slice rest = *in;
    struct tfs_field field = {0};
    enum tfs_code code = tfs_wire_parse(&rest, &field, err);
    *in = rest;
    *out = field;
    return code;
}

/* For `while` loops. False at the end, or at damage, which leaves `in` not empty. */
static inline bool tfs_wire_take(struct tfs_slice *in, struct tfs_field *out)
{
    return in->len > 0 && tfs_wire_next(in, out, NULL) == TFS_OK;
}

/* Checks that every top-level field of `message` is whole. */
enum tfs_code tfs_wire_check(struct tfs_slice message, struct tfs_error *err);

/* The last such field before any damage. False, leaving `out` alone, if there is none. */
bool tfs_wire_find(struct tfs_slice message, uint32_t number, enum tfs_wire_type type,
                   struct tfs_field *out);

/* The same, with proto3's default (empty, or 0) for a field that is absent. */
struct tfs_slice tfs_wire_find_bytes(struct tfs_slice message, uint32_t number);
uint64_t tfs_wire_find_varint(struct tfs_slice message, uint32_t number);
