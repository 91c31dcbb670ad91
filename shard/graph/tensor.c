#include "shard/graph/tensor.h"

#include <endian.h>

#include "proto/writer.h"

enum {
    SHAPE_DIMENSION = 2,
    SHAPE_UNKNOWN_RANK = 3,
    DIMENSION_SIZE = 1,
    TENSOR_DTYPE = 1,
    TENSOR_SHAPE = 2,
    TENSOR_CONTENT = 4,
    TENSOR_INT32 = 7,
    TENSOR_STRING = 8,
    TENSOR_INT64 = 10,
    TENSOR_BOOL = 11,
    SHORTEST_BORROWED_RUN = 512,
};

struct tfs_shape tfs_shape_read(struct tfs_slice shape)
{
    struct tfs_shape out = {.rank = 0, .rows = -1, .elements = 1};
    for (struct tfs_field field; tfs_wire_take(&shape, &field);) {
        if (tfs_field_is(&field, SHAPE_UNKNOWN_RANK, TFS_WIRE_VARINT) && field.value)
            return (struct tfs_shape){-1, -1, -1};
        if (!tfs_field_is(&field, SHAPE_DIMENSION, TFS_WIRE_LEN))
            continue;
        int64_t size = (int64_t)tfs_wire_find_varint(field.payload, DIMENSION_SIZE);
        if (out.rank++ == 0 && size >= 0)
            out.rows = size;
        if (size < 0 || out.elements < 0 ||
            __builtin_mul_overflow(out.elements, size, &out.elements))
            out.elements = -1;
    }
    return out;
}

void tfs_shape_write_rows(struct tfs_buffer *out, struct tfs_slice shape, int64_t rows)
{
    bool first = true;
    for (struct tfs_field field; tfs_wire_take(&shape, &field);) {
        if (first && tfs_field_is(&field, SHAPE_DIMENSION, TFS_WIRE_LEN)) {
            size_t mark = tfs_write_begin(out, SHAPE_DIMENSION);
            tfs_write_varint(out, DIMENSION_SIZE, (uint64_t)rows);
            tfs_write_end(out, mark);
            first = false;
        } else {
            tfs_buffer_append(out, field.raw);
        }
    }
}

bool tfs_const_tensor(const struct tfs_node *node, struct tfs_tensor *out)
{
    struct tfs_field field;
    if (!node || !tfs_slice_is(node->op, "Const") ||
        !tfs_wire_find(tfs_attr_find(node, "value"), TFS_ATTR_TENSOR, TFS_WIRE_LEN, &field))
        return false;
    *out = (struct tfs_tensor){.bytes = field.payload};
    struct tfs_slice in = field.payload;
    while (tfs_wire_take(&in, &field)) {
        if (tfs_field_is(&field, TENSOR_DTYPE, TFS_WIRE_VARINT))
            out->dtype = field.value;
        else if (tfs_field_is(&field, TENSOR_SHAPE, TFS_WIRE_LEN))
            out->shape = field.payload;
        else if (tfs_field_is(&field, TENSOR_CONTENT, TFS_WIRE_LEN))
            out->content = field.payload;
    }
    return in.len == 0;
}

static uint32_t typed_field(uint64_t dtype)
{
    return dtype == TFS_DT_INT64   ? TENSOR_INT64
           : dtype == TFS_DT_INT32 ? TENSOR_INT32
                                   : TENSOR_BOOL;
}

/* Packed or not. A tensor that lists no value holds zeros. */
static uint64_t first_typed_value(const struct tfs_tensor *tensor)
{
    struct tfs_slice in = tensor->bytes;
    for (struct tfs_field field; tfs_wire_take(&in, &field);) {
        if (field.number == typed_field(tensor->dtype) &&
            (field.type == TFS_WIRE_VARINT || tfs_wire_varint(&field.payload, &field.value)))
            return field.value;
    }
    return 0;
}

bool tfs_const_int(const struct tfs_node *node, int64_t *out)
{
    struct tfs_tensor tensor;
    if (!tfs_const_tensor(node, &tensor) || tfs_shape_read(tensor.shape).elements != 1)
        return false;
    size_t width = tensor.dtype == TFS_DT_INT64   ? sizeof(int64_t)
                   : tensor.dtype == TFS_DT_INT32 ? sizeof(int32_t)
                                                  : tensor.dtype == TFS_DT_BOOL;
    uint64_t bits = 0;
    if (width == 0 || (tensor.content.len != 0 && tensor.content.len != width))
        return false;
    if (tensor.content.len > 0)
        memcpy(&bits, tensor.content.ptr, width);
    bits = tensor.content.len > 0 ? le64toh(bits) : first_typed_value(&tensor);
    *out = tensor.dtype == TFS_DT_INT32 ? (int32_t)bits : (int64_t)bits;
    return true;
}

bool tfs_const_string(const struct tfs_node *node, struct tfs_slice *out)
{
    struct tfs_tensor tensor;
    if (!tfs_const_tensor(node, &tensor) || tensor.dtype != TFS_DT_STRING ||
        tfs_shape_read(tensor.shape).elements != 1)
        return false;
    uint64_t len;
    *out = tensor.content;
    if (out->len > 0)
        return tfs_wire_varint(out, &len) && len == out->len;
    *out = tfs_wire_find_bytes(tensor.bytes, TENSOR_STRING);
    return true;
}

