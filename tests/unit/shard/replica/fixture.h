/* Builds the input of a per-replica rewrite, by hand or at random. Freeing the arena ends it. */
#pragma once

#include "tests/unit/shard/replica/invariants.h"
#include "tests/unit/support/unit.h"

enum {
    MOST_DEVICES = 128
};

struct fixture {
    struct tfs_arena arena;
    struct tfs_buffer graph;
    struct tfs_virtual_device devices[MOST_DEVICES];
    struct tfs_replica_options options;
    struct rewritten result;
    struct tfs_error err;
};

struct node {
    const char *name, *op, *device;
    const char *inputs; /* Separated by spaces. */
    size_t num_replicas;
    const char *colocation;
};

#define TEXT(f, ...) tfs_arena_printf(&(f)->arena, __VA_ARGS__)

void start_fixture(struct fixture *f, const struct tfs_replica_rules *rules);

/* With devices, and a graph in which each node reads only what the rules allow. */
void start_random_fixture(struct fixture *f, const struct tfs_replica_rules *rules, uint64_t seed);

/* `text` is NAME=DEVICE,DEVICE. The members of a wide device are NAME0, NAME1 and so on. */
void define_device(struct fixture *f, const char *text);
void define_wide_device(struct fixture *f, const char *name, size_t width);

void add_node(struct fixture *f, struct node node);
