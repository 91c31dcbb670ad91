#pragma once

#include "sidecar/cli/command.h"

extern const struct tfs_command tfs_check_command;
