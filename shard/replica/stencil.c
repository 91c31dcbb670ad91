#include "shard/replica/stencil.h"

#include <stdio.h>

#include "proto/writer.h"
#include "shard/graph/attr.h"
#include "shard/graph/graph.h"

enum {
    SHORTEST_BORROWED = 512, /* What is longer, such as a tensor, is not repeated in memory. */
    LARGEST_CHUNK = 16 * 1024 * 1024,
    LONGEST_HEADER = 11,
};

void tfs_stencil_init(struct tfs_stencil *stencil, struct tfs_rope *out)
{
    *stencil = (struct tfs_stencil){out, .runs.arena = out->arena, .fields.arena = out->arena};
}

static bool is_shared(const struct tfs_field *field, const char *const *dropped)
{
    if (field->type != TFS_WIRE_LEN || field->number > TFS_NODE_ATTR)
        return true;
    if (field->number != TFS_NODE_ATTR)
        return false;
    while (*dropped && !tfs_slice_is(tfs_wire_find_bytes(field->payload, TFS_ENTRY_KEY), *dropped))
        dropped++;
    return !*dropped;
}

void tfs_stencil_cut(struct tfs_stencil *stencil, const struct tfs_node *node,
                     const char *const *dropped)
{
    stencil->runs.count = stencil->runs.len = 0;
    struct tfs_slice in = node->bytes;
    for (struct tfs_field field; tfs_wire_take(&in, &field);) {
        if (is_shared(&field, dropped))
            tfs_rope_borrow(&stencil->runs, field.raw);
    }
    if (!tfs_rope_flatten(&stencil->runs, stencil->out->arena, &stencil->shared))
        stencil->out->failed = true;
}

/* These write to room that is there already, and return the new end. Every tag takes one byte. */

static inline char *put_header(char *at, uint32_t number, size_t len)
{
    *at++ = (char)(number << 3 | TFS_WIRE_LEN);
    for (; len >= 0x80; len >>= 7)
        *at++ = (char)(len | 0x80);
    *at++ = (char)len;
    return at;
}

static inline char *put(char *at, struct tfs_slice bytes)
{
    return bytes.len ? mempcpy(at, bytes.ptr, bytes.len) : at;
}

void tfs_stencil_input(struct tfs_stencil *stencil, struct tfs_copy_name source, int32_t port)
{
    char digits[sizeof ":2147483647"];
    size_t digit_count = port > 0 ? (size_t)snprintf(digits, sizeof digits, ":%d", port) : 0;
    size_t len = (port == TFS_CONTROL_PORT) + source.stem.len + source.suffix.len + digit_count;
    char *at = tfs_buffer_reserve(&stencil->fields, LONGEST_HEADER + len);
    if (!at)
        return;
    at = put_header(at, TFS_NODE_INPUT, len);
    if (port == TFS_CONTROL_PORT)
        *at++ = '^';
    at = put(put(put(at, source.stem), source.suffix), (struct tfs_slice){digits, digit_count});
    stencil->fields.len = (size_t)(at - stencil->fields.data);
}

void tfs_stencil_attr(struct tfs_stencil *stencil, const char *name, struct tfs_slice value)
{
    struct tfs_slice key = tfs_slice_of(name);
    size_t len =
        tfs_len_field_size(TFS_ENTRY_KEY, key.len) + tfs_len_field_size(TFS_ENTRY_VALUE, value.len);
    char *at = tfs_buffer_reserve(&stencil->fields, LONGEST_HEADER + len);
    if (!at)
        return;
    at = put_header(at, TFS_NODE_ATTR, len);
    at = put(put_header(at, TFS_ENTRY_KEY, key.len), key);
    at = put(put_header(at, TFS_ENTRY_VALUE, value.len), value);
    stencil->fields.len = (size_t)(at - stencil->fields.data);
}

void tfs_stencil_int_attr(struct tfs_stencil *stencil, const char *name, uint64_t value)
{
    char bytes[LONGEST_HEADER];
    struct tfs_buffer number = {bytes, .capacity = sizeof bytes};
    tfs_write_varint(&number, TFS_ATTR_INT, value);
    tfs_stencil_attr(stencil, name, tfs_buffer_slice(&number));
}

/* Appends `len` bytes to the output for the caller to fill in; NULL when out of memory. */
static char *extend(struct tfs_stencil *stencil, size_t len)
{
    struct tfs_rope *out = stencil->out;
    if (len > stencil->room) {
        size_t size = len + (stencil->written < LARGEST_CHUNK ? stencil->written : LARGEST_CHUNK);
        stencil->spare = out->failed ? NULL : tfs_arena_alloc(out->arena, size);
        stencil->room = stencil->spare ? size : 0;
    }
    char *start = stencil->spare;
    if (!start || stencil->fields.failed) {
        out->failed = true;
        return NULL;
    }
    tfs_rope_borrow(out, (struct tfs_slice){start, len});
    stencil->spare += len;
    stencil->room -= len;
    stencil->written += len;
    return start;
}

static void write_node(struct tfs_stencil *stencil, size_t mark, struct tfs_copy_name name,
                       struct tfs_slice op, struct tfs_slice device, struct tfs_slice shared)
{
    struct tfs_slice fields = tfs_slice_tail(tfs_buffer_slice(&stencil->fields), mark);
    size_t name_len = name.stem.len + name.suffix.len;
    size_t len = tfs_len_field_size(TFS_NODE_NAME, name_len) +
                 tfs_len_field_size(TFS_NODE_OP, op.len) + fields.len +
                 (device.len ? tfs_len_field_size(TFS_NODE_DEVICE, device.len) : 0) + shared.len;
    size_t borrowed = shared.len < SHORTEST_BORROWED ? 0 : shared.len;
    stencil->fields.len = mark;
    char *at = extend(stencil, tfs_len_field_size(TFS_GRAPH_NODE, len) - borrowed);
    if (!at)
        return;
    at = put_header(at, TFS_GRAPH_NODE, len);
    at = put(put(put_header(at, TFS_NODE_NAME, name_len), name.stem), name.suffix);
    at = put(put(put_header(at, TFS_NODE_OP, op.len), op), fields);
    if (device.len)
        at = put(put_header(at, TFS_NODE_DEVICE, device.len), device);
    if (borrowed)
        tfs_rope_borrow(stencil->out, shared);
    else
        put(at, shared);
}

void tfs_stencil_write_copy(struct tfs_stencil *stencil, struct tfs_copy_name name,
                            struct tfs_slice op, struct tfs_slice device)
{
    write_node(stencil, 0, name, op, device, stencil->shared);
}

void tfs_stencil_write_new(struct tfs_stencil *stencil, size_t mark, struct tfs_copy_name name,
                           struct tfs_slice op, struct tfs_slice device)
{
    write_node(stencil, mark, name, op, device, TFS_LITERAL(""));
}
