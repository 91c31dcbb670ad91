#include <ctype.h>
#include <gnutls/gnutls.h>
#include <stdio.h>

#include "base/text.h"
#include "proto/json.h"
#include "proto/writer.h"

static struct tfs_slice text_of(const json_t *string)
{
    return (struct tfs_slice){json_string_value(string), json_string_length(string)};
}

static bool is_camel_case_of(struct tfs_slice typed, const char *name)
{
    for (size_t i = 0; i < typed.len; i++, name++) {
        bool word_start = *name == '_';
        name += word_start;
        if (!*name || typed.ptr[i] != (word_start ? toupper(*name) : *name))
            return false;
    }
    return !*name;
}

static enum tfs_code find_field(const ProtobufCMessageDescriptor *descriptor, struct tfs_slice name,
                                const ProtobufCFieldDescriptor **out, struct tfs_error *err)
{
    for (unsigned i = 0; i < descriptor->n_fields; i++) {
        *out = &descriptor->fields[i];
        if (tfs_slice_is(name, (*out)->name) || is_camel_case_of(name, (*out)->name))
            return TFS_OK;
    }
    struct tfs_nearest nearest = {.typed = name};
    for (unsigned i = 0; i < descriptor->n_fields; i++)
        tfs_nearest_offer(&nearest, descriptor->fields[i].name);
    if (!nearest.name)
        return tfs_fail(err, TFS_INVALID_ARGUMENT, "unknown field %s; this request takes none",
                        TFS_QUOTE(name));
    return tfs_fail(err, TFS_INVALID_ARGUMENT, "unknown field %s; the nearest is '%s'",
                    TFS_QUOTE(name), nearest.name);
}

static bool parse_signed(struct tfs_slice text, int64_t min, int64_t max, uint64_t *bits)
{
    return tfs_parse_int(text, min, max, (int64_t *)bits);
}

static bool parse_enum(const ProtobufCEnumDescriptor *descriptor, struct tfs_slice text,
                       uint64_t *bits)
{
    for (unsigned i = 0; i < descriptor->n_values; i++) {
        if (tfs_slice_is_anycase(text, descriptor->values[i].name)) {
            *bits = (uint64_t)descriptor->values[i].value;
            return true;
        }
    }
    return parse_signed(text, INT32_MIN, INT32_MAX, bits);
}

static bool parse_bool(struct tfs_slice text, uint64_t *bits)
{
    *bits = tfs_slice_is_anycase(text, "true") || tfs_slice_is(text, "1");
    return *bits || tfs_slice_is_anycase(text, "false") || tfs_slice_is(text, "0");
}

/* Returns NULL, or what the text should have been. */
static const char *parse_number(const ProtobufCFieldDescriptor *field, struct tfs_slice text,
                                uint64_t *bits)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_BOOL:
        return parse_bool(text, bits) ? NULL : "true or false";
    case PROTOBUF_C_TYPE_ENUM:
        return parse_enum(field->descriptor, text, bits) ? NULL : "one of its names or a number";
    case PROTOBUF_C_TYPE_INT32:
        return parse_signed(text, INT32_MIN, INT32_MAX, bits) ? NULL : "a 32-bit whole number";
    case PROTOBUF_C_TYPE_UINT32:
        return parse_signed(text, 0, UINT32_MAX, bits) ? NULL : "an unsigned 32-bit number";
    case PROTOBUF_C_TYPE_INT64:
        return parse_signed(text, INT64_MIN, INT64_MAX, bits) ? NULL : "a 64-bit whole number";
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
        return tfs_parse_uint(text, bits) ? NULL : "an unsigned 64-bit number";
    default:
        return field->type == PROTOBUF_C_TYPE_MESSAGE ? "a JSON object" : "sent as protobuf";
    }
}

static enum tfs_code write_base64(const ProtobufCFieldDescriptor *field, struct tfs_slice text,
                                  struct tfs_buffer *out, struct tfs_error *err)
{
    gnutls_datum_t encoded = {(unsigned char *)text.ptr, (unsigned)text.len}, decoded = {0};
    if (text.len > 0 && gnutls_base64_decode2(&encoded, &decoded) != GNUTLS_E_SUCCESS)
        return tfs_fail(err, TFS_INVALID_ARGUMENT, "%s must be base64, not %s", field->name,
                        TFS_QUOTE(text));
    tfs_write_bytes(out, field->id, (struct tfs_slice){(char *)decoded.data, decoded.size});
    gnutls_free(decoded.data);
    return TFS_OK;
}

