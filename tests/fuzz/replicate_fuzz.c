/* Seeds: tests/data/replicate */
#include "tests/fuzz/replica.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const definitions[] = {
        DEVICE "COMPOSITE:0=" DEVICE "CPU:1," DEVICE "CPU:2," DEVICE "CPU:1",
        DEVICE "COMPOSITE:1=" DEVICE "CPU:2," DEVICE "CPU:3",
        DEVICE "COMPOSITE:2=" DEVICE "CPU:2",
        DEVICE "COMPOSITE:3=",
        NULL,
    };
    fuzz_replica_rewrite(&tfs_replicate, definitions, data, size);
    return 0;
}
