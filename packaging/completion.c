#include <stdio.h>

#include "packaging/describe.h"
#include "sidecar/cli/command.h"

static const char opening[] = "# bash completion for tfsidecar\n"
                              "_tfsidecar() {\n"
                              "    local word=${COMP_WORDS[COMP_CWORD]} words=\n"
                              "    case \"${COMP_WORDS[COMP_CWORD - 1]}\" in\n"
                              "    --policy) words='off file data file_or_data auto hint' ;;\n"
                              "    --mode) words='tensorflow safe fast' ;;\n"
                              "    --format) words='text json dot' ;;\n"
                              "    esac\n"
                              "    [[ $word != -* ]] || case \"${COMP_WORDS[1]}\" in\n";

/* With no match, bash completes file names. */
static const char closing[] = "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n"
                              "}\n"
                              "complete -o default -F _tfsidecar tfsidecar\n";

void print_bash_completion(void)
{
    fputs(opening, stdout);
    for (const struct tfs_command *const *command = tfs_commands; *command; command++) {
        printf("    %s) words='--help", (*command)->name);
        for (size_t i = 0; i < (*command)->option_count; i++)
            printf(" --%s", (*command)->options[i].name);
        puts("' ;;");
    }
    fputs("    esac\n    ((COMP_CWORD > 1)) || words='--help --version", stdout);
    for (const struct tfs_command *const *command = tfs_commands; *command; command++)
        printf(" %s", (*command)->name);
    puts("'");
    fputs(closing, stdout);
}
