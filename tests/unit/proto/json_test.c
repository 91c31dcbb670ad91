#include "proto/json.h"
#include "tests/unit/support/unit.h"
#include "tfsidecar/v1/collectives.pb-c.h"

static const ProtobufCMessageDescriptor *const join =
    &tfsidecar__v1__complete_group_request__descriptor;
static struct tfs_arena arena;
static struct tfs_error err;

static int free_arena(void **state)
{
    (void)state;
    tfs_arena_free(&arena);
    return 0;
}

static const char *reprinted(const ProtobufCMessageDescriptor *descriptor, const char *json)
{
    struct tfs_buffer wire = {.arena = &arena}, text = wire;
    assert_ok(tfs_json_to_wire(descriptor, tfs_slice_of(json), &wire, &err), &err);
    assert_ok(tfs_wire_to_json(descriptor, tfs_buffer_slice(&wire), &text, &err), &err);
    return tfs_arena_string(&arena, tfs_buffer_slice(&text));
}

static void either_spelling_is_read_and_zero_values_are_printed(void **state)
{
    (void)state;
    const char *text =
        reprinted(join, "\xEF\xBB\xBF{\"groupKey\": \"-7\", \"job\": null, "
                        "\"device_attributes\": {\"incarnation\": \"18446744073709551615\"}}\r\n");
    assert_contains(text, "\"group_key\": -7, \"group_size\": 0, \"device_type\": \"\"");
    assert_contains(text, "\"incarnation\": \"18446744073709551615\"");
    assert_contains(text, "\"rank_only\": false");
}

static void a_oneof_keeps_an_explicit_zero_and_bytes_are_base64(void **state)
{
    (void)state;
    const ProtobufCMessageDescriptor *response =
        &tfsidecar__v1__complete_group_response__descriptor;
    assert_null(strstr(reprinted(response, "{}"), "rank"));
    const char *text = reprinted(response, "{\"rank\": 0, \"communicator_key\": \"AP8=\"}");
    assert_contains(text, "\"rank\": 0");
    assert_contains(text, "\"AP8=\"");
}

static void mistakes_name_the_field(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {"{\"group_sise\": 1}", "the nearest is 'group_size'"},
        {"{\"group_size\": 2147483648}", "group_size must be a 32-bit whole number"},
        {"{\"group_size\": 1.5}", "not '1.5'"},
        {"{\"group_size\": [1]}", "group_size must be"},
        {"{\"job\": 5}", "job must be a string"},
        {"{\"job\": \"a\", \"job\": \"b\"}", "give each field once"},
        {"{\"device_attributes\": {\"incarnation\": -1}}", "in device_attributes: incarnation"},
        {"{\"device_attributes\": {\"incarnation\": 18446744073709551615}}", "double quotes"},
        {"{\"rank_only\": \"\"}", "true or false"},
        {"[]", "must be a JSON object"},
        {"{\n\"job\"", "line 2"},
    };
    for (size_t i = 0; i < TFS_COUNT(cases); i++) {
        struct tfs_buffer wire = {.arena = &arena};
        assert_int_equal(tfs_json_to_wire(join, tfs_slice_of(cases[i][0]), &wire, &err),
                         TFS_INVALID_ARGUMENT);
        assert_contains(err.message, cases[i][1]);
    }
}

static void a_repeated_sub_message_merges_and_strange_fields_are_skipped(void **state)
{
    (void)state;
    /* memory_limit, a group, group_key as bytes, then the same sub-message with a name. */
    struct tfs_slice wire = TFS_LITERAL("\x32\x02\x20\x05\x7b\x7c\x0a\x01x\x32\x03\x0a\x01n");
    const Tfsidecar__V1__CompleteGroupRequest *request;
    assert_ok(tfs_message_unpack(join, wire, &arena, &request, &err), &err);
    assert_int_equal(request->device_attributes->memory_limit, 5);
    assert_string_equal(request->device_attributes->name, "n");
    assert_int_equal(request->group_key, 0);
}

static void strings_that_c_would_cut_short_are_refused(void **state)
{
    (void)state;
    const struct tfs_slice cases[] = {TFS_LITERAL("\x1a\x03x\0y"), TFS_LITERAL("\x1a\x01\xff")};
    for (size_t i = 0; i < TFS_COUNT(cases); i++) {
        const void *request;
        assert_int_equal(tfs_message_unpack(join, cases[i], &arena, &request, &err),
                         TFS_INVALID_ARGUMENT);
        assert_contains(err.message, "device_type must be UTF-8");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(either_spelling_is_read_and_zero_values_are_printed),
        cmocka_unit_test(a_oneof_keeps_an_explicit_zero_and_bytes_are_base64),
        cmocka_unit_test(mistakes_name_the_field),
        cmocka_unit_test(a_repeated_sub_message_merges_and_strange_fields_are_skipped),
        cmocka_unit_test(strings_that_c_would_cut_short_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, free_arena);
}
