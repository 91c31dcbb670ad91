/* The one table of config keys: each one's name, type, range, default and place in the struct. */
#pragma once

#include "sidecar/config/config.h"

struct tfs_config_key {
    const char *name; /* With its sections, as in "access.tls.key_file". */
    size_t offset;    /* In struct tfs_config. */
    /* Checks `text`, which outlives the config's use of it, and stores the result in `field`. */
    enum tfs_code (*read)(const struct tfs_config_key *key, const char *text, void *field,
                          struct tfs_error *err);
    const char *fallback; /* The default as it would be written, or NULL. */
    uint64_t min, max;
    bool is_list; /* The field is a struct tfs_strings, and `read` sees each item. */
};

extern const struct tfs_config_key tfs_config_keys[];
extern const size_t tfs_config_key_count;

/* NULL if there is no such key. Letter case does not matter, here or below. */
const struct tfs_config_key *tfs_config_key_find(const char *name);

/* The first key inside the section `name`, or NULL if there is no such section. */
const struct tfs_config_key *tfs_config_section_find(const char *name);

/* The key or section that someone who wrote `name` most likely meant. */
struct tfs_slice tfs_config_key_nearest(const char *name);
