/* How many elements a stage yields, where constants tell. */
#include "shard/dataset/element.h"
#include "shard/dataset/pipeline.h"

static int64_t multiply(int64_t a, int64_t b)
{
    int64_t product;
    if (a == 0 || b == 0)
        return 0;
    if (a == TFS_ENDLESS || b == TFS_ENDLESS)
        return TFS_ENDLESS;
    return a < 0 || b < 0 || __builtin_mul_overflow(a, b, &product) ? TFS_UNCOUNTED : product;
}

static int64_t count_range(const struct tfs_stage *stage)
{
    int64_t start, stop, step = tfs_stage_number(stage, TFS_STEP, 0);
    if (step == 0 || !tfs_const_int(tfs_stage_parameter(stage, TFS_START), &start) ||
        !tfs_const_int(tfs_stage_parameter(stage, TFS_STOP), &stop))
        return TFS_UNCOUNTED;
    if (step > 0 ? start >= stop : start <= stop)
        return 0;
    uint64_t span = step > 0 ? (uint64_t)stop - (uint64_t)start : (uint64_t)start - (uint64_t)stop;
    uint64_t count = (span - 1) / (step > 0 ? (uint64_t)step : -(uint64_t)step) + 1;
    /* How enumerate() and counter() say "for ever", unless the end is within reach. */
    bool open_ended = (stop == INT64_MAX || stop == INT64_MIN) && count > UINT32_MAX;
    return open_ended || count > INT64_MAX ? TFS_ENDLESS : (int64_t)count;
}

static int64_t count_rows(const struct tfs_node *node)
{
    struct tfs_tensor tensor;
    int64_t rows = tfs_const_tensor(node, &tensor) ? tfs_shape_read(tensor.shape).rows : -1;
    return rows < 0 ? TFS_UNCOUNTED : rows;
}

static int64_t count_repeats(const struct tfs_stage *stage, int64_t input)
{
    int64_t epochs = 1;
    const struct tfs_node *given = tfs_stage_parameter(stage, TFS_EPOCHS);
    if (given && !tfs_const_int(given, &epochs))
        return multiply(input, TFS_UNCOUNTED);
    return multiply(input, epochs < 0 ? TFS_ENDLESS : epochs);
}

static int64_t count_taken(const struct tfs_stage *stage, int64_t input)
{
    int64_t size;
    if (!tfs_const_int(tfs_stage_parameter(stage, TFS_SIZE), &size))
        return stage->op->role == TFS_ROLE_SKIP ? multiply(input, TFS_UNCOUNTED) : TFS_UNCOUNTED;
    if (stage->op->role == TFS_ROLE_SKIP)
        return size < 0 ? 0 : input < 0 ? input : input > size ? input - size : 0;
    if (size < 0 || (input == TFS_UNCOUNTED && size > 0))
        return input;
    return input < 0 || size < input ? size : input;
}

/* For a batch, a window that does not slide, or a shard. */
static int64_t count_divided(const struct tfs_stage *stage, int64_t input)
{
    if (stage->own & TFS_HINTED) /* All workers together get everything. */
        return input;
    int64_t size = tfs_stage_number(stage, TFS_SIZE, 0);
    if (input < 0 || size <= 0)
        return multiply(input, TFS_UNCOUNTED);
    if (stage->op->role == TFS_ROLE_SHARD)
        return input / size + (tfs_stage_number(stage, TFS_INDEX, 0) < input % size);
    return input / size + (input % size > 0 && !(stage->own & TFS_DROPS));
}

static int64_t count_unbatched(const struct tfs_stage *stage, int64_t input)
{
    int64_t rows = tfs_element_rows(tfs_element_of(tfs_stage_input(stage, 0)));
    return multiply(input, rows < 0 ? TFS_UNCOUNTED : rows);
}

/* Unless told to stop at the first empty input, a mixture goes on with the others. */
static bool outlasts_finite_inputs(const struct tfs_stage *stage)
{
    bool endless = false;
    for (size_t i = 1; i < stage->feeds; i++)
        endless |= tfs_stage_input(stage, i)->count == TFS_ENDLESS;
    return endless && tfs_stage_input(stage, 0)->count == TFS_ENDLESS &&
           !tfs_attr_number(stage->node, "stop_on_empty_dataset", false);
}

int64_t tfs_stage_count(const struct tfs_stage *stage, int64_t input)
{
    switch (stage->op->role) {
    case TFS_ROLE_RANGE:
        return count_range(stage);
    case TFS_ROLE_SLICES:
        return count_rows(tfs_node_input(stage->node, 0));
    case TFS_ROLE_SINGLE:
        return 1;
    case TFS_ROLE_SOURCE:
        return tfs_op_has(stage->op, TFS_SEED) ? TFS_ENDLESS : TFS_UNCOUNTED;
    case TFS_ROLE_RESULT:
    case TFS_ROLE_PASS:
    case TFS_ROLE_ASSERT_COUNT:
    case TFS_ROLE_MAP:
    case TFS_ROLE_ZIP:
    case TFS_ROLE_CONCATENATE:
        return input;
    case TFS_ROLE_SHUFFLE:
    case TFS_ROLE_REPEAT:
        return count_repeats(stage, input);
    case TFS_ROLE_TAKE:
    case TFS_ROLE_SKIP:
        return count_taken(stage, input);
    case TFS_ROLE_WINDOW:
        return tfs_stage_is_positional(stage) ? multiply(input, TFS_UNCOUNTED)
                                              : count_divided(stage, input);
    case TFS_ROLE_BATCH:
    case TFS_ROLE_SHARD:
        return count_divided(stage, input);
    case TFS_ROLE_UNBATCH:
        return count_unbatched(stage, input);
    case TFS_ROLE_EXPAND:
        return multiply(input, stage->body ? stage->body->count : TFS_UNCOUNTED);
    case TFS_ROLE_FILTER:
    case TFS_ROLE_REBATCH:
    case TFS_ROLE_BUCKET:
        return multiply(input, TFS_UNCOUNTED);
    case TFS_ROLE_MIX:
        return outlasts_finite_inputs(stage) ? TFS_ENDLESS : multiply(input, TFS_UNCOUNTED);
    case TFS_ROLE_SEQUENTIAL:
        return stage->op->flags & TFS_ONE_FOR_ONE ? input : TFS_UNCOUNTED;
    case TFS_ROLE_VALUE: /* A call may return a dataset, from one of several branches. */
        return stage->body && stage->body->count == TFS_ENDLESS ? TFS_ENDLESS : TFS_UNCOUNTED;
    default:
        return TFS_UNCOUNTED;
    }
}

int64_t tfs_stage_join_counts(const struct tfs_stage *stage, int64_t a, int64_t b)
{
    int64_t sum;
    switch (stage->op->role) {
    case TFS_ROLE_ZIP:
        if (a == TFS_ENDLESS || b == TFS_ENDLESS)
            return a == TFS_ENDLESS ? b : a;
        return a < b ? a : b;
    case TFS_ROLE_CONCATENATE:
        if (a == TFS_ENDLESS || b == TFS_ENDLESS)
            return TFS_ENDLESS;
        return a < 0 || b < 0 || __builtin_add_overflow(a, b, &sum) ? TFS_UNCOUNTED : sum;
    default:
        return a == TFS_ENDLESS && b == TFS_ENDLESS ? TFS_ENDLESS : TFS_UNCOUNTED;
    }
}
