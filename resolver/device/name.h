/* TensorFlow's device names, such as /job:worker/replica:0/task:1/device:GPU:0. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

enum {
    TFS_DEVICE_ANY = -1
};

/* A part that the name leaves out, or gives as "*", is empty or TFS_DEVICE_ANY. The slices borrow
 * from the text that was parsed. */
struct tfs_device_name {
    struct tfs_slice job;
    int32_t replica;
    int32_t task;
    struct tfs_slice type;
    int32_t id;
};

/* Reads any number of parts in any order, the older /cpu:0 and /gpu:0 among them; the last of a
 * kind wins. False if the text is malformed or a number does not fit in 31 bits. */
bool tfs_device_name_parse(struct tfs_slice text, struct tfs_device_name *out);

/* Reads the short form, TYPE:ID. */
bool tfs_device_name_parse_local(struct tfs_slice text, struct tfs_device_name *out);

/* Reads a name that must have all five parts. Anything else is TFS_INVALID_ARGUMENT, with an
 * example that is made from the parts that it does have. */
enum tfs_code tfs_device_name_parse_complete(struct tfs_slice text, struct tfs_device_name *out,
                                             struct tfs_error *err);

bool tfs_device_name_is_complete(const struct tfs_device_name *name);

/* Takes the parts that `name` lacks from `base`. */
void tfs_device_name_fill(struct tfs_device_name *name, const struct tfs_device_name *base);

/* Appends the parts that the name has, in the usual order and spelling. */
void tfs_device_name_write(const struct tfs_device_name *name, struct tfs_buffer *out);

/* Appends only the job, replica and task. */
void tfs_device_name_write_task(const struct tfs_device_name *name, struct tfs_buffer *out);

/* The names that a device answers to. */
enum tfs_device_alias {
    TFS_ALIAS_FULL,        /* /job:w/replica:0/task:0/device:GPU:0 */
    TFS_ALIAS_FULL_LEGACY, /* /job:w/replica:0/task:0/gpu:0 */
    TFS_ALIAS_LOCAL,       /* /device:GPU:0 */
    TFS_ALIAS_LOCAL_SHORT, /* GPU:0 */
    TFS_ALIAS_COUNT
};

/* `name` must have the parts that the alias shows. */
void tfs_device_name_write_alias(const struct tfs_device_name *name, enum tfs_device_alias alias,
                                 struct tfs_buffer *out);
