#include "shard/dataset/stage.h"

#include "shard/dataset/element.h"
#include "shard/dataset/pipeline.h"

enum {
    AUTOTUNE = -1,
    SHARD_HINT = -1,
};

const struct tfs_node *tfs_stage_parameter(const struct tfs_stage *stage,
                                           enum tfs_parameter parameter)
{
    int position = tfs_op_position(stage->op, stage->node, parameter);
    return position < 0 ? NULL : tfs_node_input(stage->node, (size_t)position);
}

int64_t tfs_stage_number(const struct tfs_stage *stage, enum tfs_parameter parameter,
                         int64_t unknown)
{
    int64_t value;
    return tfs_const_int(tfs_stage_parameter(stage, parameter), &value) ? value : unknown;
}

static unsigned order_traits(const struct tfs_stage *stage)
{
    if (stage->op->flags & TFS_SLOPPY_ATTR)
        return tfs_attr_number(stage->node, "sloppy", false) ? TFS_SLOPPY : TFS_MAY_SLIP;
    if (!(stage->op->flags & TFS_DETERMINISTIC_ATTR))
        return 0;
    struct tfs_slice choice = tfs_attr_string(stage->node, "deterministic");
    return tfs_slice_is(choice, "true")    ? 0
           : tfs_slice_is(choice, "false") ? TFS_SLOPPY
                                           : TFS_MAY_SLIP;
}

static unsigned parameter_traits(const struct tfs_stage *stage, enum tfs_parameter parameter)
{
    switch (parameter) {
    case TFS_SEED:
        /* Python turns a seed of its caller's into a pair that is never (0, 0). */
        return tfs_stage_number(stage, TFS_SEED, 1) || tfs_stage_number(stage, TFS_SEED2, 1)
                   ? 0
                   : TFS_UNSEEDED;
    case TFS_SEED_GENERATOR:
        return TFS_HELD_STATE | (tfs_op_has(stage->op, TFS_SEED) ? 0 : TFS_UNSEEDED);
    case TFS_MEMORY_CACHE:
        return TFS_HELD_STATE;
    case TFS_CYCLE_LENGTH:
        return tfs_stage_number(stage, parameter, 1) == AUTOTUNE ? TFS_CPU_DEPENDENT : 0;
    case TFS_SLOPPY_INPUT:
        return tfs_stage_number(stage, parameter, true) ? TFS_SLOPPY : 0;
    case TFS_DROP_REMAINDER:
        return tfs_stage_number(stage, parameter, true) ? TFS_DROPS : 0;
    case TFS_INDEX:
        return tfs_stage_number(stage, TFS_SIZE, 1) == SHARD_HINT ? TFS_HINTED : 0;
    case TFS_PARALLEL_CALLS:
        return TFS_RUNS_AHEAD;
    case TFS_FILES:
        return TFS_READS_FILES;
    default:
        return 0;
    }
}

unsigned tfs_stage_own_traits(const struct tfs_stage *stage)
{
    unsigned flags = stage->op->flags, traits = order_traits(stage);
    for (const char *letter = stage->op->inputs; *letter; letter++)
        traits |= parameter_traits(stage, (enum tfs_parameter) * letter);
    if (flags & TFS_DRAWS)
        traits |=
            tfs_attr_number(stage->node, "seed", 0) || tfs_attr_number(stage->node, "seed2", 0)
                ? TFS_SEEDED_NOISE
                : TFS_NOISE;
    return traits | (flags & TFS_OPAQUE ? TFS_UNPREDICTABLE : 0) |
           (flags & TFS_KNOWN_READER ? TFS_FINDS_READER : 0) |
           (flags & TFS_THREADED ? TFS_RUNS_AHEAD : 0) |
           (flags & TFS_OPENS_FILE ? TFS_READS_FILES : 0);
}

/* Whether a take, skip or shard lets everything through, or nothing. */
static bool is_idle(const struct tfs_stage *stage)
{
    int64_t size, count = tfs_stage_input(stage, 0)->count;
    if (!tfs_const_int(tfs_stage_parameter(stage, TFS_SIZE), &size))
        return false;
    if (stage->op->role == TFS_ROLE_SHARD)
        return size == 1;
    return size <= 0 || (count >= 0 && size >= count);
}

