#include "sidecar/grpc/metadata.h"

#include "tests/unit/support/unit.h"

static uint64_t timeout_of(const char *text)
{
    struct tfs_buffer headers = {0};
    struct tfs_error err;
    uint64_t ms;
    tfs_grpc_metadata_add(&headers, TFS_LITERAL("grpc-timeout"), tfs_slice_of(text));
    enum tfs_code code = tfs_grpc_metadata_timeout(tfs_buffer_slice(&headers), &ms, &err);
    tfs_buffer_free(&headers);
    return code == TFS_OK ? ms : UINT64_MAX;
}

static void timeouts_are_read_in_each_unit_and_rounded_up(void **state)
{
    (void)state;
    assert_int_equal(timeout_of("2H"), 7200000);
    assert_int_equal(timeout_of("301M"), 301 * 60000);
    assert_int_equal(timeout_of("3S"), 3000);
    assert_int_equal(timeout_of("301m"), 301);
    assert_int_equal(timeout_of("1001u"), 2);
    assert_int_equal(timeout_of("1n"), 1);
    assert_int_equal(timeout_of("0m"), 1);
    assert_int_equal(timeout_of("5s"), UINT64_MAX);
    assert_int_equal(timeout_of("-5S"), UINT64_MAX);
    assert_int_equal(timeout_of("m"), UINT64_MAX);
}

static void a_written_timeout_has_eight_digits_and_is_never_shorter(void **state)
{
    (void)state;
    for (uint64_t ms = 1; ms < UINT64_C(1) << 48; ms = 3 * ms + 1) {
        struct tfs_buffer headers = {0};
        tfs_grpc_metadata_add_timeout(&headers, ms);
        struct tfs_slice text = tfs_grpc_metadata_get(tfs_buffer_slice(&headers), "grpc-timeout");
        assert_in_range(text.len, 2, 9);
        assert_in_range(timeout_of(text.ptr), ms, ms + ms / 1000);
        tfs_buffer_free(&headers);
    }
}

static void a_status_survives_encoding(void **state)
{
    (void)state;
    struct tfs_buffer trailers = {0};
    struct tfs_error err;
    tfs_grpc_metadata_add_status(&trailers, TFS_ABORTED, " 5% a+b\né ");
    assert_slice(tfs_grpc_metadata_get(tfs_buffer_slice(&trailers), "grpc-message"),
                 "%205%25 a+b%0A%C3%A9%20");
    assert_int_equal(tfs_grpc_metadata_status(tfs_buffer_slice(&trailers), &err), TFS_ABORTED);
    assert_string_equal(err.message, " 5% a+b\né ");
    tfs_buffer_free(&trailers);
}

static void a_strange_status_is_unknown_and_its_text_is_made_valid(void **state)
{
    (void)state;
    struct tfs_error err;
    struct tfs_slice strange =
        TFS_LITERAL(TFS_GRPC_ENTRY("grpc-status", "99") TFS_GRPC_ENTRY("grpc-message", "a%FFb%"));
    assert_int_equal(tfs_grpc_metadata_status(strange, &err), TFS_UNKNOWN);
    assert_string_equal(err.message, "a?b%");
    assert_int_equal(tfs_grpc_metadata_status(TFS_LITERAL(""), &err), TFS_UNKNOWN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(timeouts_are_read_in_each_unit_and_rounded_up),
        cmocka_unit_test(a_written_timeout_has_eight_digits_and_is_never_shorter),
        cmocka_unit_test(a_status_survives_encoding),
        cmocka_unit_test(a_strange_status_is_unknown_and_its_text_is_made_valid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
