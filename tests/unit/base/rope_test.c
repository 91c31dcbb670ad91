#include "base/rope.h"
#include "tests/unit/support/unit.h"

static void adjacent_pieces_merge_and_are_not_copied(void **state)
{
    (void)state;
    struct tfs_arena arena = {0};
    struct tfs_rope rope = {.arena = &arena};
    struct tfs_slice source = TFS_LITERAL("abcdef"), whole;
    tfs_rope_borrow(&rope, tfs_slice_head(source, 2));
    tfs_rope_borrow(&rope, tfs_slice_tail(source, 2));
    assert_true(tfs_rope_flatten(&rope, &arena, &whole));
    assert_ptr_equal(whole.ptr, source.ptr);
    assert_int_equal(whole.len, 6);
    tfs_arena_free(&arena);
}

static void reading_in_any_block_size_gives_the_same_bytes(void **state)
{
    (void)state;
    struct tfs_arena arena = {0};
    struct tfs_rope rope = {.arena = &arena};
    struct tfs_buffer expected = {0};
    for (int i = 0; i < 40; i++) {
        size_t start = expected.len;
        tfs_buffer_printf(&expected, "%*d", i * 7, i);
        tfs_rope_copy(&rope, tfs_slice_tail(tfs_buffer_slice(&expected), start));
    }
    char *out = tfs_arena_alloc(&arena, expected.len + 300);
    for (size_t block = 1; block < 300; block += 13) {
        struct tfs_rope_cursor cursor = {0};
        size_t len = 0;
        for (size_t got; (got = tfs_rope_read(&rope, &cursor, out + len, block));)
            len += got;
        assert_int_equal(len, expected.len);
        assert_memory_equal(out, expected.data, len);
    }
    tfs_buffer_free(&expected);
    tfs_arena_free(&arena);
}

static void an_arena_limit_fails_buffers_and_ropes_for_good(void **state)
{
    (void)state;
    struct tfs_arena arena = {.limit = 200};
    struct tfs_buffer buffer = {.arena = &arena};
    struct tfs_rope rope = {.arena = &arena};
    tfs_buffer_printf(&buffer, "%300s", "");
    tfs_buffer_append(&buffer, TFS_LITERAL("x"));
    tfs_rope_borrow_buffer(&rope, &buffer);
    assert_int_equal(buffer.len, 0);
    assert_false(tfs_rope_flatten(&rope, &arena, &(struct tfs_slice){0}));
    assert_null(tfs_arena_zeroed(&arena, SIZE_MAX / 2 + 2, 2));
    tfs_arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(adjacent_pieces_merge_and_are_not_copied),
        cmocka_unit_test(reading_in_any_block_size_gives_the_same_bytes),
        cmocka_unit_test(an_arena_limit_fails_buffers_and_ropes_for_good),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
