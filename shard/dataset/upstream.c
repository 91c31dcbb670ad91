/* Mode fast: starts with a cut at the result, and moves it past each stage for which the workers'
 * outputs still add up to the whole. */
#include "shard/dataset/element.h"
#include "shard/dataset/planner.h"

/* What the stages downstream need of the way that a stream is split. */
enum need {
    NOTHING,  /* The cut did not get this far. */
    RECORDS,  /* Each record goes to one worker, in batches of any make-up. */
    ELEMENTS, /* Each element goes to one worker, as it is. */
    STRIDES,  /* Runs of `block` elements go to the workers in turn, in order. */
};

struct demand {
    enum need need;
    int64_t block;
    bool of_files;
};

struct place {
    struct demand demand;
    int64_t supply;      /* Like the count, but of one epoch, and of what a filter is offered. */
    bool stacks;         /* Its elements can be dealt in blocks. */
    bool saves_work;     /* Moving a cut in blocks past this stage is possible, and worth it. */
    bool reaches_source; /* A cut of ELEMENTS would move from here all the way. */
};

struct mover {
    struct tfs_plan *plan;
    struct place *places;
};

static struct place *place_of(const struct mover *mover, const struct tfs_stage *stage)
{
    return &mover->places[tfs_stage_id(mover->plan->pipeline, stage)];
}

static const struct place *place_before(const struct mover *mover, const struct tfs_stage *stage,
                                        size_t position)
{
    return place_of(mover, tfs_stage_input(stage, position));
}

static bool is_enough(const struct mover *mover, int64_t count)
{
    return count < 0 || count >= mover->plan->options.workers;
}

/* The rows of a constant that can be dealt out, and that nothing else reads; otherwise 0. */
static int64_t rows_to_deal(const struct tfs_stage *constant)
{
    struct tfs_tensor tensor;
    bool can_deal = constant->uses == 1 && tfs_const_tensor(constant->node, &tensor) &&
                    tfs_tensor_can_deal(&tensor);
    return can_deal ? tfs_shape_read(tensor.shape).rows : 0;
}

static bool can_slice(const struct tfs_stage *stage)
{
    for (size_t i = 0; i < stage->node->data_count; i++) {
        if (rows_to_deal(tfs_stage_input(stage, i)) != stage->count)
            return false;
    }
    return stage->count > 0;
}

/* The files of a reader that can be given just some of them; otherwise 0. */
static int64_t count_files(const struct tfs_stage *stage)
{
    if (stage->op->role != TFS_ROLE_READER)
        return 0;
    struct tfs_tensor offsets;
    bool has_offsets = tfs_const_tensor(tfs_stage_parameter(stage, TFS_OFFSETS), &offsets) &&
                       tfs_shape_read(offsets.shape).elements != 0;
    return has_offsets ? 0 : rows_to_deal(tfs_stage_input(stage, 0));
}

/* The last element and the step after it must fit, for every worker. */
static bool can_rebound(const struct tfs_stage *stage, int64_t workers)
{
    int64_t start = tfs_stage_number(stage, TFS_START, 0), step, end;
    return stage->count != TFS_UNCOUNTED &&
           !__builtin_mul_overflow(tfs_stage_number(stage, TFS_STEP, 0), workers, &step) &&
           !__builtin_add_overflow(start, step, &end) &&
           (stage->count == TFS_ENDLESS ||
            !__builtin_add_overflow(tfs_stage_number(stage, TFS_STOP, 0), step, &end));
}

/* Stages that no cut moves past, whatever is needed. */
static bool is_barrier(const struct tfs_stage *stage)
{
    return stage->uses > 1 || (stage->traits & (TFS_UNPREDICTABLE | TFS_HINTED)) ||
           (stage->op->flags & TFS_SEEKS) || tfs_stage_cache_file(stage).len > 0 ||
           tfs_stage_is_positional(stage);
}

