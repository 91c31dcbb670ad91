/* Immutable bytes with several owners, such as one reply to many waiters. For one thread. */
#pragma once

#include "base/slice.h"

struct tfs_shared {
    size_t references;
    struct tfs_slice bytes;
    /* The same content in other encodings, each made at most once. This object owns them. */
    struct tfs_shared *json;
    struct tfs_shared *deflated;
};

/* A copy of `bytes` with one reference, or NULL. */
struct tfs_shared *tfs_shared_new(struct tfs_slice bytes);

/* The same for `len` bytes that the caller writes at `*bytes` before sharing them. */
struct tfs_shared *tfs_shared_reserve(size_t len, char **bytes);

struct tfs_shared *tfs_shared_retain(struct tfs_shared *shared);

/* Accepts NULL. */
void tfs_shared_release(struct tfs_shared *shared);
