#include "shard/replica/placement.h"

#include <inttypes.h>

enum tfs_code tfs_placements_init(struct tfs_placements *set,
                                  const struct tfs_virtual_device *devices, size_t count,
                                  uint64_t max_height, struct tfs_arena *arena,
                                  struct tfs_error *err)
{
    *set = (struct tfs_placements){{.arena = arena}, arena, max_height};
    struct tfs_placement *placements = TFS_NEW(arena, struct tfs_placement, count);
    if (!placements || !tfs_table_reserve(&set->by_name, count))
        return tfs_out_of_memory(err);
    for (size_t i = 0; i < count; i++) {
        placements[i] = (struct tfs_placement){&devices[i], .by_device = {.arena = arena}};
        if (tfs_table_add(&set->by_name, devices[i].name, &placements[i]) != &placements[i])
            return tfs_fail(err, TFS_INVALID_ARGUMENT,
                            "device %s is defined twice; list all its members in one definition",
                            TFS_QUOTE(devices[i].name));
    }
    return TFS_OK;
}

struct tfs_placement *tfs_placements_find(const struct tfs_placements *set, struct tfs_slice device)
{
    return tfs_table_get(&set->by_name, device);
}

/* `depth` counts the devices that enclose this one, and bounds the recursion. */
static enum tfs_code measure(const struct tfs_placements *set, struct tfs_placement *placement,
                             size_t depth, struct tfs_error *err)
{
    const struct tfs_virtual_device *device = placement->device;
    if (depth + (placement->height ? placement->height : 1) > set->max_height)
        return tfs_fail(err, TFS_INVALID_ARGUMENT,
                        "device %s is nested too deep: the limit is %" PRIu64
                        " levels (limits.depth)",
                        TFS_QUOTE(device->name), set->max_height);
    if (placement->height > 0)
        return TFS_OK;
    if (placement->members)
        return tfs_fail(err, TFS_INVALID_ARGUMENT, "device %s contains itself",
                        TFS_QUOTE(device->name));
    if (device->member_count == 0)
        return tfs_fail(err, TFS_INVALID_ARGUMENT, "device %s has no members; give it at least one",
                        TFS_QUOTE(device->name));
    placement->members = TFS_NEW(set->arena, struct tfs_placement_member, device->member_count);
    if (!placement->members)
        return tfs_out_of_memory(err);

    size_t tallest = 0;
    for (size_t i = 0; i < device->member_count; i++) {
        struct tfs_placement *inner = tfs_placements_find(set, device->members[i]);
        if (inner) {
            TFS_TRY(measure(set, inner, depth + 1, err));
            tallest = inner->height > tallest ? inner->height : tallest;
        }
        placement->members[i] = (struct tfs_placement_member){inner, placement->width};
        uint64_t width = (uint64_t)placement->width + (inner ? inner->width : 1);
        placement->width = width < UINT32_MAX ? width : UINT32_MAX;
    }
    placement->height = tallest + 1;
    return TFS_OK;
}

enum tfs_code tfs_placement_measure(const struct tfs_placements *set,
                                    struct tfs_placement *placement, struct tfs_error *err)
{
    return measure(set, placement, 0, err);
}

/* Lists the real devices of `part` as the copies of `whole` from `first_copy` on. */
static bool list_devices(struct tfs_placement *whole, const struct tfs_placement *part,
                         size_t first_copy)
{
    const struct tfs_virtual_device *device = part->device;
    for (size_t i = 0; i < device->member_count; i++) {
        size_t copy = first_copy + part->members[i].first_copy;
        if (part->members[i].inner) {
            if (!list_devices(whole, part->members[i].inner, copy))
                return false;
            continue;
        }
        struct tfs_slice *slot = &whole->devices[copy];
        *slot = device->members[i];
        whole->device_bytes += slot->len;
        if (!tfs_table_add(&whole->by_device, *slot, slot) ||
            (device->aliases && !tfs_table_add(&whole->by_device, device->aliases[i], slot)))
            return false;
    }
    return true;
}

enum tfs_code tfs_placement_unfold(const struct tfs_placements *set,
                                   struct tfs_placement *placement, struct tfs_error *err)
{
    if (placement->devices)
        return TFS_OK;
    placement->devices = TFS_NEW(set->arena, struct tfs_slice, placement->width);
    return placement->devices && list_devices(placement, placement, 0) ? TFS_OK
                                                                       : tfs_out_of_memory(err);
}

bool tfs_placement_copy_on(const struct tfs_placement *placement, struct tfs_slice device,
                           size_t *copy)
{
    const struct tfs_slice *found = tfs_table_get(&placement->by_device, device);
    if (found)
        *copy = (size_t)(found - placement->devices);
    return found != NULL;
}

size_t tfs_placement_member_of(const struct tfs_placement *placement, size_t copy)
{
    size_t low = 0, high = placement->device->member_count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (placement->members[middle].first_copy <= copy)
            low = middle;
        else
            high = middle;
    }
    return low;
}