static enum tfs_code write_text(const ProtobufCFieldDescriptor *field, struct tfs_slice text,
                                struct tfs_buffer *out, struct tfs_error *err)
{
    if (field->type == PROTOBUF_C_TYPE_BYTES)
        return write_base64(field, text, out, err);
    if (field->type == PROTOBUF_C_TYPE_STRING) {
        tfs_write_bytes(out, field->id, text);
        return TFS_OK;
    }
    uint64_t bits = 0;
    const char *wanted = parse_number(field, text, &bits);
    if (wanted)
        return tfs_fail(err, TFS_INVALID_ARGUMENT, "%s must be %s, not %s", field->name, wanted,
                        TFS_QUOTE(text));
    if (field->type == PROTOBUF_C_TYPE_FIXED64)
        tfs_write_fixed64(out, field->id, bits);
    else
        tfs_write_varint(out, field->id, bits);
    return TFS_OK;
}

static enum tfs_code write_object(const ProtobufCMessageDescriptor *descriptor, json_t *object,
                                  struct tfs_buffer *out, struct tfs_error *err);

static enum tfs_code write_value(const ProtobufCFieldDescriptor *field, json_t *value,
                                 struct tfs_buffer *out, struct tfs_error *err)
{
    if (json_is_string(value))
        return write_text(field, text_of(value), out, err);
    if (json_is_object(value) && field->type == PROTOBUF_C_TYPE_MESSAGE) {
        size_t mark = tfs_write_begin(out, field->id);
        if (write_object(field->descriptor, value, out, err) != TFS_OK)
            return tfs_error_prefix(err, "in %s", field->name);
        tfs_write_end(out, mark);
        return TFS_OK;
    }
    if (field->type == PROTOBUF_C_TYPE_STRING || field->type == PROTOBUF_C_TYPE_BYTES)
        return tfs_fail(err, TFS_INVALID_ARGUMENT, "%s must be a string, in double quotes",
                        field->name);

    char text[32];
    if (json_is_integer(value))
        snprintf(text, sizeof text, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_real(value))
        snprintf(text, sizeof text, "%.15g", json_real_value(value));
    else
        snprintf(text, sizeof text, "%s",
                 json_is_boolean(value) ? (json_is_true(value) ? "true" : "false")
                 : json_is_array(value) ? "[...]"
                 : json_is_null(value)  ? "null"
                                        : "{...}");
    return write_text(field, tfs_slice_of(text), out, err);
}

static enum tfs_code write_object(const ProtobufCMessageDescriptor *descriptor, json_t *object,
                                  struct tfs_buffer *out, struct tfs_error *err)
{
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const ProtobufCFieldDescriptor *field;
        TFS_TRY(find_field(descriptor, tfs_slice_of(json_object_iter_key(at)), &field, err));
        json_t *value = json_object_iter_value(at);
        if (json_is_null(value))
            continue;
        if (field->label != PROTOBUF_C_LABEL_REPEATED)
            TFS_TRY(write_value(field, value, out, err));
        else if (!json_is_array(value))
            return tfs_fail(err, TFS_INVALID_ARGUMENT, "%s must be a list, in [ ]", field->name);
        for (size_t i = 0; i < json_array_size(value); i++)
            TFS_TRY(write_value(field, json_array_get(value, i), out, err));
    }
    return TFS_OK;
}

static const char *advice_for(const json_error_t *problem)
{
    switch (json_error_code(problem)) {
    case json_error_numeric_overflow:
        return "put a 64-bit number in double quotes";
    case json_error_duplicate_key:
        return "give each field once";
    default:
        return "send a JSON object, or protobuf with Content-Type: application/x-protobuf";
    }
}

enum tfs_code tfs_json_to_wire(const ProtobufCMessageDescriptor *descriptor, struct tfs_slice text,
                               struct tfs_buffer *out, struct tfs_error *err)
{
    text = tfs_without_bom(text);
    if (tfs_slice_trim(text).len == 0)
        return TFS_OK;
    json_error_t problem;
    json_t *root = json_loadb(text.ptr, text.len, JSON_REJECT_DUPLICATES, &problem);
    if (!root)
        return tfs_fail(err, TFS_INVALID_ARGUMENT, "bad JSON at line %d, column %d: %s; %s",
                        problem.line, problem.column, problem.text, advice_for(&problem));
    enum tfs_code code = json_is_object(root) ? write_object(descriptor, root, out, err)
                                              : tfs_fail(err, TFS_INVALID_ARGUMENT,
                                                         "the body must be a JSON object, in { }");
    json_decref(root);
    return code == TFS_OK && out->failed ? tfs_out_of_memory(err) : code;
}

enum tfs_code tfs_text_to_wire(const ProtobufCMessageDescriptor *descriptor, struct tfs_slice name,
                               struct tfs_slice value, struct tfs_buffer *out,
                               struct tfs_error *err)
{
    const ProtobufCFieldDescriptor *field;
    TFS_TRY(find_field(descriptor, name, &field, err));
    if (field->type == PROTOBUF_C_TYPE_BOOL && value.len == 0)
        value = TFS_LITERAL("true"); /* A bare flag, as in "?replace". */
    TFS_TRY(write_text(field, value, out, err));
    return out->failed ? tfs_out_of_memory(err) : TFS_OK;
}
