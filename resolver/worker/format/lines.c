/* An address on each line, or between commas, as in TPU_WORKER_HOSTNAMES. */
#include "resolver/worker/format/roster.h"

static enum tfs_code read_address(struct tfs_roster *roster, struct tfs_slice item,
                                  struct tfs_error *err)
{
    /* Without ports, two words could as well be a line of /etc/hosts, so they stay one item. */
    struct tfs_slice rest = item, word;
    while ((word = tfs_roster_next_word(&rest, ' ')).len > 0) {
        if (!tfs_address_has_port(word))
            return tfs_roster_add(roster, item, 1, err);
    }
    while ((word = tfs_roster_next_word(&item, ' ')).len > 0)
        TFS_TRY(tfs_roster_add(roster, word, 1, err));
    return TFS_OK;
}

static enum tfs_code read_lines(struct tfs_roster *roster, struct tfs_slice text,
                                struct tfs_error *err)
{
    TFS_TRY(tfs_roster_each_item(roster, text, read_address, err));
    const char *tpu_hosts = roster->variable("TPU_WORKER_HOSTNAMES");
    if (tpu_hosts && tfs_slice_is(text, tpu_hosts))
        roster->self = tfs_roster_index_variable(roster, "TPU_WORKER_ID");
    return TFS_OK;
}

const struct tfs_roster_format tfs_lines_format = {"lines", read_lines};
