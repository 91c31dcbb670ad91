#include "proto/writer.h"
#include "tests/unit/support/unit.h"

static void nested_messages_read_back_at_every_length_boundary(void **state)
{
    (void)state;
    const int lengths[] = {0, 1, 125, 126, 127, 128, 16380, 16383, 16384, 2097152};
    for (size_t i = 0; i < TFS_COUNT(lengths); i++) {
        struct tfs_buffer out = {0};
        size_t outer = tfs_write_begin(&out, 536870911), inner = tfs_write_begin(&out, 2);
        tfs_buffer_printf(&out, "%*s", lengths[i], "");
        tfs_write_end(&out, inner);
        tfs_write_end(&out, outer);
        tfs_write_varint(&out, 3, UINT64_MAX);

        struct tfs_slice message = tfs_buffer_slice(&out);
        struct tfs_slice nested = tfs_wire_find_bytes(message, 536870911);
        assert_int_equal(nested.len, tfs_len_field_size(2, (size_t)lengths[i]));
        assert_int_equal(tfs_wire_find_bytes(nested, 2).len, lengths[i]);
        assert_true(tfs_wire_find_varint(message, 3) == UINT64_MAX);
        tfs_buffer_free(&out);
    }
}

static void the_last_value_of_the_right_type_wins(void **state)
{
    (void)state;
    assert_int_equal(tfs_wire_find_varint(TFS_LITERAL("\x08\x01\x08\x02\x0a\x01x"), 1), 2);
}

static void a_group_is_one_opaque_field(void **state)
{
    (void)state;
    struct tfs_slice in = TFS_LITERAL("\x0b\x10\x05\x1b\x1c\x0c\x10\x07");
    struct tfs_field field;
    assert_true(tfs_wire_take(&in, &field));
    assert_int_equal(field.type, TFS_WIRE_GROUP);
    assert_int_equal(field.raw.len, 6);
    assert_int_equal(tfs_wire_find_varint(in, 2), 7);
}

static void damage_is_named_with_its_offset(void **state)
{
    (void)state;
    char deep[101];
    memset(deep, 0x0b, sizeof deep);
    const struct {
        struct tfs_slice bytes;
        const char *cause;
    } cases[] = {
        {TFS_LITERAL("\x08\x01\x12\x05xy"), "at byte 2: field 2 is truncated: it needs 5 bytes"},
        {TFS_LITERAL("\x0a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"), "truncated"},
        {TFS_LITERAL("\x08\x80"), "field 1 is truncated"},
        {TFS_LITERAL("\x09xyz"), "needs 8 bytes"},
        {TFS_LITERAL("\x02\x01xy"), "not a protobuf tag"},
        {TFS_LITERAL("\x0e"), "not a protobuf tag"},
        {TFS_LITERAL("\x0c"), "never began"},
        {TFS_LITERAL("\x0b\x14"), "another number"},
        {{deep, sizeof deep}, "more than 100 deep"},
    };
    for (size_t i = 0; i < TFS_COUNT(cases); i++) {
        struct tfs_error err;
        assert_int_equal(tfs_wire_check(cases[i].bytes, &err), TFS_INVALID_ARGUMENT);
        assert_contains(err.message, cases[i].cause);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nested_messages_read_back_at_every_length_boundary),
        cmocka_unit_test(the_last_value_of_the_right_type_wins),
        cmocka_unit_test(a_group_is_one_opaque_field),
        cmocka_unit_test(damage_is_named_with_its_offset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
