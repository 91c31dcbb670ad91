#include "sidecar/system/log.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

#include "sidecar/system/clock.h"

void tfs_log(enum tfs_log_level level, const char *format, ...)
{
    static const char *const levels[] = {"info", "warning", "error"};
    char message[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    for (char *c = message; *c; c++) {
        if (iscntrl((unsigned char)*c))
            *c = ' ';
    }
    fprintf(stderr, "%s %s %s\n", TFS_TIME_TEXT(tfs_unix_ms()), levels[level], message);
}
