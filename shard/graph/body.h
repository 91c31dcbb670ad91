/* The body of a function, indexed like a graph. */
#pragma once

#include "shard/graph/function.h"

/* The first nodes of `out` are made up, an _Arg for each argument, and so are the last, a _Retval
 * for each result. Both come in the order of the signature and have no bytes. */
enum tfs_code tfs_function_index(const struct tfs_graph *graph, const struct tfs_function *function,
                                 struct tfs_graph *out, struct tfs_error *err);
