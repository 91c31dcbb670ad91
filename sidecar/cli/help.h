/* --help, written from the commands' declarations. */
#pragma once

#include <stdio.h>

#include "sidecar/cli/command.h"

/* One line: the command with its options and operand. */
void tfs_print_synopsis(FILE *out, const struct tfs_command *command);

void tfs_print_command_help(FILE *out, const struct tfs_command *command);

/* `commands` ends with NULL. */
void tfs_print_overview(FILE *out, const struct tfs_command *const *commands);
