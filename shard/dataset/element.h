/* The types and shapes of a dataset's elements, as its node declares them. */
#pragma once

#include "shard/dataset/stage.h"

/* The values of the attributes output_types and output_shapes. */
struct tfs_element {
    struct tfs_slice types;
    struct tfs_slice shapes;
};

/* Readers declare nothing and yield strings. Any other stage that declares nothing is given one
 * string of unknown shape, which TensorFlow accepts: it takes the real ones from the input. */
struct tfs_element tfs_element_of(const struct tfs_stage *stage);

/* The rank of the first component; -1 if it is unknown. */
int64_t tfs_element_rank(struct tfs_element element);

/* The first dimension of the first component; -1 if it is unknown or a scalar. */
int64_t tfs_element_rows(struct tfs_element element);

/* Whether no component has a first dimension that varies. */
bool tfs_element_has_fixed_rows(struct tfs_element element);

/* Whether any run of elements can be batched and unbatched again. */
bool tfs_element_can_stack(struct tfs_element element);

/* The shapes with an unknown first dimension: in place of the old one, or in front of it. See
 * shard/graph/attr.h for what happens out of memory. */
struct tfs_slice tfs_element_any_rows(struct tfs_element element, struct tfs_arena *arena);
struct tfs_slice tfs_element_stacked(struct tfs_element element, struct tfs_arena *arena);
