/* A name that parses prints as one that parses to the same, and a full one can be registered. */
#include <assert.h>

#include "resolver/device/registry.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_registered(const struct tfs_device_name *name, struct tfs_slice text,
                             struct tfs_arena *arena)
{
    struct tfs_registry registry;
    struct tfs_error err;
    Tensorflow__DeviceAttributes attributes = TENSORFLOW__DEVICE_ATTRIBUTES__INIT;
    attributes.name = tfs_arena_string(arena, text);
    tfs_registry_init(&registry);
    enum tfs_code code =
        tfs_registry_add(&registry, (Tensorflow__DeviceAttributes *[]){&attributes}, 1, &err);
    assert((code == TFS_OK) == tfs_device_name_is_complete(name));
    for (int alias = 0; code == TFS_OK && alias < TFS_ALIAS_COUNT; alias++) {
        struct tfs_buffer spelling = {.arena = arena};
        tfs_device_name_write_alias(name, alias, &spelling);
        assert(tfs_registry_find(&registry, tfs_buffer_slice(&spelling)));
    }
    tfs_registry_free(&registry);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct tfs_slice text = {(const char *)data, size};
    struct tfs_device_name name, again;
    if (!tfs_device_name_parse(text, &name) && !tfs_device_name_parse_local(text, &name))
        return 0;
    struct tfs_arena arena = {0};
    struct tfs_buffer printed = {.arena = &arena};
    tfs_device_name_write(&name, &printed);
    bool parsed = tfs_device_name_parse(tfs_buffer_slice(&printed), &again);
    assert(parsed && tfs_slice_equal(again.job, name.job) && again.replica == name.replica);
    assert(again.task == name.task && tfs_slice_equal(again.type, name.type));
    assert(again.id == name.id || name.type.len == 0);
    check_registered(&name, text, &arena);
    tfs_arena_free(&arena);
    return 0;
}