static size_t begin_scalar(struct tfs_buffer *value, enum tfs_dtype dtype)
{
    size_t mark = tfs_write_begin(value, TFS_ATTR_TENSOR);
    tfs_write_varint(value, TENSOR_DTYPE, dtype);
    tfs_write_header(value, TENSOR_SHAPE, 0);
    return mark;
}

struct tfs_slice tfs_value_of_int(struct tfs_arena *arena, enum tfs_dtype dtype, int64_t number)
{
    struct tfs_buffer value = {.arena = arena};
    size_t mark = begin_scalar(&value, dtype);
    tfs_write_varint(&value, typed_field(dtype), (uint64_t)number);
    tfs_write_end(&value, mark);
    return tfs_attr_of_buffer(&value);
}

struct tfs_slice tfs_value_of_string(struct tfs_arena *arena, struct tfs_slice text)
{
    struct tfs_buffer value = {.arena = arena};
    size_t mark = begin_scalar(&value, TFS_DT_STRING);
    tfs_write_bytes(&value, TENSOR_STRING, text);
    tfs_write_end(&value, mark);
    return tfs_attr_of_buffer(&value);
}

int64_t tfs_deal_size(struct tfs_deal deal, int64_t rows)
{
    int64_t blocks = rows / deal.block, next_hand = blocks % deal.hands;
    return (blocks / deal.hands + (deal.hand < next_hand)) * deal.block +
           (deal.hand == next_hand ? rows % deal.block : 0);
}

/* The content of a string tensor is the length of every string, then all of their bytes. Returns
 * where those start, or 0 if the lengths do not add up. */
static size_t find_string_bytes(struct tfs_slice content, int64_t count)
{
    struct tfs_slice rest = content;
    uint64_t total = 0;
    for (uint64_t len; count > 0; count--, total += len) {
        if (!tfs_wire_varint(&rest, &len) || len > content.len)
            return 0;
    }
    return total == rest.len ? content.len - rest.len : 0;
}

bool tfs_tensor_can_deal(const struct tfs_tensor *tensor)
{
    struct tfs_shape shape = tfs_shape_read(tensor->shape);
    if (shape.rows <= 0 || shape.elements <= 0 || tensor->content.len == 0 ||
        tensor->dtype == TFS_DT_VARIANT || tensor->dtype == TFS_DT_RESOURCE)
        return false;
    if (tensor->dtype == TFS_DT_STRING)
        return find_string_bytes(tensor->content, shape.elements) > 0;
    return tensor->content.len % (uint64_t)shape.elements == 0;
}

static void deal_numbers(struct tfs_slice content, int64_t rows, struct tfs_deal deal,
                         struct tfs_rope *out)
{
    size_t width = content.len / (size_t)rows;
    size_t run = width * (size_t)(deal.block < rows ? deal.block : rows);
    struct tfs_buffer copy = {.arena = out->arena};
    if (run < SHORTEST_BORROWED_RUN)
        tfs_buffer_reserve(&copy, width * (size_t)tfs_deal_size(deal, rows));
    for (int64_t turn = deal.hand; turn <= (rows - 1) / deal.block; turn += deal.hands) {
        struct tfs_slice rest = tfs_slice_tail(content, (size_t)turn * run);
        struct tfs_slice piece = tfs_slice_head(rest, run < rest.len ? run : rest.len);
        if (run < SHORTEST_BORROWED_RUN)
            tfs_buffer_append(&copy, piece);
        else
            tfs_rope_borrow(out, piece);
    }
    tfs_rope_borrow_buffer(out, &copy);
}

static void deal_strings(struct tfs_slice content, struct tfs_shape shape, struct tfs_deal deal,
                         struct tfs_rope *out)
{
    struct tfs_slice bytes = tfs_slice_tail(content, find_string_bytes(content, shape.elements));
    struct tfs_buffer lengths = {.arena = out->arena};
    struct tfs_rope strings = {.arena = out->arena};
    for (int64_t i = 0, per_row = shape.elements / shape.rows; i < shape.elements; i++) {
        uint64_t len = 0;
        tfs_wire_varint(&content, &len);
        if (i / per_row / deal.block % deal.hands == deal.hand) {
            tfs_write_bare_varint(&lengths, len);
            tfs_rope_borrow(&strings, tfs_slice_head(bytes, len));
        }
        bytes = tfs_slice_tail(bytes, len);
    }
    tfs_rope_borrow_buffer(out, &lengths);
    tfs_rope_borrow_rope(out, &strings);
}

void tfs_tensor_deal(const struct tfs_tensor *tensor, struct tfs_deal deal, struct tfs_rope *out)
{
    struct tfs_shape shape = tfs_shape_read(tensor->shape);
    struct tfs_rope content = {.arena = out->arena}, whole = {.arena = out->arena};
    if (tensor->dtype == TFS_DT_STRING)
        deal_strings(tensor->content, shape, deal, &content);
    else
        deal_numbers(tensor->content, shape.rows, deal, &content);

    struct tfs_buffer head = {.arena = out->arena};
    tfs_write_varint(&head, TENSOR_DTYPE, tensor->dtype);
    size_t mark = tfs_write_begin(&head, TENSOR_SHAPE);
    tfs_shape_write_rows(&head, tensor->shape, tfs_deal_size(deal, shape.rows));
    tfs_write_end(&head, mark);
    tfs_rope_borrow_buffer(&whole, &head);
    tfs_write_rope(&whole, TENSOR_CONTENT, &content);
    tfs_write_rope(out, TFS_ATTR_TENSOR, &whole);
}
