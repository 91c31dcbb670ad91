#include "base/shared.h"

#include <stdlib.h>

struct tfs_shared *tfs_shared_new(struct tfs_slice bytes)
{
    struct tfs_shared *shared = malloc(sizeof *shared + bytes.len);
    if (!shared)
        return NULL;
    char *copy = (char *)(shared + 1);
    if (bytes.len > 0)
        memcpy(copy, bytes.ptr, bytes.len);
    *shared = (struct tfs_shared){.references = 1, .bytes = {copy, bytes.len}};
    return shared;
}

struct tfs_shared *tfs_shared_retain(struct tfs_shared *shared)
{
    shared->references++;
    return shared;
}

void tfs_shared_release(struct tfs_shared *shared)
{
    while (shared && --shared->references == 0) {
        struct tfs_shared *derived = shared->derived;
        free(shared);
        shared = derived;
    }
}
