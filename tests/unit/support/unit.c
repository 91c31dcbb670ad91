#include "tests/unit/support/unit.h"

#include <stdio.h>
#include <sys/stat.h>

static size_t countdown; /* 0 when no failure is due. */
static bool fired;

void fail_allocation_after(size_t skipped)
{
    countdown = skipped + 1;
    fired = false;
}

bool allocation_failed(void)
{
    countdown = 0;
    return fired;
}

static bool due(void)
{
    if (countdown == 0 || --countdown > 0)
        return false;
    fired = true;
    return true;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap chooses these names. */
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *old, size_t size);
void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_realloc(void *old, size_t size);

void *__wrap_malloc(size_t size)
{
    return due() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return due() ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *old, size_t size)
{
    return due() ? NULL : __real_realloc(old, size);
}
/* NOLINTEND(bugprone-reserved-identifier) */

struct tfs_slice read_test_file(struct tfs_arena *arena, const char *path)
{
    struct stat status;
    FILE *file = fopen(path, "rb");
    if (!file)
        fail_msg("cannot open %s", path);
    assert_int_equal(fstat(fileno(file), &status), 0);
    char *bytes = tfs_arena_alloc(arena, (size_t)status.st_size);
    assert_non_null(bytes);
    size_t len = fread(bytes, 1, (size_t)status.st_size, file);
    fclose(file);
    assert_int_equal(len, status.st_size);
    return (struct tfs_slice){bytes, len};
}

uint64_t random_below(uint64_t *state, uint64_t bound)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (*state >> 24) % bound;
}
