#include "base/table.h"
#include "tests/unit/support/unit.h"

enum {
    KEYS = 300
};

static void random_changes_agree_with_an_array(void **state)
{
    (void)state;
    int keys[KEYS], values[2];
    void *model[KEYS] = {0};
    for (int i = 0; i < KEYS; i++)
        keys[i] = i;
    struct tfs_table table = {0};
    uint64_t random = 1;
    for (int step = 0; step < 100000; step++) {
        size_t i = random_below(&random, KEYS);
        void *value = &values[random_below(&random, 2)];
        uint64_t action = random_below(&random, 4);
        assert_ptr_equal(tfs_table_get(&table, TFS_KEY_OF(keys[i])), model[i]);
        if (action == 0) {
            assert_true(tfs_table_put(&table, TFS_KEY_OF(keys[i]), model[i] = value));
        } else if (action == 1) {
            model[i] = model[i] ? model[i] : value;
            assert_ptr_equal(tfs_table_add(&table, TFS_KEY_OF(keys[i]), value), model[i]);
        } else {
            assert_ptr_equal(tfs_table_remove(&table, TFS_KEY_OF(keys[i])), model[i]);
            model[i] = NULL;
        }
    }
    size_t present = 0, visited = 0, cursor = 0;
    for (size_t i = 0; i < KEYS; i++)
        present += model[i] != NULL;
    while (tfs_table_next(&table, &cursor))
        visited++;
    assert_int_equal(table.count, present);
    assert_int_equal(visited, present);
    tfs_table_free(&table);
}

static void failing_to_grow_keeps_what_was_there(void **state)
{
    (void)state;
    int keys[KEYS];
    struct tfs_table table = {0};
    assert_true(tfs_table_reserve(&table, 20));
    fail_allocation_after(0);
    size_t added = 0;
    for (keys[0] = 0; tfs_table_put(&table, TFS_KEY_OF(keys[added]), keys); added++)
        keys[added + 1] = keys[added] + 1;
    assert_true(allocation_failed());
    assert_in_range(added, 20, KEYS);
    for (size_t i = 0; i <= added; i++)
        assert_ptr_equal(tfs_table_get(&table, TFS_KEY_OF(keys[i])), i < added ? keys : NULL);
    tfs_table_free(&table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_changes_agree_with_an_array),
        cmocka_unit_test(failing_to_grow_keeps_what_was_there),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
