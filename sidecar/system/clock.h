/* The calendar clock, for what people read. Deadlines use the loop's steady clock, uv_now. */
#pragma once

#include <stdint.h>

#include "base/timestamp.h"

uint64_t tfs_unix_ms(void);
