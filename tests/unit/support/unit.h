/* What every unit test includes: cmocka, and assertions for the project's own types. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/arena.h"

/* cmocka leaves a failed test by longjmp, which the analyser cannot see. */
#ifdef __clang_analyzer__
#undef assert_non_null
#undef assert_true
#undef assert_int_equal
#undef fail
#define assert_true(condition) ((condition) ? (void)0 : __builtin_abort())
#define assert_non_null(pointer) assert_true((pointer) != NULL)
#define assert_int_equal(a, b) assert_true((uint64_t)(a) == (uint64_t)(b))
#define fail() __builtin_abort()
#endif

#define assert_slice(slice, expected)                                                              \
    assert_string_equal(TFS_QUOTE(slice), TFS_QUOTE_STRING(expected))

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr(text, part))                                                                   \
            fail_msg("\"%s\" does not contain \"%s\"", text, part);                                \
    } while (0)

/* `call` must succeed; if it does not, shows the message that it left in `*err`. */
#define assert_ok(call, err)                                                                       \
    do {                                                                                           \
        if ((call) != TFS_OK)                                                                      \
            fail_msg("%s: %s", tfs_code_name((err)->code), (err)->message);                        \
    } while (0)

/* Makes one malloc, calloc or realloc of the project's code fail, after `skipped` that succeed.
 * Built with SANITIZE=1, every arena allocation is such a call. */
void fail_allocation_after(size_t skipped);

/* Stops that, and says whether the failure happened. */
bool allocation_failed(void);

/* A file's bytes, by path from the repository's root. */
struct tfs_slice read_test_file(struct tfs_arena *arena, const char *path);

/* The next number below `bound` from the seeded sequence whose state is `*state`. */
uint64_t random_below(uint64_t *state, uint64_t bound);
