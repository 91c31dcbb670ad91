#pragma once

#include "sidecar/cli/command.h"

extern const struct tfs_command tfs_replicate_command;
extern const struct tfs_command tfs_parallelize_command;