static bool passes_strides(const struct tfs_stage *stage)
{
    return tfs_stage_keeps_places(stage) || stage->op->role == TFS_ROLE_ZIP;
}

/* Whether a stage that reads any part of its inputs yields the matching part of its output. */
static bool passes_elements(const struct mover *mover, const struct tfs_stage *stage)
{
    if (tfs_stage_keeps_places(stage))
        return true;
    const struct tfs_stage *input = tfs_stage_input(stage, 0);
    bool supplied = is_enough(mover, place_of(mover, input)->supply);
    /* A worker whose part of an endless stream never yields anything would spin for ever. */
    bool ends = input->count != TFS_ENDLESS;
    switch (stage->op->role) {
    case TFS_ROLE_FILTER:
        /* An error upstream of a shard makes it lose count. */
        return stage->op->flags & TFS_SWALLOWS_ERRORS ? place_of(mover, input)->reaches_source
                                                      : ends;
    case TFS_ROLE_EXPAND:
        return supplied && (ends || (stage->traits & TFS_READS_FILES));
    case TFS_ROLE_SHUFFLE:
        return supplied || !tfs_op_has(stage->op, TFS_EPOCHS);
    case TFS_ROLE_UNBATCH:
    case TFS_ROLE_REPEAT:
        return supplied;
    case TFS_ROLE_CONCATENATE:
        return supplied && is_enough(mover, place_before(mover, stage, 1)->supply);
    default:
        return false;
    }
}

static bool is_worth_blocks(const struct mover *mover, const struct tfs_stage *stage)
{
    bool saves = stage->traits & TFS_COMPUTES;
    for (size_t i = 0; i < stage->feeds; i++) {
        const struct place *input = place_before(mover, stage, i);
        if (!input->saves_work && !input->stacks)
            return false;
        saves |= input->saves_work;
    }
    return saves;
}

static void survey(const struct mover *mover, const struct tfs_stage *stage)
{
    struct place *place = place_of(mover, stage);
    enum tfs_role role = stage->op->role;
    place->stacks = stage->declarer == stage ? tfs_element_can_stack(tfs_element_of(stage))
                                             : place_of(mover, stage->declarer)->stacks;
    place->supply = stage->count;
    if (stage->feeds > 0 && (tfs_stage_keeps_places(stage) || role == TFS_ROLE_REPEAT ||
                             role == TFS_ROLE_SHUFFLE || role == TFS_ROLE_FILTER))
        place->supply = place_before(mover, stage, 0)->supply;
    if (is_barrier(stage))
        return;
    if (stage->feeds == 0) {
        place->saves_work = role == TFS_ROLE_SLICES && can_slice(stage);
        place->reaches_source = role == TFS_ROLE_SLICES || role == TFS_ROLE_RANGE ||
                                count_files(stage) >= mover->plan->options.workers;
    } else {
        place->saves_work = passes_strides(stage) && is_worth_blocks(mover, stage);
        place->reaches_source = stage->feeds == 1 && passes_elements(mover, stage) &&
                                place_before(mover, stage, 0)->reaches_source;
    }
}

/* Batches may form anew on each worker if nothing downstream can tell. Otherwise each worker can
 * still be dealt the records of whole batches. */
static struct demand demand_before_batch(const struct mover *mover, const struct tfs_stage *stage,
                                         struct demand demand)
{
    int64_t size = tfs_stage_number(stage, TFS_SIZE, 0);
    const struct place *input = place_before(mover, stage, 0);
    if (demand.need == RECORDS && !tfs_stage_drops_remainder(stage) &&
        !tfs_stage_stacks_batches(stage))
        return (struct demand){stage->op->role == TFS_ROLE_REBATCH ? RECORDS : ELEMENTS, 1};
    bool worth_it = input->saves_work || (stage->body && input->stacks);
    if (stage->op->role == TFS_ROLE_BATCH && demand.block == 1 && size > 0 && worth_it)
        return (struct demand){STRIDES, size};
    return (struct demand){NOTHING};
}

