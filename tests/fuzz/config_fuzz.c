/* A config is either refused with a message or usable. */
#include <assert.h>

#include "base/text.h"
#include "sidecar/config/document.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The fuzzer must not open files by random names. */
static bool names_a_file(struct tfs_slice text)
{
    struct tfs_config_document document = {.path = "fuzz.yaml", .texts = &document.scratch};
    struct tfs_error err;
    bool named = tfs_config_document_read(&document, text, &err) == TFS_OK &&
                 tfs_config_setting(&document, "workers_from.file")->count > 0;
    tfs_arena_free(&document.scratch);
    return named;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct tfs_slice text = {(const char *)data, size};
    struct tfs_config *config;
    struct tfs_error err;
    if (names_a_file(text))
        return 0;
    if (tfs_config_parse("fuzz.yaml", text, NULL, &config, &err) != TFS_OK) {
        assert(tfs_slice_starts(tfs_slice_of(err.message), "fuzz.yaml:"));
        assert(tfs_utf8_valid(tfs_slice_of(err.message)));
        return 0;
    }
    assert(config->workers.count == (size_t)config->worker_list.count);
    assert(config->self_index < config->worker_list.count);
    tfs_config_free(config);
    return 0;
}
