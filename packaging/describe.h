/* Files that describe the program, printed on standard output from its own tables. */
#pragma once

void print_man_page(void);
void print_bash_completion(void);
void print_openapi(void);