/* What a stage needs of its inputs to meet the demand on it. */
static struct demand demand_before(const struct mover *mover, const struct tfs_stage *stage,
                                   struct demand demand)
{
    enum tfs_role role = stage->op->role;
    if (stage->feeds == 0 || is_barrier(stage))
        return (struct demand){NOTHING};
    if (role == TFS_ROLE_BATCH || role == TFS_ROLE_REBATCH)
        return demand_before_batch(mover, stage, demand);
    if (role == TFS_ROLE_BUCKET)
        return (struct demand){NOTHING};
    if (demand.need == STRIDES || role == TFS_ROLE_ZIP) {
        bool passes = demand.block > 1 ? place_of(mover, stage)->saves_work : passes_strides(stage);
        return (struct demand){passes ? STRIDES : NOTHING, demand.block};
    }
    if (!passes_elements(mover, stage))
        return (struct demand){NOTHING};
    bool blind = !(stage->traits & TFS_COMPUTES) && role != TFS_ROLE_UNBATCH &&
                 role != TFS_ROLE_FILTER && role != TFS_ROLE_EXPAND;
    return (struct demand){blind ? demand.need : ELEMENTS, 1};
}

/* Cuts inside a source where that can be done, and otherwise just before its consumer. */
static void cut(const struct mover *mover, const struct tfs_stage *consumer, size_t position,
                struct demand demand)
{
    struct tfs_plan *plan = mover->plan;
    const struct tfs_stage *stage = tfs_stage_input(consumer, position);
    bool alone = stage->uses == 1;
    int64_t files = alone && demand.need != STRIDES ? count_files(stage) : 0;
    bool by_file = files >= plan->options.workers;
    struct tfs_cut *made;
    if (by_file || (stage->op->role == TFS_ROLE_SLICES && place_of(mover, stage)->saves_work))
        made = tfs_plan_cut(plan, TFS_CUT_SLICE, stage, 0);
    else if (alone && stage->op->role == TFS_ROLE_RANGE && demand.block == 1 &&
             can_rebound(stage, plan->options.workers))
        made = tfs_plan_cut(plan, TFS_CUT_BOUNDS, stage, 0);
    else
        made = tfs_plan_cut(plan, TFS_CUT_SHARD, consumer, position);
    if (made) {
        made->block = demand.block;
        made->of_files = demand.of_files || by_file;
        made->count = by_file ? files : made->count;
    }
}

/* `demand` is what `stage` needs of its inputs. */
static void pass_on(const struct mover *mover, const struct tfs_stage *stage, struct demand demand)
{
    for (size_t i = 0; i < stage->feeds; i++) {
        const struct tfs_stage *input = tfs_stage_input(stage, i);
        struct demand next = demand_before(mover, input, demand);
        if (next.need == NOTHING) {
            cut(mover, stage, i, demand);
            continue;
        }
        next.of_files = demand.of_files || (input->traits & TFS_READS_FILES);
        place_of(mover, input)->demand = next;
        tfs_plan_step(mover->plan, input)->dropped = input->op->role == TFS_ROLE_ASSERT_COUNT;
    }
}

void tfs_cut_upstream(struct tfs_plan *plan)
{
    const struct tfs_pipeline *pipeline = plan->pipeline;
    struct mover mover = {plan, TFS_PER_STAGE(plan, struct place)};
    if (!mover.places)
        return;
    for (size_t i = 0; i < pipeline->length; i++)
        survey(&mover, pipeline->order[i]);
    place_of(&mover, pipeline->result)->demand = (struct demand){RECORDS, 1};
    for (size_t i = pipeline->length; i-- > 0;) {
        const struct place *place = place_of(&mover, pipeline->order[i]);
        if (place->demand.need != NOTHING)
            pass_on(&mover, pipeline->order[i], place->demand);
    }
}
