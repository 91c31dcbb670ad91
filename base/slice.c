#include "base/slice.h"

#include <ctype.h>
#include <strings.h>

int tfs_slice_compare(struct tfs_slice a, struct tfs_slice b)
{
    size_t common = a.len < b.len ? a.len : b.len;
    int order = common ? memcmp(a.ptr, b.ptr, common) : 0;
    return order ? order : (a.len > b.len) - (a.len < b.len);
}

bool tfs_slice_is_anycase(struct tfs_slice slice, const char *text)
{
    return slice.len == strlen(text) &&
           (slice.len == 0 || strncasecmp(slice.ptr, text, slice.len) == 0);
}

struct tfs_slice tfs_slice_trim(struct tfs_slice slice)
{
    while (slice.len > 0 && isspace((unsigned char)slice.ptr[0]))
        slice = tfs_slice_tail(slice, 1);
    while (slice.len > 0 && isspace((unsigned char)slice.ptr[slice.len - 1]))
        slice.len--;
    return slice;
}

struct tfs_slice tfs_slice_cut(struct tfs_slice *rest, char separator)
{
    const char *found = rest->len ? memchr(rest->ptr, separator, rest->len) : NULL;
    struct tfs_slice head = tfs_slice_head(*rest, found ? (size_t)(found - rest->ptr) : rest->len);
    *rest = tfs_slice_tail(*rest, head.len + (found != NULL));
    return head;
}
