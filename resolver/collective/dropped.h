/* Which broadcasts a group has dropped, in bounded memory, so that a late caller gets an error
 * rather than a wait for members that have long moved on.
 *
 * Instance keys and step ids mostly count upward, so they are kept as ranges. When there are too
 * many, the two closest become one; if none are close, as with random ids, one is forgotten. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* No padding, so that it can be a table's key. */
struct tfs_instance_id {
    int64_t key;
    int64_t step_id;
};

enum {
    TFS_MOST_DROPPED_RANGES = 512
};

#define TFS_SERIES_OF_KEYS INT64_MIN

/* Step ids of the instance key `series`, or, in TFS_SERIES_OF_KEYS, instance keys with no step. */
struct tfs_dropped_range {
    int64_t series;
    int64_t first;
    int64_t last;
};

/* Zeroed, it is empty. Free `ranges` with free(). */
struct tfs_dropped {
    struct tfs_dropped_range *ranges; /* Sorted and apart. */
    size_t count;
};

bool tfs_dropped_has(const struct tfs_dropped *dropped, struct tfs_instance_id id);

/* False, with nothing changed, when out of memory. A range may not overlap those that are there. */
bool tfs_dropped_add(struct tfs_dropped *dropped, struct tfs_instance_id id);
bool tfs_dropped_add_range(struct tfs_dropped *dropped, struct tfs_dropped_range range);
