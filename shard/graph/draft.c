#include "shard/graph/draft.h"

#include "proto/writer.h"

enum {
    SHORTEST_BORROWED = 256,
    SMALLEST_CHUNK = 1024,
    LARGEST_CHUNK = 256 * 1024,
    LONGEST_HEADER = 11,
};

/* Hands the bytes that were copied since the last time over to the rope. */
static void flush(struct tfs_node_writer *writer)
{
    struct tfs_buffer *chunk = &writer->chunk;
    if (chunk->len == 0)
        return;
    tfs_rope_borrow(&writer->rope, tfs_buffer_slice(chunk));
    *chunk =
        (struct tfs_buffer){chunk->data + chunk->len, .capacity = chunk->capacity - chunk->len};
}

/* A chunk never grows, since the rope points into it. False when out of memory. */
static inline bool make_room(struct tfs_node_writer *writer, size_t len)
{
    if (len <= writer->chunk.capacity - writer->chunk.len)
        return true;
    flush(writer);
    size_t size = writer->rope.len < LARGEST_CHUNK ? writer->rope.len : LARGEST_CHUNK;
    size += SMALLEST_CHUNK + len;
    char *data = tfs_arena_alloc(writer->rope.arena, size);
    writer->chunk = (struct tfs_buffer){data, .capacity = data ? size : 0};
    writer->rope.failed |= !data;
    return data;
}

static inline void put_copy(struct tfs_node_writer *writer, struct tfs_slice bytes)
{
    if (bytes.len == 0)
        return;
    if (!bytes.ptr) {
        writer->rope.failed = true;
    } else if (make_room(writer, bytes.len)) {
        memcpy(writer->chunk.data + writer->chunk.len, bytes.ptr, bytes.len);
        writer->chunk.len += bytes.len;
    }
}

/* Each function below returns the size of what it puts. With no writer, it only measures. */

/* Every field number here fits in a tag of one byte. */
static inline size_t put_header(struct tfs_node_writer *writer, uint32_t number, size_t len)
{
    if (writer && make_room(writer, LONGEST_HEADER)) {
        struct tfs_buffer *chunk = &writer->chunk;
        chunk->data[chunk->len++] = (char)(number << 3 | TFS_WIRE_LEN);
        if (len < 0x80)
            chunk->data[chunk->len++] = (char)len;
        else
            tfs_write_bare_varint(chunk, len);
    }
    return len < 0x80 ? 2 : 1 + tfs_varint_size(len);
}

static size_t put_bytes(struct tfs_node_writer *writer, uint32_t number, struct tfs_slice bytes)
{
    size_t size = put_header(writer, number, bytes.len) + bytes.len;
    if (writer)
        put_copy(writer, bytes);
    return size;
}

static size_t put_kept(struct tfs_node_writer *writer, struct tfs_slice run)
{
    if (writer && run.len < SHORTEST_BORROWED) {
        put_copy(writer, run);
    } else if (writer) {
        flush(writer);
        tfs_rope_borrow(&writer->rope, run);
    }
    return run.len;
}

static size_t put_attr(struct tfs_node_writer *writer, const struct tfs_draft_attr *attr)
{
    if (!attr->value.ptr && attr->value.len == 0)
        return 0;
    size_t value_len = attr->value.len + (attr->tail ? attr->tail->len : 0);
    size_t entry_len = tfs_len_field_size(TFS_ENTRY_KEY, attr->name.len) +
                       tfs_len_field_size(TFS_ENTRY_VALUE, value_len);
    if (writer) {
        put_header(writer, TFS_NODE_ATTR, entry_len);
        put_bytes(writer, TFS_ENTRY_KEY, attr->name);
        put_header(writer, TFS_ENTRY_VALUE, value_len);
        put_copy(writer, attr->value);
        if (attr->tail) {
            flush(writer);
            tfs_rope_borrow_rope(&writer->rope, attr->tail);
        }
    }
    return tfs_len_field_size(TFS_NODE_ATTR, entry_len);
}

static bool sets_attr(const struct tfs_draft *draft, struct tfs_slice entry)
{
    struct tfs_slice name = tfs_wire_find_bytes(entry, TFS_ENTRY_KEY);
    for (size_t i = 0; i < draft->attr_count; i++) {
        if (tfs_slice_equal(draft->attrs[i].name, name))
            return true;
    }
    return false;
}

/* Whether a field of the base is written anew, rather than kept. */
static bool is_replaced(const struct tfs_draft *draft, const struct tfs_field *field)
{
    if (field->type != TFS_WIRE_LEN || field->number > TFS_NODE_ATTR)
        return false;
    if (field->number == TFS_NODE_INPUT)
        return draft->inputs != NULL;
    return field->number != TFS_NODE_ATTR ||
           (draft->attr_count && sets_attr(draft, field->payload));
}

static size_t put_base(struct tfs_node_writer *writer, const struct tfs_draft *draft)
{
    size_t size = 0;
    struct tfs_slice in = draft->base->bytes, run = {in.ptr, 0};
    for (struct tfs_field field; tfs_wire_take(&in, &field);) {
        if (is_replaced(draft, &field)) {
            size += put_kept(writer, run);
            run = (struct tfs_slice){in.ptr, 0};
        } else {
            run.len += field.raw.len;
        }
    }
    return size + put_kept(writer, run);
}

static size_t put_text(struct tfs_node_writer *writer, uint32_t number, struct tfs_slice text,
                       struct tfs_slice inherited)
{
    if (!text.ptr && text.len == 0)
        text = inherited;
    return text.len > 0 ? put_bytes(writer, number, text) : 0;
}

static size_t put_node(struct tfs_node_writer *writer, const struct tfs_draft *draft)
{
    static const struct tfs_node blank;
    const struct tfs_node *base = draft->base ? draft->base : &blank;
    size_t size = put_text(writer, TFS_NODE_NAME, draft->name, base->name);
    size += put_text(writer, TFS_NODE_OP, draft->op, base->op);
    for (size_t i = 0; i < draft->input_count; i++)
        size += put_bytes(writer, TFS_NODE_INPUT, draft->inputs[i]);
    size += put_text(writer, TFS_NODE_DEVICE, draft->device, base->device);
    if (draft->base)
        size += put_base(writer, draft);
    for (size_t i = 0; i < draft->attr_count; i++)
        size += put_attr(writer, &draft->attrs[i]);
    return size;
}

void tfs_draft_write(struct tfs_node_writer *writer, uint32_t number, const struct tfs_draft *draft)
{
    put_header(writer, number, put_node(NULL, draft));
    put_node(writer, draft);
    flush(writer);
}
