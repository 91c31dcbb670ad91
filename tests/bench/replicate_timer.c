/* replicate_timer NAME=DEV,DEV IN RUNS prints the median microseconds of one replicate, from bytes
 * in to contiguous bytes out. As in `device_oracle bench`, all runs share the buffer for those. */
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

#include "base/text.h"
#include "shard/replica/replica.h"
#include "sidecar/system/file.h"

enum {
    MOST_RUNS = 1000
};

static enum tfs_code replicate(const char *definition, struct tfs_slice graph,
                               struct tfs_arena *arena, struct tfs_buffer *out,
                               struct tfs_error *err)
{
    struct tfs_virtual_device device;
    struct tfs_replica_options options = {&tfs_replicate, &device, 1, TFS_DEFAULT_GRAPH_LIMITS};
    struct tfs_replica_plan plan;
    struct tfs_rope result = {.arena = arena};
    TFS_TRY(tfs_virtual_device_parse(tfs_slice_of(definition), arena, &device, err));
    TFS_TRY(tfs_replica_plan(graph, &options, arena, &plan, err));
    TFS_TRY(tfs_replica_build(&plan, &result, err));
    char *bytes = tfs_buffer_reserve(out, result.len);
    if (!bytes)
        return tfs_out_of_memory(err);
    tfs_rope_read(&result, &(struct tfs_rope_cursor){0}, bytes, result.len);
    return TFS_OK;
}

static int compare_times(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv)
{
    int64_t runs;
    if (argc != 4 || !tfs_parse_int(tfs_slice_of(argv[3]), 1, MOST_RUNS, &runs))
        return 2;
    struct tfs_buffer graph = {0}, out = {0};
    struct tfs_error err;
    double micros[MOST_RUNS];
    enum tfs_code code = tfs_file_read(argv[2], INT32_MAX, &graph, &err);
    for (int64_t run = 0; run < runs && code == TFS_OK; run++) {
        uint64_t start = uv_hrtime();
        struct tfs_arena arena = {0};
        code = replicate(argv[1], tfs_buffer_slice(&graph), &arena, &out, &err);
        tfs_arena_free(&arena);
        micros[run] = (double)(uv_hrtime() - start) / 1e3;
    }
    tfs_buffer_free(&graph);
    tfs_buffer_free(&out);
    if (code != TFS_OK) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    qsort(micros, (size_t)runs, sizeof *micros, compare_times);
    printf("%.1f\n", micros[runs / 2]);
    return 0;
}
