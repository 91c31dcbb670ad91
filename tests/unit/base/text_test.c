#include "base/text.h"
#include "base/timestamp.h"
#include "tests/unit/support/unit.h"

static void integers_are_read_to_their_limits_and_no_further(void **state)
{
    (void)state;
    int64_t value;
    assert_true(tfs_parse_int(TFS_LITERAL("-9223372036854775808"), INT64_MIN, INT64_MAX, &value));
    assert_true(value == INT64_MIN);
    assert_true(tfs_parse_int(TFS_LITERAL("+7"), 0, 7, &value));
    assert_int_equal(value, 7);
    assert_false(tfs_parse_int(TFS_LITERAL("8"), 0, 7, &value));

    const char *const bad[] = {
        "", "-", "-+1", "1 ", "0x1", "1.0", "9223372036854775808", "18446744073709551617"};
    for (size_t i = 0; i < TFS_COUNT(bad); i++)
        assert_false(tfs_parse_int(tfs_slice_of(bad[i]), INT64_MIN, INT64_MAX, &value));
}

static void durations_and_sizes_take_units(void **state)
{
    (void)state;
    const struct {
        bool (*parse)(struct tfs_slice, uint64_t *);
        const char *text;
        uint64_t value; /* 0 for a refusal. */
    } cases[] = {
        {tfs_parse_duration, "30", 30000},    {tfs_parse_duration, "1.5s", 1500},
        {tfs_parse_duration, "10 M", 600000}, {tfs_parse_duration, "0.0001s", 1},
        {tfs_parse_duration, "-1s", 0},       {tfs_parse_duration, "1.2.3", 0},
        {tfs_parse_duration, "soon", 0},      {tfs_parse_size, "2GiB", 1ULL << 31},
        {tfs_parse_size, "1.5 kb", 1500},     {tfs_parse_size, "99999999999TiB", 0},
    };
    for (size_t i = 0; i < TFS_COUNT(cases); i++) {
        uint64_t value = 0;
        assert_int_equal(cases[i].parse(tfs_slice_of(cases[i].text), &value) ? value : 0,
                         cases[i].value);
    }
}

static void a_swap_of_letters_is_one_edit(void **state)
{
    (void)state;
    assert_int_equal(tfs_edit_distance(TFS_LITERAL("Wrokers"), TFS_LITERAL("workers")), 1);
    struct tfs_nearest nearest = {.typed = TFS_LITERAL("lsiten")};
    tfs_nearest_offer(&nearest, "leader");
    tfs_nearest_offer(&nearest, "listen");
    tfs_nearest_offer(&nearest, "limits");
    assert_string_equal(nearest.name, "listen");
}

static void quoting_leaves_one_short_line_of_utf8(void **state)
{
    (void)state;
    assert_string_equal(TFS_QUOTE(TFS_LITERAL("a\nb\0\xff\xc3\xa9")),
                        "'a\\x0ab\\x00\\xff\xc3\xa9'");

    char long_text[1001];
    for (size_t i = 0; i < 1000; i++)
        long_text[i] = i % 2 ? '\xa9' : '\xc3';
    long_text[1000] = '!';
    struct tfs_quoted quoted = tfs_quote((struct tfs_slice){long_text, sizeof long_text});
    assert_true(tfs_utf8_valid(tfs_slice_of(quoted.text)));
    assert_contains(quoted.text, "...");
    assert_contains(quoted.text, "!'");
}

static void a_message_cut_inside_a_character_stays_utf8(void **state)
{
    (void)state;
    struct tfs_error err;
    tfs_error_set(&err, TFS_NOT_FOUND, "%*s\xc3\xa9", (int)sizeof err.message - 2, "");
    assert_true(tfs_utf8_valid(tfs_slice_of(err.message)));
    assert_int_equal(tfs_error_prefix(&err, "in %d", 3), TFS_NOT_FOUND);
    assert_true(tfs_slice_starts(tfs_slice_of(err.message), "in 3:  "));
}

static void times_are_rfc_3339(void **state)
{
    (void)state;
    assert_string_equal(TFS_TIME_TEXT(951782400007), "2000-02-29T00:00:00.007Z");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_are_read_to_their_limits_and_no_further),
        cmocka_unit_test(durations_and_sizes_take_units),
        cmocka_unit_test(a_swap_of_letters_is_one_edit),
        cmocka_unit_test(quoting_leaves_one_short_line_of_utf8),
        cmocka_unit_test(a_message_cut_inside_a_character_stays_utf8),
        cmocka_unit_test(times_are_rfc_3339),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
