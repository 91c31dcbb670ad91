#include "packaging/describe.h"

#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    const char *file = argc == 2 ? argv[1] : "";
    if (strcmp(file, "tfsidecar.1") == 0) {
        print_man_page();
    } else if (strcmp(file, "tfsidecar.bash") == 0) {
        print_bash_completion();
    } else if (strcmp(file, "openapi.json") == 0) {
        print_openapi();
    } else {
        fputs("usage: describe tfsidecar.1|tfsidecar.bash|openapi.json\n", stderr);
        return 2;
    }
    return fflush(stdout) != 0;
}
