#include "tests/fuzz/replica.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/unit/shard/replica/invariants.h"

void fuzz_replica_rewrite(const struct tfs_replica_rules *rules, const char *const *definitions,
                          const uint8_t *data, size_t size)
{
    struct tfs_arena arena = {0};
    struct tfs_error err;
    struct tfs_virtual_device devices[8];
    struct tfs_replica_options options = {rules, devices, .limits = TFS_DEFAULT_GRAPH_LIMITS};
    for (; *definitions; definitions++) {
        enum tfs_code code = tfs_virtual_device_parse(tfs_slice_of(*definitions), &arena,
                                                      &devices[options.device_count++], &err);
        assert(code == TFS_OK);
    }

    struct tfs_slice graph = {(const char *)data, size};
    struct rewritten result;
    const char *broken = rewrite(graph, &options, &arena, &result, &err) == TFS_OK
                             ? broken_invariant(graph, &result, &options, &arena, &err)
                             : NULL;
    if (broken) {
        fprintf(stderr, "%s\n", broken);
        abort();
    }
    tfs_arena_free(&arena);
}
