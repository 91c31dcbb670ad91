/* TensorFlow's recorded scripts run against the real routes, in tests/e2e/test_devices.py. */
#include "resolver/device/registry.h"

#include <stdio.h>

#include "resolver/device/definitions.h"
#include "tests/unit/support/unit.h"

enum {
    TASKS = 4,
    KINDS = 3,
    DEVICES = TASKS * KINDS
};

static char *const LOCAL_NAMES[KINDS] = {"CPU:0", "GPU:0", "GPU:1"};

struct fixture {
    struct tfs_registry registry;
    char names[DEVICES][64];
    Tensorflow__DeviceAttributes attributes[DEVICES];
    Tensorflow__DeviceAttributes *devices[DEVICES];
    struct tfs_error err;
};

static void set_up(struct fixture *f)
{
    tfs_registry_init(&f->registry);
    for (size_t i = 0; i < DEVICES; i++) {
        snprintf(f->names[i], sizeof f->names[i], "/job:w/replica:0/task:%zu/device:%s", i / KINDS,
                 LOCAL_NAMES[i % KINDS]);
        tensorflow__device_attributes__init(&f->attributes[i]);
        f->attributes[i].name = f->names[i];
        f->attributes[i].incarnation = i;
        f->devices[i] = &f->attributes[i];
    }
}

static enum tfs_code remove_devices(struct fixture *f, char *const *names, size_t count)
{
    struct tfs_list removed;
    enum tfs_code code = tfs_registry_remove(&f->registry, names, count, &removed, &f->err);
    tfs_devices_free(&removed);
    return code;
}

/* `added` holds the step at which each device came, or 0 if it is absent. */
static void assert_matches_model(const struct fixture *f, const size_t *added)
{
    size_t count = 0, newest[KINDS] = {0}, previous = 0;
    for (size_t i = 0; i < DEVICES; i++) {
        assert_int_equal(tfs_registry_find(&f->registry, tfs_slice_of(f->names[i])) != NULL,
                         added[i] > 0);
        count += added[i] > 0;
        newest[i % KINDS] = added[i] > newest[i % KINDS] ? added[i] : newest[i % KINDS];
    }
    assert_int_equal(f->registry.count, count);
    for (size_t kind = 0; kind < KINDS; kind++) {
        const struct tfs_device *owner =
            tfs_registry_find(&f->registry, tfs_slice_of(LOCAL_NAMES[kind]));
        assert_int_equal(owner ? added[owner->incarnation] : 0, newest[kind]);
    }
    TFS_LIST_FOR_EACH (link, &f->registry.devices) {
        assert_true(added[tfs_device_of(link)->incarnation] > previous);
        previous = added[tfs_device_of(link)->incarnation];
    }
}

static void local_names_follow_the_newest_device_through_random_changes(void **state)
{
    (void)state;
    struct fixture f;
    set_up(&f);
    size_t added[DEVICES] = {0}, host = DEVICES;
    uint64_t seed = 1;
    for (size_t step = 1; step <= 5000; step++) {
        size_t i = random_below(&seed, DEVICES);
        if (random_below(&seed, 2)) {
            enum tfs_code code = tfs_registry_add(&f.registry, &f.devices[i], 1, &f.err);
            assert_int_equal(code, added[i] ? TFS_INVALID_ARGUMENT : TFS_OK);
            added[i] = added[i] ? added[i] : step;
            host = host == DEVICES && i % KINDS == 0 ? i : host;
        } else {
            bool goes = added[i] && i != host;
            assert_int_equal(remove_devices(&f, &f.attributes[i].name, 1),
                             goes ? TFS_OK : TFS_INVALID_ARGUMENT);
            added[i] = goes ? 0 : added[i];
        }
        assert_matches_model(&f, added);
    }
    tfs_registry_free(&f.registry);
}

static void two_names_of_one_device_remove_only_that_one(void **state)
{
    (void)state;
    struct fixture f;
    set_up(&f);
    assert_ok(tfs_registry_add(&f.registry, f.devices, DEVICES, &f.err), &f.err);
    assert_ok(remove_devices(&f, (char *[]){"GPU:1", "/device:GPU:1", "GPU:1"}, 3), &f.err);
    assert_int_equal(f.registry.count, DEVICES - 1);
    tfs_registry_free(&f.registry);
}

static void an_add_that_runs_out_of_memory_changes_nothing(void **state)
{
    (void)state;
    struct fixture f;
    set_up(&f);
    assert_ok(tfs_registry_add(&f.registry, &f.devices[1], 1, &f.err), &f.err);
    for (size_t skipped = 0;; skipped++) {
        fail_allocation_after(skipped);
        enum tfs_code code = tfs_registry_add(&f.registry, &f.devices[2], DEVICES - 2, &f.err);
        if (!allocation_failed())
            break;
        assert_int_equal(code, TFS_RESOURCE_EXHAUSTED);
        assert_null(f.registry.host_cpu);
        assert_matches_model(&f, (size_t[DEVICES]){0, 1});
    }
    assert_int_equal(f.registry.count, DEVICES - 1);
    tfs_registry_free(&f.registry);
}

static void a_definition_outlives_the_devices_that_it_named(void **state)
{
    (void)state;
    struct fixture f;
    set_up(&f);
    assert_ok(tfs_registry_add(&f.registry, f.devices, KINDS, &f.err), &f.err);
    struct tfs_definitions set = {0};
    struct tfs_slice members[] = {TFS_LITERAL("GPU:1"), TFS_LITERAL("/device:GPU:0")};
    struct tfs_definition pair = {TFS_LITERAL("pair"), TFS_COMPOSITE, members, 2};
    assert_ok(tfs_definitions_resolve(&set, &f.registry, &pair, &f.err), &f.err);
    assert_ok(tfs_definitions_add(&set, &pair, &f.err), &f.err);
    tfs_registry_free(&f.registry);

    const struct tfs_definition *kept = tfs_definitions_find(&set, pair.name);
    assert_non_null(kept);
    assert_slice(kept->members[0], f.names[2]);
    assert_slice(kept->members[1], f.names[1]);
    tfs_definitions_free(&set);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(local_names_follow_the_newest_device_through_random_changes),
        cmocka_unit_test(two_names_of_one_device_remove_only_that_one),
        cmocka_unit_test(an_add_that_runs_out_of_memory_changes_nothing),
        cmocka_unit_test(a_definition_outlives_the_devices_that_it_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
