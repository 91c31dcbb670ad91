#include "resolver/device/name.h"

#include <ctype.h>

#include "base/text.h"

static const struct tfs_device_name ANY_DEVICE = {
    {"", 0}, TFS_DEVICE_ANY, TFS_DEVICE_ANY, {"", 0}, TFS_DEVICE_ANY};

/* A letter, then letters, digits and underscores. */
static bool take_word(struct tfs_slice *text, struct tfs_slice *word)
{
    if (text->len == 0 || !isalpha((unsigned char)text->ptr[0]))
        return false;
    size_t len = 1;
    while (len < text->len && (isalnum((unsigned char)text->ptr[len]) || text->ptr[len] == '_'))
        len++;
    *word = tfs_slice_head(*text, len);
    *text = tfs_slice_tail(*text, len);
    return true;
}

static bool take_number(struct tfs_slice *text, int32_t *number)
{
    size_t len = 0;
    while (len < text->len && isdigit((unsigned char)text->ptr[len]))
        len++;
    int64_t value;
    if (!tfs_parse_int(tfs_slice_head(*text, len), 0, INT32_MAX, &value))
        return false;
    *number = (int32_t)value;
    *text = tfs_slice_tail(*text, len);
    return true;
}

static bool take_word_or_any(struct tfs_slice *text, struct tfs_slice *word)
{
    *word = TFS_LITERAL("");
    return tfs_slice_consume(text, "*") || take_word(text, word);
}

static bool take_number_or_any(struct tfs_slice *text, int32_t *number)
{
    *number = TFS_DEVICE_ANY;
    return tfs_slice_consume(text, "*") || take_number(text, number);
}

static bool take_part(struct tfs_slice *text, struct tfs_device_name *name)
{
    if (tfs_slice_consume(text, "/job:"))
        return take_word_or_any(text, &name->job);
    if (tfs_slice_consume(text, "/replica:"))
        return take_number_or_any(text, &name->replica);
    if (tfs_slice_consume(text, "/task:"))
        return take_number_or_any(text, &name->task);
    if (tfs_slice_consume(text, "/device:")) {
        name->id = TFS_DEVICE_ANY;
        return take_word_or_any(text, &name->type) &&
               (!tfs_slice_consume(text, ":") || take_number_or_any(text, &name->id));
    }
    if (tfs_slice_consume(text, "/cpu:") || tfs_slice_consume(text, "/CPU:"))
        name->type = TFS_LITERAL("CPU");
    else if (tfs_slice_consume(text, "/gpu:") || tfs_slice_consume(text, "/GPU:"))
        name->type = TFS_LITERAL("GPU");
    else
        return false;
    return take_number_or_any(text, &name->id);
}

bool tfs_device_name_parse(struct tfs_slice text, struct tfs_device_name *out)
{
    *out = ANY_DEVICE;
    if (tfs_slice_is(text, "/"))
        return true;
    while (text.len > 0) {
        if (!take_part(&text, out))
            return false;
    }
    return true;
}

bool tfs_device_name_parse_local(struct tfs_slice text, struct tfs_device_name *out)
{
    *out = ANY_DEVICE;
    return take_word(&text, &out->type) && tfs_slice_consume(&text, ":") &&
           take_number(&text, &out->id) && text.len == 0;
}

/* Appends a full name that keeps whatever parts `text` has. */
static void write_example(struct tfs_slice text, struct tfs_buffer *out)
{
    struct tfs_device_name name, usual = {TFS_LITERAL("worker"), 0, 0, TFS_LITERAL("GPU"), 0};
    if (!tfs_device_name_parse(text, &name) && !tfs_device_name_parse_local(text, &name))
        name = ANY_DEVICE;
    tfs_device_name_fill(&name, &usual);
    tfs_device_name_write(&name, out);
}

enum tfs_code tfs_device_name_parse_complete(struct tfs_slice text, struct tfs_device_name *out,
                                             struct tfs_error *err)
{
    if (tfs_device_name_parse(text, out) && tfs_device_name_is_complete(out))
        return TFS_OK;
    struct tfs_buffer example = {0};
    write_example(text, &example);
    enum tfs_code code = example.failed
                             ? tfs_out_of_memory(err)
                             : tfs_fail(err, TFS_INVALID_ARGUMENT,
                                        "%s is not a full device name; write it like %.*s",
                                        TFS_QUOTE(text), (int)example.len, example.data);
    tfs_buffer_free(&example);
    return code;
}

bool tfs_device_name_is_complete(const struct tfs_device_name *name)
{
    return name->job.len > 0 && name->replica != TFS_DEVICE_ANY && name->task != TFS_DEVICE_ANY &&
           name->type.len > 0 && name->id != TFS_DEVICE_ANY;
}

void tfs_device_name_fill(struct tfs_device_name *name, const struct tfs_device_name *base)
{
    if (name->job.len == 0)
        name->job = base->job;
    if (name->replica == TFS_DEVICE_ANY)
        name->replica = base->replica;
    if (name->task == TFS_DEVICE_ANY)
        name->task = base->task;
    if (name->type.len == 0)
        name->type = base->type;
    if (name->id == TFS_DEVICE_ANY)
        name->id = base->id;
}

void tfs_device_name_write_task(const struct tfs_device_name *name, struct tfs_buffer *out)
{
    if (name->job.len > 0)
        tfs_buffer_printf(out, "/job:%.*s", (int)name->job.len, name->job.ptr);
    if (name->replica != TFS_DEVICE_ANY)
        tfs_buffer_printf(out, "/replica:%d", name->replica);
    if (name->task != TFS_DEVICE_ANY)
        tfs_buffer_printf(out, "/task:%d", name->task);
}

static void write_type_and_id(const char *prefix, const struct tfs_device_name *name,
                              struct tfs_buffer *out)
{
    tfs_buffer_printf(out, "%s%.*s:", prefix, (int)name->type.len, name->type.ptr);
    if (name->id == TFS_DEVICE_ANY)
        tfs_buffer_printf(out, "*");
    else
        tfs_buffer_printf(out, "%d", name->id);
}

void tfs_device_name_write(const struct tfs_device_name *name, struct tfs_buffer *out)
{
    tfs_device_name_write_task(name, out);
    if (name->type.len > 0)
        write_type_and_id("/device:", name, out);
}

static void write_legacy(const struct tfs_device_name *name, struct tfs_buffer *out)
{
    tfs_device_name_write_task(name, out);
    size_t start = out->len;
    write_type_and_id("/", name, out);
    for (size_t i = start; i < out->len; i++)
        out->data[i] = (char)tolower((unsigned char)out->data[i]);
}

void tfs_device_name_write_alias(const struct tfs_device_name *name, enum tfs_device_alias alias,
                                 struct tfs_buffer *out)
{
    if (alias == TFS_ALIAS_FULL)
        tfs_device_name_write(name, out);
    else if (alias == TFS_ALIAS_FULL_LEGACY)
        write_legacy(name, out);
    else
        write_type_and_id(alias == TFS_ALIAS_LOCAL ? "/device:" : "", name, out);
}
