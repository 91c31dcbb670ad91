/* TensorFlow's TF_CONFIG: {"cluster": {JOB: [ADDRESS, ...]}, "task": {"type", "index"}}. */
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

#include "base/text.h"
#include "resolver/worker/format/roster.h"

struct task {
    int64_t number;
    const json_t *address;
};

static int by_number(const void *a, const void *b)
{
    int64_t left = ((const struct task *)a)->number, right = ((const struct task *)b)->number;
    return (left > right) - (left < right);
}

/* A job is an array, or a map from task numbers, which may have gaps, in any order. */
static enum tfs_code sort_tasks(json_t *job, struct task *tasks, struct tfs_error *err)
{
    size_t count;
    const char *key;
    json_t *address;
    for (count = 0; count < json_array_size(job); count++)
        tasks[count] = (struct task){(int64_t)count, json_array_get(job, count)};
    json_object_foreach(job, key, address)
    {
        tasks[count].address = address;
        if (!tfs_parse_int(tfs_slice_of(key), 0, INT32_MAX, &tasks[count++].number))
            return tfs_fail(err, TFS_INVALID_ARGUMENT,
                            "%s is not a task number; a job is a list, or a map such as "
                            "{\"0\": ADDRESS}",
                            TFS_QUOTE_STRING(key));
    }
    qsort(tasks, count, sizeof *tasks, by_number);
    return TFS_OK;
}

/* The number of this process's task, or TFS_NO_INDEX if it is not one of `job`. */
static enum tfs_code read_own_task(const json_t *task, const char *job, int64_t *number,
                                   struct tfs_error *err)
{
    const json_t *index = json_object_get(task, "index");
    *number = TFS_NO_INDEX;
    if (!tfs_slice_is(tfs_slice_of(json_string_value(json_object_get(task, "type"))), job))
        return TFS_OK;
    if (tfs_parse_int(tfs_slice_of(json_string_value(index)), 0, INT32_MAX, number))
        return TFS_OK;
    double value = json_is_number(index) ? json_number_value(index) : -1;
    if (value >= 0 && value <= INT32_MAX && value == (int32_t)value) {
        *number = (int64_t)value;
        return TFS_OK;
    }
    return tfs_fail(err, TFS_INVALID_ARGUMENT, "\"task\" needs a whole \"index\" of 0 or more");
}

static enum tfs_code read_job(struct tfs_roster *roster, json_t *job, int64_t own,
                              struct tfs_error *err)
{
    size_t count = json_array_size(job) + json_object_size(job);
    struct task *tasks = TFS_NEW(roster->arena, struct task, count);
    if (!tasks)
        return tfs_out_of_memory(err);
    TFS_TRY(sort_tasks(job, tasks, err));
    for (size_t i = 0; i < count; i++) {
        const char *address = json_string_value(tasks[i].address);
        if (!address || (i > 0 && tasks[i].number == tasks[i - 1].number))
            return tfs_fail(err, TFS_INVALID_ARGUMENT,
                            "task %" PRId64 " must have one address, as a string", tasks[i].number);
        TFS_TRY(tfs_roster_add(roster, tfs_slice_trim(tfs_slice_of(address)), 1, err));
        if (tasks[i].number == own)
            roster->self = (int32_t)i;
    }
    if (own != TFS_NO_INDEX && roster->self == TFS_NO_INDEX)
        return tfs_fail(err, TFS_INVALID_ARGUMENT,
                        "\"task\" has the index %" PRId64 ", but its job has no such task", own);
    return TFS_OK;
}

static enum tfs_code read_cluster(struct tfs_roster *roster, const json_t *root,
                                  struct tfs_error *err)
{
    const char *name = roster->job ? roster->job : "worker";
    json_t *cluster = json_object_get(root, "cluster"), *job = json_object_get(cluster, name);
    if (json_object_size(cluster) == 0)
        return tfs_fail(err, TFS_INVALID_ARGUMENT,
                        "there is no \"cluster\"; write {\"cluster\": {\"worker\": [ADDRESS]}}");
    if (!job)
        return tfs_fail(err, TFS_INVALID_ARGUMENT,
                        "the cluster has no job %s; set workers_from.job to one that it has, such "
                        "as %s",
                        TFS_QUOTE_STRING(name),
                        TFS_QUOTE_STRING(json_object_iter_key(json_object_iter(cluster))));
    if (!json_is_array(job) && !json_is_object(job))
        return tfs_fail(err, TFS_INVALID_ARGUMENT, "the job %s must be a list of addresses",
                        TFS_QUOTE_STRING(name));
    int64_t own;
    TFS_TRY(read_own_task(json_object_get(root, "task"), name, &own, err));
    return read_job(roster, job, own, err);
}

static enum tfs_code read_tf_config(struct tfs_roster *roster, struct tfs_slice text,
                                    struct tfs_error *err)
{
    json_error_t problem;
    json_t *root = json_loadb(text.ptr, text.len, JSON_REJECT_DUPLICATES, &problem);
    if (!root) {
        roster->line = problem.line > 0 ? (size_t)problem.line : 0;
        return tfs_fail(err, TFS_INVALID_ARGUMENT,
                        "this is not JSON, which has double quotes, no comments and no trailing "
                        "commas: %s at column %d",
                        TFS_QUOTE_STRING(problem.text), problem.column);
    }
    enum tfs_code code = read_cluster(roster, root, err);
    json_decref(root);
    return code;
}

const struct tfs_roster_format tfs_tf_config_format = {"tf_config", read_tf_config};
