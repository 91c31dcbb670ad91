#include "resolver/collective/dropped.h"

#include <stdlib.h>
#include <string.h>

enum {
    WIDEST_BRIDGED_GAP = 4096
};

static struct tfs_dropped_range range_of(struct tfs_instance_id id)
{
    if (id.step_id == 0)
        return (struct tfs_dropped_range){TFS_SERIES_OF_KEYS, id.key, id.key};
    return (struct tfs_dropped_range){id.key, id.step_id, id.step_id};
}

/* How many ranges end before `wanted` begins. */
static size_t count_before(const struct tfs_dropped *dropped, struct tfs_dropped_range wanted)
{
    size_t low = 0, high = dropped->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct tfs_dropped_range *range = &dropped->ranges[middle];
        if (range->series < wanted.series ||
            (range->series == wanted.series && range->last < wanted.first))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool tfs_dropped_has(const struct tfs_dropped *dropped, struct tfs_instance_id id)
{
    struct tfs_dropped_range wanted = range_of(id);
    size_t at = count_before(dropped, wanted);
    return at < dropped->count && dropped->ranges[at].series == wanted.series &&
           dropped->ranges[at].first <= wanted.first;
}

/* The distance from range `at` to the next. */
static uint64_t gap_after(const struct tfs_dropped *dropped, size_t at)
{
    const struct tfs_dropped_range *range = &dropped->ranges[at];
    if (at + 1 == dropped->count || range[0].series != range[1].series)
        return UINT64_MAX;
    return (uint64_t)range[1].first - (uint64_t)range[0].last;
}

static void remove_range(struct tfs_dropped *dropped, size_t at)
{
    struct tfs_dropped_range *range = &dropped->ranges[at];
    memmove(range, range + 1, (--dropped->count - at) * sizeof *range);
}

static void bridge(struct tfs_dropped *dropped, size_t at)
{
    dropped->ranges[at].last = dropped->ranges[at + 1].last;
    remove_range(dropped, at + 1);
}

static void shorten(struct tfs_dropped *dropped, size_t newest)
{
    size_t narrowest = 0;
    for (size_t at = 1; at < dropped->count; at++) {
        if (gap_after(dropped, at) < gap_after(dropped, narrowest))
            narrowest = at;
    }
    /* Among random ids, the neighbour of the newest is as good a victim as any. */
    if (gap_after(dropped, narrowest) <= WIDEST_BRIDGED_GAP)
        bridge(dropped, narrowest);
    else
        remove_range(dropped, newest + 1 < dropped->count ? newest + 1 : newest - 1);
}

bool tfs_dropped_add_range(struct tfs_dropped *dropped, struct tfs_dropped_range range)
{
    struct tfs_dropped_range *ranges =
        realloc(dropped->ranges, (dropped->count + 1) * sizeof *ranges);
    if (!ranges)
        return false;
    dropped->ranges = ranges;
    size_t at = count_before(dropped, range);
    memmove(ranges + at + 1, ranges + at, (dropped->count++ - at) * sizeof *ranges);
    ranges[at] = range;

    if (gap_after(dropped, at) == 1)
        bridge(dropped, at);
    if (at > 0 && gap_after(dropped, at - 1) == 1)
        bridge(dropped, at - 1);
    if (dropped->count > TFS_MOST_DROPPED_RANGES)
        shorten(dropped, at);
    return true;
}

bool tfs_dropped_add(struct tfs_dropped *dropped, struct tfs_instance_id id)
{
    return tfs_dropped_has(dropped, id) || tfs_dropped_add_range(dropped, range_of(id));
}
