/* The worker list: an entry's position is its worker's index. It never changes once filled.
 *
 * An entry with a port number or name is fixed. One with a placeholder or no port is dynamic: it
 * matches any address of its host that has a port. No look-up walks the whole list. */
#pragma once

#include "base/table.h"
#include "resolver/worker/address.h"

#define TFS_NO_INDEX (-1)

/* The entries that share a host are chained in list order, one chain for each kind of port. */
struct tfs_worker_host {
    struct tfs_slice name;
    int32_t first[TFS_PORT_KINDS];
    int32_t last[TFS_PORT_KINDS];
    int32_t entry_count;
    int32_t dynamic_count;
};

struct tfs_worker_entry {
    const char *text;     /* As the operator wrote it. */
    struct tfs_slice key; /* See struct tfs_address. */
    struct tfs_worker_host *host;
    enum tfs_port_kind port;
    int32_t next; /* In its host's chain, or TFS_NO_INDEX. */
};

/* Zeroed, it is the empty list. */
struct tfs_worker_list {
    struct tfs_arena *arena;
    struct tfs_worker_entry *entries;
    int32_t count;
    struct tfs_worker_host *hosts;
    int32_t host_count;
    struct tfs_table fixed_by_key;
    struct tfs_table hosts_by_name;
    uint64_t fingerprint; /* Equal for equal lists, however spelled, in every release. */
};

/* Makes room in `arena` for the `capacity` entries that may then be added. */
enum tfs_code tfs_worker_list_init(struct tfs_worker_list *list, struct tfs_arena *arena,
                                   size_t capacity, struct tfs_error *err);

/* Borrows `text`. Refuses what is no address, and a fixed address that is already listed. */
enum tfs_code tfs_worker_list_add(struct tfs_worker_list *list, const char *text,
                                  struct tfs_error *err);

/* NULL if no entry has that host. */
const struct tfs_worker_host *tfs_worker_list_host(const struct tfs_worker_list *list,
                                                   const struct tfs_address *address);

/* The index of the fixed entry that equals `address`, or TFS_NO_INDEX. */
int32_t tfs_worker_list_fixed(const struct tfs_worker_list *list,
                              const struct tfs_address *address);

/* Whether the worker at `address` may hold slot `index`, were it free. */
bool tfs_worker_list_fits(const struct tfs_worker_list *list, int32_t index,
                          const struct tfs_address *address);

/* Whether `address` has a port, and may hold some slot. */
bool tfs_worker_list_admits(const struct tfs_worker_list *list, const struct tfs_address *address);

/* The lowest index among a host's entries. */
int32_t tfs_worker_host_first(const struct tfs_worker_host *host);

/* The entry that someone who wrote `address` most likely meant. The list must not be empty. */
const char *tfs_worker_list_nearest(const struct tfs_worker_list *list,
                                    const struct tfs_address *address);

/* The lower of two indices, where TFS_NO_INDEX loses to any. */
static inline int32_t tfs_earlier_index(int32_t a, int32_t b)
{
    return (uint32_t)a < (uint32_t)b ? a : b;
}
