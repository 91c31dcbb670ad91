#include "resolver/worker/list.h"

#include <xxhash.h>

#include "base/text.h"

/* How many hosts a suggestion compares, when no single typo explains the address. */
enum {
    HOSTS_COMPARED = 64
};

enum tfs_code tfs_worker_list_init(struct tfs_worker_list *list, struct tfs_arena *arena,
                                   size_t capacity, struct tfs_error *err)
{
    *list = (struct tfs_worker_list){
        .arena = arena,
        .entries = tfs_arena_alloc(arena, capacity * sizeof *list->entries),
        .hosts = tfs_arena_alloc(arena, capacity * sizeof *list->hosts),
        .fixed_by_key = {.arena = arena},
        .hosts_by_name = {.arena = arena},
    };
    if (!list->entries || !list->hosts || !tfs_table_reserve(&list->fixed_by_key, capacity) ||
        !tfs_table_reserve(&list->hosts_by_name, capacity))
        return tfs_out_of_memory(err);
    return TFS_OK;
}

static struct tfs_worker_host *find_or_add_host(struct tfs_worker_list *list, struct tfs_slice name)
{
    struct tfs_worker_host *fresh = &list->hosts[list->host_count];
    struct tfs_worker_host *host = tfs_table_add(&list->hosts_by_name, name, fresh);
    if (host == fresh) {
        *host = (struct tfs_worker_host){name, {TFS_NO_INDEX, TFS_NO_INDEX, TFS_NO_INDEX}};
        list->host_count++;
    }
    return host;
}

static void chain(struct tfs_worker_list *list, int32_t index)
{
    struct tfs_worker_host *host = list->entries[index].host;
    enum tfs_port_kind port = list->entries[index].port;
    if (host->first[port] == TFS_NO_INDEX)
        host->first[port] = index;
    else
        list->entries[host->last[port]].next = index;
    host->last[port] = index;
    host->entry_count++;
    host->dynamic_count += port != TFS_PORT_FIXED;
}

enum tfs_code tfs_worker_list_add(struct tfs_worker_list *list, const char *text,
                                  struct tfs_error *err)
{
    struct tfs_address address;
    TFS_TRY(tfs_address_parse(tfs_slice_of(text), &address, err));
    struct tfs_slice key = tfs_address_key(&address);
    key.ptr = tfs_slice_is(key, text) ? text : tfs_arena_string(list->arena, key);
    if (!key.ptr)
        return tfs_out_of_memory(err);

    struct tfs_worker_entry *entry = &list->entries[list->count], *twin;
    if (address.port == TFS_PORT_FIXED &&
        (twin = tfs_table_add(&list->fixed_by_key, key, entry)) != entry)
        return tfs_fail(err, TFS_INVALID_ARGUMENT,
                        "%s is listed twice, as workers %td and %d, so the second shard would "
                        "never be read; remove the duplicate, or give it another port",
                        TFS_QUOTE_STRING(text), twin - list->entries, list->count);
    struct tfs_worker_host *host = find_or_add_host(list, tfs_slice_head(key, address.host_len));
    *entry = (struct tfs_worker_entry){text, key, host, address.port, TFS_NO_INDEX};
    chain(list, list->count++);
    list->fingerprint = XXH3_64bits_withSeed(key.ptr, key.len, list->fingerprint);
    return TFS_OK;
}

const struct tfs_worker_host *tfs_worker_list_host(const struct tfs_worker_list *list,
                                                   const struct tfs_address *address)
{
    return tfs_table_get(&list->hosts_by_name, tfs_address_host(address));
}

int32_t tfs_worker_list_fixed(const struct tfs_worker_list *list, const struct tfs_address *address)
{
    const struct tfs_worker_entry *entry =
        tfs_table_get(&list->fixed_by_key, tfs_address_key(address));
    return entry ? (int32_t)(entry - list->entries) : TFS_NO_INDEX;
}

