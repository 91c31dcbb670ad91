/* The config's worker list, from `workers` or `workers_from`, and which of them `self` is. */
#pragma once

#include "sidecar/config/document.h"

/* Fills `workers`, `worker_list`, `self` and `self_index`, once every key has been read. */
enum tfs_code tfs_config_resolve_workers(struct tfs_config *config,
                                         struct tfs_config_document *document,
                                         struct tfs_error *err);
