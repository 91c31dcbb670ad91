/* Filling a large block page by page costs more than the rewrite that needs it. But one
 * fault on a huge page can take milliseconds, so what the loop thread fills does without. */
#pragma once

/* Asks the kernel for huge pages if `block`, from malloc or NULL, is large. Returns `block`. */
void *tfs_prefer_huge_pages(void *block);
