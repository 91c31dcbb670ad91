#include "resolver/device/name.h"

#include <jansson.h>

#include "tests/unit/support/unit.h"

static const char *text_at(const json_t *entry, const char *key)
{
    return json_string_value(json_object_get(entry, key));
}

static void assert_number(int32_t number, const json_t *parts, const char *key)
{
    const json_t *expected = json_object_get(parts, key);
    assert_int_equal(number, expected ? json_integer_value(expected) : TFS_DEVICE_ANY);
}

static void assert_parts(bool parsed, const struct tfs_device_name *name, const json_t *parts)
{
    assert_int_equal(parsed, json_is_object(parts));
    if (!parsed)
        return;
    assert_slice(name->job, text_at(parts, "job"));
    assert_number(name->replica, parts, "replica");
    assert_number(name->task, parts, "task");
    assert_slice(name->type, text_at(parts, "type"));
    assert_number(name->id, parts, "id");
}

static void assert_printed(const struct tfs_device_name *name, const char *expected)
{
    struct tfs_buffer text = {0};
    tfs_device_name_write(name, &text);
    assert_slice(tfs_buffer_slice(&text), expected);
    tfs_buffer_free(&text);
}

static void assert_aliases(const struct tfs_device_name *name, int first, const json_t *expected)
{
    for (size_t i = 0; i < json_array_size(expected); i++) {
        struct tfs_buffer text = {0};
        tfs_device_name_write_alias(name, first + (int)i, &text);
        assert_slice(tfs_buffer_slice(&text), json_string_value(json_array_get(expected, i)));
        tfs_buffer_free(&text);
    }
}

static void check_entry(const json_t *entry, const struct tfs_device_name *base)
{
    struct tfs_slice text = tfs_slice_of(text_at(entry, "name"));
    struct tfs_device_name full, local;
    bool is_full = tfs_device_name_parse(text, &full);
    bool is_local = tfs_device_name_parse_local(text, &local);
    if (json_object_get(entry, "quirk")) {
        assert_false(is_full || is_local); /* TensorFlow lets these numbers wrap. */
        return;
    }
    assert_parts(is_full, &full, json_object_get(entry, "full"));
    assert_parts(is_local, &local, json_object_get(entry, "local"));
    assert_int_equal(is_full || is_local, text_at(entry, "canonical") != NULL);
    if (!is_full && !is_local)
        return;

    struct tfs_device_name name = is_full ? full : local;
    const json_t *aliases = json_object_get(entry, "aliases");
    assert_printed(&name, text_at(entry, "printed"));
    assert_int_equal(tfs_device_name_is_complete(&name), json_array_size(aliases) > 0);
    assert_aliases(&name, TFS_ALIAS_FULL, aliases);
    assert_aliases(&name, TFS_ALIAS_LOCAL, json_object_get(entry, "local_aliases"));
    tfs_device_name_fill(&name, base);
    assert_printed(&name, text_at(entry, "canonical"));
}

static void every_spelling_reads_as_in_tensorflow(void **state)
{
    (void)state;
    json_t *corpus = json_load_file("tests/data/device_names.json", 0, NULL);
    const json_t *names = json_object_get(corpus, "names");
    struct tfs_device_name base;
    assert_true(tfs_device_name_parse(tfs_slice_of(text_at(corpus, "canonical_base")), &base));
    assert_true(json_array_size(names) > 0);
    for (size_t i = 0; i < json_array_size(names); i++)
        check_entry(json_array_get(names, i), &base);
    json_decref(corpus);
}

static void a_partial_name_is_refused_with_an_example(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"/job:w/cpu:1", "/job:w/replica:0/task:0/device:CPU:1"},
        {"TPU:3", "/job:worker/replica:0/task:0/device:TPU:3"},
        {"/task:4/oops", "/job:worker/replica:0/task:0/device:GPU:0"},
    };
    for (size_t i = 0; i < TFS_COUNT(cases); i++) {
        struct tfs_device_name name;
        struct tfs_error err;
        assert_int_equal(tfs_device_name_parse_complete(tfs_slice_of(cases[i][0]), &name, &err),
                         TFS_INVALID_ARGUMENT);
        assert_contains(err.message, cases[i][0]);
        assert_contains(err.message, "is not a full device name; write it like /job:");
        assert_contains(err.message, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_reads_as_in_tensorflow),
        cmocka_unit_test(a_partial_name_is_refused_with_an_example),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
