/* Seeds: tests/data/replicate */
#include <assert.h>

#include "proto/writer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The inline path and the general one must agree, and what is written must read back. */
static void scan(struct tfs_slice message, int depth)
{
    while (message.len > 0) {
        struct tfs_slice general_rest = message;
        struct tfs_field field, general;
        struct tfs_error err;
        enum tfs_code code = tfs_wire_next(&message, &field, &err);
        assert(tfs_wire_parse(&general_rest, &general, NULL) == code);
        assert(general_rest.len == message.len);
        if (code != TFS_OK)
            return;
        assert(field.number == general.number && field.type == general.type);
        assert(field.value == general.value && tfs_slice_equal(field.payload, general.payload));
        if (field.type != TFS_WIRE_LEN)
            continue;

        struct tfs_buffer copy = {0};
        size_t mark = tfs_write_begin(&copy, field.number);
        tfs_buffer_append(&copy, field.payload);
        tfs_write_end(&copy, mark);
        assert(copy.len == tfs_len_field_size(field.number, field.payload.len));
        assert(tfs_slice_equal(tfs_wire_find_bytes(tfs_buffer_slice(&copy), field.number),
                               field.payload));
        tfs_buffer_free(&copy);
        if (depth < 8)
            scan(field.payload, depth + 1);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    scan((struct tfs_slice){(const char *)data, size}, 0);
    return 0;
}
