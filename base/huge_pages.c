#include "base/huge_pages.h"

#include <malloc.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    HUGE_PAGE_BYTES = 2 << 20
};

void *tfs_prefer_huge_pages(void *block)
{
    size_t size = malloc_usable_size(block);
    if (size >= HUGE_PAGE_BYTES) {
        /* The advice covers the whole mapping, because realloc cannot move one that is split. */
        size_t offset = (uintptr_t)block % (size_t)getpagesize();
        madvise((char *)block - offset, offset + size, MADV_HUGEPAGE);
    }
    return block;
}
