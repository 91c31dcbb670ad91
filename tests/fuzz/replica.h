/* The body of the fuzzers of both per-replica rewrites. */
#pragma once

#include <stdint.h>

#include "shard/replica/replica.h"

/* The prefix of every device in the recorded graphs. */
#define DEVICE "/job:localhost/replica:0/task:0/device:"

/* Aborts unless the graph is refused, or rewritten soundly. `definitions` ends with NULL. */
void fuzz_replica_rewrite(const struct tfs_replica_rules *rules, const char *const *definitions,
                          const uint8_t *data, size_t size);
