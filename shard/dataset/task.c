#include "shard/dataset/task.h"

#include <endian.h>
#include <xxhash.h>

#include "proto/writer.h"

enum {
    TASK_DATASET_DEF = 1,
    TASK_PATH = 2,
    TASK_DATASET_ID = 3,
    TASK_ID = 4,
    TASK_ITERATION_ID = 5,
    TASK_NUM_CONSUMERS = 7,
    TASK_WORKER_ADDRESS = 8,
    TASK_PROCESSING_MODE = 10,
    TASK_NUM_WORKERS = 11,
    TASK_WORKER_INDEX = 12,
    TASK_CROSS_TRAINER_CACHE = 13,
    DATASET_DEF_GRAPH = 1,
    PROCESSING_MODE_POLICY = 1,
};

static void read_number(struct tfs_task *task, const struct tfs_field *field)
{
    int64_t value = (int64_t)field->value;
    if (field->number == TASK_ID)
        task->task_id = value;
    else if (field->number == TASK_ITERATION_ID)
        task->iteration_id = value;
    else if (field->number == TASK_NUM_CONSUMERS)
        task->round_robin = true;
    else if (field->number == TASK_NUM_WORKERS)
        task->num_workers = value;
    else if (field->number == TASK_WORKER_INDEX)
        task->worker_index = value;
    else if (field->number == TASK_CROSS_TRAINER_CACHE)
        task->cross_trainer_cache = value != 0;
}

static enum tfs_code read_dataset_def(struct tfs_task *task, struct tfs_slice in,
                                      struct tfs_error *err)
{
    task->path = TFS_LITERAL("");
    while (in.len > 0) {
        struct tfs_field field;
        TFS_TRY(tfs_wire_next(&in, &field, err));
        if (!tfs_field_is(&field, DATASET_DEF_GRAPH, TFS_WIRE_LEN) || field.payload.len == 0)
            continue;
        if (task->graph.len > 0)
            return tfs_fail(err, TFS_INVALID_ARGUMENT,
                            "its graph comes in several parts; parse it and serialize it again");
        task->graph = field.payload;
    }
    return TFS_OK;
}

static enum tfs_code read_processing_mode(struct tfs_task *task, struct tfs_slice in,
                                          struct tfs_error *err)
{
    TFS_TRY(tfs_wire_check(in, err));
    struct tfs_field policy;
    if (!tfs_wire_find(in, PROCESSING_MODE_POLICY, TFS_WIRE_VARINT, &policy))
        return TFS_OK;
    if (policy.value >= TFS_POLICY_COUNT)
        return tfs_fail(err, TFS_INVALID_ARGUMENT, "its sharding policy, %lld, is unknown",
                        (long long)policy.value);
    task->policy = (enum tfs_policy)policy.value;
    return TFS_OK;
}

static enum tfs_code read_fields(struct tfs_task *task, struct tfs_error *err)
{
    for (struct tfs_slice in = task->bytes; in.len > 0;) {
        struct tfs_field field;
        TFS_TRY(tfs_wire_next(&in, &field, err));
        if (field.type == TFS_WIRE_VARINT) {
            read_number(task, &field);
        } else if (tfs_field_is(&field, TASK_DATASET_DEF, TFS_WIRE_LEN)) {
            TFS_TRY(read_dataset_def(task, field.payload, err));
        } else if (tfs_field_is(&field, TASK_PROCESSING_MODE, TFS_WIRE_LEN)) {
            TFS_TRY(read_processing_mode(task, field.payload, err));
        } else if (tfs_field_is(&field, TASK_PATH, TFS_WIRE_LEN)) {
            task->path = field.payload;
            task->graph = TFS_LITERAL("");
        } else if (tfs_field_is(&field, TASK_DATASET_ID, TFS_WIRE_LEN)) {
            task->dataset_id = field.payload;
        } else if (tfs_field_is(&field, TASK_WORKER_ADDRESS, TFS_WIRE_LEN)) {
            task->worker_address = field.payload;
        }
    }
    return TFS_OK;
}

enum tfs_code tfs_task_read(struct tfs_slice bytes, struct tfs_task *out, struct tfs_error *err)
{
    const struct tfs_slice none = TFS_LITERAL("");
    *out = (struct tfs_task){bytes, none, none, none, none};
    if (read_fields(out, err) != TFS_OK)
        return tfs_error_prefix(err, "cannot read the task as a binary TaskDef");
    return TFS_OK;
}

int64_t tfs_task_seed(const struct tfs_task *task, int64_t seed)
{
    uint64_t iteration = htole64((uint64_t)task->iteration_id);
    return (int64_t)XXH3_64bits_withSeed(&iteration, sizeof iteration, (uint64_t)seed);
}

void tfs_task_write(const struct tfs_task *task, const struct tfs_rope *graph,
                    struct tfs_slice worker_address, struct tfs_rope *out)
{
    if (graph) {
        struct tfs_rope dataset_def = {.arena = out->arena};
        tfs_write_rope(&dataset_def, DATASET_DEF_GRAPH, graph);
        tfs_write_rope(out, TASK_DATASET_DEF, &dataset_def);
    }
    struct tfs_slice in = task->bytes;
    for (struct tfs_field field; tfs_wire_take(&in, &field);) {
        bool about_graph = field.number == TASK_DATASET_DEF || field.number == TASK_PATH ||
                           field.number == TASK_PROCESSING_MODE;
        bool replaced = (graph && about_graph) ||
                        (worker_address.len > 0 && field.number == TASK_WORKER_ADDRESS);
        if (!replaced)
            tfs_rope_borrow(out, field.raw);
    }
    if (worker_address.len > 0) {
        struct tfs_buffer address = {.arena = out->arena};
        tfs_write_bytes(&address, TASK_WORKER_ADDRESS, worker_address);
        tfs_rope_borrow_buffer(out, &address);
    }
}
