#include <gnutls/gnutls.h>
#include <inttypes.h>

#include "proto/json.h"

#define MEMBER(type, message, offset) (*(type const *)((const char *)(message) + (offset)))

static json_t *json_of_bytes(ProtobufCBinaryData bytes)
{
    gnutls_datum_t raw = {bytes.data, (unsigned)bytes.len}, encoded;
    if (bytes.len == 0)
        return json_string("");
    if (gnutls_base64_encode2(&raw, &encoded) != GNUTLS_E_SUCCESS)
        return NULL;
    json_t *string = json_stringn((char *)encoded.data, encoded.size);
    gnutls_free(encoded.data);
    return string;
}

static json_t *json_of_string(const char *text)
{
    json_t *string = json_string(text ? text : "");
    return string ? string : json_string(TFS_QUOTE_STRING(text)); /* It was not UTF-8. */
}

static json_t *json_of_enum(const ProtobufCEnumDescriptor *descriptor, int number)
{
    const ProtobufCEnumValue *value = protobuf_c_enum_descriptor_get_value(descriptor, number);
    return value ? json_string(value->name) : json_integer(number);
}

/* Element `i` of the array at `values`; a singular field is an array of one. */
static json_t *json_of_value(const ProtobufCFieldDescriptor *field, const void *values, size_t i)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT32:
    case PROTOBUF_C_TYPE_SINT32:
    case PROTOBUF_C_TYPE_SFIXED32:
        return json_integer(((const int32_t *)values)[i]);
    case PROTOBUF_C_TYPE_UINT32:
    case PROTOBUF_C_TYPE_FIXED32:
        return json_integer(((const uint32_t *)values)[i]);
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_SFIXED64:
        return json_sprintf("%" PRId64, ((const int64_t *)values)[i]);
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
        return json_sprintf("%" PRIu64, ((const uint64_t *)values)[i]);
    case PROTOBUF_C_TYPE_FLOAT:
        return json_real(((const float *)values)[i]);
    case PROTOBUF_C_TYPE_DOUBLE:
        return json_real(((const double *)values)[i]);
    case PROTOBUF_C_TYPE_BOOL:
        return json_boolean(((const protobuf_c_boolean *)values)[i]);
    case PROTOBUF_C_TYPE_ENUM:
        return json_of_enum(field->descriptor, ((const int *)values)[i]);
    case PROTOBUF_C_TYPE_STRING:
        return json_of_string(((const char *const *)values)[i]);
    case PROTOBUF_C_TYPE_BYTES:
        return json_of_bytes(((const ProtobufCBinaryData *)values)[i]);
    case PROTOBUF_C_TYPE_MESSAGE:
        return tfs_json_of_message(((const ProtobufCMessage *const *)values)[i]);
    }
    return NULL;
}

static json_t *json_of_field(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
    if (field->label != PROTOBUF_C_LABEL_REPEATED)
        return json_of_value(field, (const char *)message + field->offset, 0);
    json_t *array = json_array();
    const void *values = MEMBER(void *, message, field->offset);
    for (size_t i = 0; i < MEMBER(size_t, message, field->quantifier_offset); i++) {
        if (json_array_append_new(array, json_of_value(field, values, i)) != 0) {
            json_decref(array);
            return NULL;
        }
    }
    return array;
}

static bool is_absent(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
        return MEMBER(uint32_t, message, field->quantifier_offset) != field->id;
    return field->type == PROTOBUF_C_TYPE_MESSAGE && field->label != PROTOBUF_C_LABEL_REPEATED &&
           !MEMBER(void *, message, field->offset);
}

json_t *tfs_json_of_message(const ProtobufCMessage *message)
{
    json_t *object = json_object();
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        if (!is_absent(message, field) &&
            json_object_set_new_nocheck(object, field->name, json_of_field(message, field)) != 0) {
            json_decref(object);
            return NULL;
        }
    }
    return object;
}

static int append(const char *bytes, size_t len, void *buffer)
{
    tfs_buffer_append(buffer, (struct tfs_slice){bytes, len});
    return 0;
}

void tfs_json_print(const ProtobufCMessage *message, struct tfs_buffer *out)
{
    json_t *object = tfs_json_of_message(message);
    if (!object || json_dump_callback(object, append, out, 0) != 0)
        out->failed = true;
    tfs_buffer_append(out, TFS_LITERAL("\n"));
    json_decref(object);
}

enum tfs_code tfs_wire_to_json(const ProtobufCMessageDescriptor *descriptor, struct tfs_slice bytes,
                               struct tfs_buffer *out, struct tfs_error *err)
{
    struct tfs_arena scratch = {0};
    const ProtobufCMessage *message;
    enum tfs_code code = tfs_message_unpack(descriptor, bytes, &scratch, &message, err);
    if (code == TFS_OK)
        tfs_json_print(message, out);
    tfs_arena_free(&scratch);
    return code == TFS_OK && out->failed ? tfs_out_of_memory(err) : code;
}
