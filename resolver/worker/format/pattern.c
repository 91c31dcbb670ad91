/* Numbered names, as a StatefulSet or an Indexed Job has: feed-{}.feed.ml.svc:5051. */
#include <inttypes.h>

#include "resolver/worker/format/roster.h"

/* Bounds what a large count can make of a long text. */
enum {
    LONGEST_PATTERN = TFS_LONGEST_HOST + TFS_LONGEST_PORT
};

static const char *find_marker(struct tfs_slice text)
{
    return memmem(text.ptr, text.len, "{}", 2);
}

static void expand(struct tfs_slice pattern, uint64_t number, struct tfs_buffer *out)
{
    out->len = 0;
    for (const char *marker; (marker = find_marker(pattern));) {
        size_t len = (size_t)(marker - pattern.ptr);
        tfs_buffer_printf(out, "%.*s%" PRIu64, (int)len, pattern.ptr, number);
        pattern = tfs_slice_tail(pattern, len + 2);
    }
    tfs_buffer_append(out, pattern);
}

/* A pod's own host name is only the first label of the name that others know it by. */
static struct tfs_slice first_label(const char *address)
{
    const char *scheme_end = strstr(address, "://");
    const char *host = scheme_end ? scheme_end + 3 : address;
    return (struct tfs_slice){host, strcspn(host, ".:")};
}

static int32_t find_self(const struct tfs_roster *roster)
{
    const char *hostname = roster->variable("HOSTNAME");
    struct tfs_slice own = first_label(hostname ? hostname : "");
    int32_t self = TFS_NO_INDEX;
    size_t matches = 0;
    for (size_t i = 0; i < roster->entry_count; i++) {
        struct tfs_slice label = first_label(roster->entries[i].address);
        if (label.len == own.len && strncasecmp(label.ptr, own.ptr, own.len) == 0) {
            self = (int32_t)i;
            matches++;
        }
    }
    return matches == 1 ? self : tfs_roster_index_variable(roster, "JOB_COMPLETION_INDEX");
}

static enum tfs_code read_item(struct tfs_roster *roster, struct tfs_slice pattern,
                               struct tfs_error *err)
{
    if (roster->entry_count > 0)
        return tfs_fail(err, TFS_INVALID_ARGUMENT, "%s is a second pattern; give one",
                        TFS_QUOTE(pattern));
    if (!find_marker(pattern) || pattern.len > LONGEST_PATTERN)
        return tfs_fail(err, TFS_INVALID_ARGUMENT,
                        "%s is not a pattern; write an address with {} where the index goes",
                        TFS_QUOTE(pattern));
    TFS_TRY(tfs_roster_check_room(roster, roster->count, err));
    struct tfs_buffer address = {.arena = roster->arena};
    for (uint64_t number = 0; number < roster->count; number++) {
        expand(pattern, number, &address);
        if (address.failed)
            return tfs_out_of_memory(err);
        TFS_TRY(tfs_roster_add(roster, tfs_buffer_slice(&address), 1, err));
    }
    return TFS_OK;
}

static enum tfs_code read_pattern(struct tfs_roster *roster, struct tfs_slice text,
                                  struct tfs_error *err)
{
    if (roster->count == 0)
        return tfs_fail(err, TFS_INVALID_ARGUMENT,
                        "a pattern needs workers_from.count, the number of workers");
    TFS_TRY(tfs_roster_each_item(roster, text, read_item, err));
    roster->self = find_self(roster);
    return TFS_OK;
}

const struct tfs_roster_format tfs_pattern_format = {"pattern", read_pattern};
