/* An address that parses has a key, and that key parses to itself. */
#include <assert.h>
#include <stdint.h>

#include "resolver/worker/address.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct tfs_address address, again;
    struct tfs_error err;
    if (tfs_address_parse((struct tfs_slice){(const char *)data, size}, &address, &err) != TFS_OK)
        return 0;
    enum tfs_code code = tfs_address_parse(tfs_address_key(&address), &again, &err);
    assert(code == TFS_OK && again.port == address.port && again.host_len == address.host_len);
    assert(tfs_slice_equal(tfs_address_key(&again), tfs_address_key(&address)));
    return 0;
}
