/* Finds the random numbers that decide which elements a dataset has.
 *
 * Most randomness in a function only changes values, as in augmentation, and workers may differ
 * in it. It matters once it reaches a predicate, a key, a count or the like. So this walks back
 * from those, through functions too, and notes in each stage's `decisive` which components of its
 * elements get there: bit i for component i, and the last bit for all the rest. */
#pragma once

#include "shard/dataset/pipeline.h"

/* Sets `samples` on every stage that draws such a number with a seed, itself or in a function. A
 * second walk sets `steers`, seed or none, and also where draws may only reorder a batch's rows
 * or the elements of an inner dataset. */
enum tfs_code tfs_trace_steering(struct tfs_pipeline *pipeline, struct tfs_error *err);
