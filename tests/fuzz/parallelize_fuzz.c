/* Seeds: tests/data/parallel */
#include "tests/fuzz/replica.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const definitions[] = {
        DEVICE "CUSTOM:0=" DEVICE "CPU:1," DEVICE "CPU:2",
        DEVICE "CUSTOM:1=" DEVICE "CUSTOM:0," DEVICE "CPU:3",
        DEVICE "CUSTOM:2=" DEVICE "CPU:2",
        DEVICE "CUSTOM:3=" DEVICE "CUSTOM:2," DEVICE "CUSTOM:1",
        NULL,
    };
    fuzz_replica_rewrite(&tfs_parallelize, definitions, data, size);
    return 0;
}