bool tfs_stage_keeps_places(const struct tfs_stage *stage)
{
    switch (stage->op->role) {
    case TFS_ROLE_RESULT:
    case TFS_ROLE_PASS:
    case TFS_ROLE_ASSERT_COUNT:
    case TFS_ROLE_MAP:
        return true;
    case TFS_ROLE_REPEAT:
        return tfs_stage_number(stage, TFS_EPOCHS, 0) == 1;
    case TFS_ROLE_TAKE:
    case TFS_ROLE_SKIP:
    case TFS_ROLE_SHARD:
        return is_idle(stage) && stage->count != 0;
    default:
        return false;
    }
}

/* Inner datasets that never end keep those after the first few from ever being opened. */
static bool starves_later_elements(const struct tfs_stage *stage)
{
    int64_t count = tfs_stage_input(stage, 0)->count;
    return (stage->holds_endless || (stage->body && stage->body->count == TFS_ENDLESS)) &&
           (count < 0 || count > tfs_stage_number(stage, TFS_CYCLE_LENGTH, 1));
}

/* What the function sees of such a dataset depends on how many calls came before. */
static bool captures_reshuffling(const struct tfs_stage *stage)
{
    for (size_t i = stage->feeds; stage->body && i < stage->node->data_count; i++) {
        if (tfs_stage_input(stage, i)->reshuffles)
            return true;
    }
    return false;
}

bool tfs_stage_is_positional(const struct tfs_stage *stage)
{
    if (stage->samples || (stage->reshuffles && captures_reshuffling(stage)))
        return true;
    switch (stage->op->role) {
    case TFS_ROLE_SEQUENTIAL:
        return true;
    case TFS_ROLE_TAKE:
    case TFS_ROLE_SKIP:
    case TFS_ROLE_SHARD:
        return !is_idle(stage);
    case TFS_ROLE_FILTER:
        return tfs_op_has(stage->op, TFS_SEED) && !(stage->own & TFS_UNSEEDED);
    case TFS_ROLE_WINDOW:
        return tfs_stage_number(stage, TFS_SIZE, -1) != tfs_stage_number(stage, TFS_SHIFT, -2) ||
               tfs_stage_number(stage, TFS_STRIDE, 0) != 1;
    case TFS_ROLE_BUCKET:
        return stage->traits & TFS_SELECTS;
    case TFS_ROLE_EXPAND:
        return starves_later_elements(stage);
    case TFS_ROLE_CONCATENATE:
        return tfs_stage_input(stage, 0)->count == TFS_ENDLESS;
    case TFS_ROLE_MIX:
        return tfs_stage_input(stage, 0)->count != TFS_ENDLESS ||
               (stage->count != TFS_ENDLESS &&
                tfs_attr_number(stage->node, "stop_on_empty_dataset", false));
    default:
        return false;
    }
}

bool tfs_stage_judges_batches(const struct tfs_stage *stage)
{
    return stage->feeds > 0 && tfs_stage_input(stage, 0)->groupings > 0 &&
           (stage->op->role == TFS_ROLE_FILTER || (stage->traits & TFS_SELECTS));
}

bool tfs_stage_stacks_batches(const struct tfs_stage *stage)
{
    if (stage->op->role != TFS_ROLE_BATCH)
        return false;
    const struct tfs_stage *input = tfs_stage_input(stage, 0);
    return input->groupings > 0 && !tfs_element_has_fixed_rows(tfs_element_of(input));
}

const struct tfs_stage *tfs_stage_batch_before(const struct tfs_stage *stage)
{
    /* Python puts a map that computes nothing ahead of every unbatch and rebatch. */
    const struct tfs_stage *input = tfs_stage_input(stage, 0);
    if (input->op->role == TFS_ROLE_MAP && !(input->traits & TFS_COMPUTES))
        input = tfs_stage_input(input, 0);
    return input->op->role == TFS_ROLE_BATCH ? input : NULL;
}

bool tfs_stage_drops_remainder(const struct tfs_stage *stage)
{
    if (stage->feeds == 0 || !(stage->traits & TFS_DROPS))
        return false;
    const struct tfs_stage *input = tfs_stage_input(stage, 0);
    bool of_the_stream =
        (stage->own & TFS_DROPS) || stage->op->role == TFS_ROLE_BUCKET || input->groupings > 0;
    return of_the_stream && input->count != TFS_ENDLESS &&
           tfs_stage_number(stage, TFS_SIZE, 0) != 1;
}

struct tfs_slice tfs_stage_cache_file(const struct tfs_stage *stage)
{
    struct tfs_slice file;
    return tfs_const_string(tfs_stage_parameter(stage, TFS_CACHE_FILE), &file) ? file
                                                                               : TFS_LITERAL("");
}