bool tfs_worker_list_fits(const struct tfs_worker_list *list, int32_t index,
                          const struct tfs_address *address)
{
    if (index < 0 || index >= list->count || address->port == TFS_PORT_PLACEHOLDER)
        return false;
    const struct tfs_worker_entry *entry = &list->entries[index];
    if (address->port == TFS_PORT_NONE)
        return tfs_slice_equal(entry->key, tfs_address_key(address));
    int32_t own = tfs_worker_list_fixed(list, address);
    if (own != TFS_NO_INDEX)
        return own == index;
    return entry->port != TFS_PORT_FIXED &&
           tfs_slice_equal(entry->host->name, tfs_address_host(address));
}

bool tfs_worker_list_admits(const struct tfs_worker_list *list, const struct tfs_address *address)
{
    const struct tfs_worker_host *host = tfs_worker_list_host(list, address);
    return host && address->port == TFS_PORT_FIXED &&
           (host->dynamic_count > 0 || tfs_worker_list_fixed(list, address) != TFS_NO_INDEX);
}

int32_t tfs_worker_host_first(const struct tfs_worker_host *host)
{
    return tfs_earlier_index(
        host->first[TFS_PORT_FIXED],
        tfs_earlier_index(host->first[TFS_PORT_NONE], host->first[TFS_PORT_PLACEHOLDER]));
}

/* The host that is `name` with `removed` bytes at `at` replaced by `inserted`, if one is listed. */
static const struct tfs_worker_host *edited(const struct tfs_worker_list *list,
                                            struct tfs_slice name, size_t at, size_t removed,
                                            struct tfs_slice inserted)
{
    if (at + removed > name.len)
        return NULL;
    char text[TFS_LONGEST_HOST + 1];
    char *end = mempcpy(mempcpy(text, name.ptr, at), inserted.ptr, inserted.len);
    end = mempcpy(end, name.ptr + at + removed, name.len - at - removed);
    return tfs_table_get(&list->hosts_by_name, (struct tfs_slice){text, (size_t)(end - text)});
}

/* Tries every single typo, which costs the same however long the list is. */
static const struct tfs_worker_host *one_typo_away(const struct tfs_worker_list *list,
                                                   struct tfs_slice name)
{
    const struct tfs_worker_host *host = NULL;
    for (size_t at = name.len + 1; at-- > 0 && !host;) {
        host = edited(list, name, at, 1, TFS_LITERAL(""));
        if (!host && at + 1 < name.len) {
            char swapped[] = {name.ptr[at + 1], name.ptr[at]};
            host = edited(list, name, at, 2, (struct tfs_slice){swapped, 2});
        }
        for (const char *c = "0123456789abcdefghijklmnopqrstuvwxyz-_."; *c && !host; c++) {
            struct tfs_slice character = {c, 1};
            host = edited(list, name, at, 1, character);
            host = host ? host : edited(list, name, at, 0, character);
        }
    }
    return host;
}

static const struct tfs_worker_host *most_alike(const struct tfs_worker_list *list,
                                                struct tfs_slice name)
{
    const struct tfs_worker_host *best = list->hosts;
    size_t least = SIZE_MAX;
    for (int32_t i = 0; i < list->host_count && i < HOSTS_COMPARED; i++) {
        /* A short name and a full one are the same machine more often than their lengths say. */
        struct tfs_slice ours = name, theirs = list->hosts[i].name;
        size_t distance = tfs_edit_distance(ours, theirs);
        distance += 2 * tfs_edit_distance(tfs_slice_cut(&ours, '.'), tfs_slice_cut(&theirs, '.'));
        if (distance < least) {
            least = distance;
            best = &list->hosts[i];
        }
    }
    return best;
}

const char *tfs_worker_list_nearest(const struct tfs_worker_list *list,
                                    const struct tfs_address *address)
{
    const struct tfs_worker_host *host = tfs_worker_list_host(list, address);
    if (!host)
        host = one_typo_away(list, tfs_address_host(address));
    if (!host)
        host = most_alike(list, tfs_address_host(address));
    return list->entries[tfs_worker_host_first(host)].text;
}
