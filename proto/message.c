#include "proto/message.h"

#include "base/text.h"
#include "proto/writer.h"

/* protobuf-c recurses with no limit of its own. */
enum {
    DEEPEST_MESSAGE = 100
};

static enum tfs_wire_type wire_type_of(ProtobufCType type)
{
    switch (type) {
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_BYTES:
    case PROTOBUF_C_TYPE_MESSAGE:
        return TFS_WIRE_LEN;
    case PROTOBUF_C_TYPE_FIXED64:
    case PROTOBUF_C_TYPE_SFIXED64:
    case PROTOBUF_C_TYPE_DOUBLE:
        return TFS_WIRE_FIXED64;
    case PROTOBUF_C_TYPE_FIXED32:
    case PROTOBUF_C_TYPE_SFIXED32:
    case PROTOBUF_C_TYPE_FLOAT:
        return TFS_WIRE_FIXED32;
    default:
        return TFS_WIRE_VARINT;
    }
}

static bool is_single_message(const ProtobufCFieldDescriptor *known)
{
    return known->type == PROTOBUF_C_TYPE_MESSAGE && known->label != PROTOBUF_C_LABEL_REPEATED;
}

/* The standard skips groups and fields of the wrong wire type; protobuf-c fails on them. */
static bool is_readable(const ProtobufCFieldDescriptor *known, const struct tfs_field *field)
{
    if (!known)
        return field->type != TFS_WIRE_GROUP;
    return field->type == wire_type_of(known->type) ||
           (field->type == TFS_WIRE_LEN && known->label == PROTOBUF_C_LABEL_REPEATED);
}

/* Sets `irregular` if the message is valid but must be regularised before protobuf-c reads it. */
static enum tfs_code check(const ProtobufCMessageDescriptor *descriptor, struct tfs_slice bytes,
                           int depth, bool *irregular, struct tfs_error *err)
{
    if (depth > DEEPEST_MESSAGE)
        return tfs_fail(err, TFS_INVALID_ARGUMENT, "messages nest more than %d deep",
                        DEEPEST_MESSAGE);
    uint64_t seen = 0; /* Bits shared between fields only cause a needless regularising. */
    while (bytes.len > 0) {
        struct tfs_field field;
        TFS_TRY(tfs_wire_next(&bytes, &field, err));
        const ProtobufCFieldDescriptor *known =
            protobuf_c_message_descriptor_get_field(descriptor, field.number);
        if (!is_readable(known, &field)) {
            *irregular = true;
        } else if (known && known->type == PROTOBUF_C_TYPE_MESSAGE) {
            uint64_t bit = (uint64_t)is_single_message(known) << (field.number % 64);
            *irregular |= (seen & bit) != 0;
            seen |= bit;
            TFS_TRY(check(known->descriptor, field.payload, depth + 1, irregular, err));
        } else if (known && known->type == PROTOBUF_C_TYPE_STRING &&
                   (!tfs_utf8_valid(field.payload) ||
                    memchr(field.payload.ptr, '\0', field.payload.len))) {
            return tfs_fail(err, TFS_INVALID_ARGUMENT, "%s must be UTF-8 text with no NUL, not %s",
                            known->name, TFS_QUOTE(field.payload));
        }
    }
    return TFS_OK;
}

static void regularise(const ProtobufCMessageDescriptor *descriptor, struct tfs_slice bytes,
                       struct tfs_buffer *out);

static void regularise_field(const ProtobufCFieldDescriptor *known, struct tfs_slice payload,
                             struct tfs_buffer *out)
{
    size_t mark = tfs_write_begin(out, known->id);
    regularise(known->descriptor, payload, out);
    tfs_write_end(out, mark);
}

/* Drops unreadable fields, and joins the repeats of each singular sub-message. */
static void regularise(const ProtobufCMessageDescriptor *descriptor, struct tfs_slice bytes,
                       struct tfs_buffer *out)
{
    struct tfs_field field;
    for (struct tfs_slice rest = bytes; tfs_wire_take(&rest, &field);) {
        const ProtobufCFieldDescriptor *known =
            protobuf_c_message_descriptor_get_field(descriptor, field.number);
        if (!is_readable(known, &field) || (known && is_single_message(known)))
            continue;
        if (known && known->type == PROTOBUF_C_TYPE_MESSAGE)
            regularise_field(known, field.payload, out);
        else
            tfs_buffer_append(out, field.raw);
    }
    for (unsigned i = 0; i < descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *known = &descriptor->fields[i];
        if (!is_single_message(known) || !tfs_wire_find(bytes, known->id, TFS_WIRE_LEN, &field))
            continue;
        struct tfs_buffer joined = {.arena = out->arena};
        for (struct tfs_slice rest = bytes; tfs_wire_take(&rest, &field);) {
            if (tfs_field_is(&field, known->id, TFS_WIRE_LEN))
                tfs_buffer_append(&joined, field.payload);
        }
        out->failed |= joined.failed;
        regularise_field(known, tfs_buffer_slice(&joined), out);
    }
}

struct allocator {
    struct tfs_arena *arena;
    bool failed;
};

static void *allocate(void *data, size_t size)
{
    struct allocator *allocator = data;
    void *memory = tfs_arena_alloc(allocator->arena, size);
    allocator->failed |= !memory;
    return memory;
}

static void leave_to_arena(void *data, void *memory)
{
    (void)data;
    (void)memory;
}

enum tfs_code tfs_message_unpack(const ProtobufCMessageDescriptor *descriptor,
                                 struct tfs_slice bytes, struct tfs_arena *arena, void *out,
                                 struct tfs_error *err)
{
    bool irregular = false;
    if (check(descriptor, bytes, 1, &irregular, err) != TFS_OK) {
        tfs_error_prefix(err, "not a valid %s", descriptor->short_name);
        return TFS_INVALID_ARGUMENT;
    }
    if (irregular) {
        struct tfs_buffer regular = {.arena = arena};
        regularise(descriptor, bytes, &regular);
        if (regular.failed)
            return tfs_out_of_memory(err);
        bytes = tfs_buffer_slice(&regular);
    }

    struct allocator state = {arena, false};
    ProtobufCAllocator allocator = {allocate, leave_to_arena, &state};
    ProtobufCMessage *message =
        protobuf_c_message_unpack(descriptor, &allocator, bytes.len, (const uint8_t *)bytes.ptr);
    if (state.failed)
        return tfs_out_of_memory(err);
    if (!message)
        return tfs_fail(err, TFS_INVALID_ARGUMENT,
                        "not a valid %s: a tag or a packed field is damaged",
                        descriptor->short_name);
    memcpy(out, &message, sizeof message);
    return TFS_OK;
}

void tfs_message_pack(const ProtobufCMessage *message, struct tfs_buffer *out)
{
    char *end = tfs_buffer_reserve(out, protobuf_c_message_get_packed_size(message));
    if (end)
        out->len += protobuf_c_message_pack(message, (uint8_t *)end);
}
