/* The table of ops: all that the analysis, the planner and `explain` know about any one of them. */
#pragma once

#include "shard/graph/node.h"

/* What an op does to a stream of elements. */
enum tfs_role {
    /* These yield no dataset. */
    TFS_ROLE_VALUE,  /* Any op that the table leaves out, unless it looks like a dataset. */
    TFS_ROLE_RESULT, /* _Retval. */

    TFS_ROLE_SOURCE,
    TFS_ROLE_RANGE,
    TFS_ROLE_SLICES, /* A source with an element for each row of its inputs. */
    TFS_ROLE_SINGLE, /* A source with one element. */
    TFS_ROLE_READER, /* A source that reads the files that its first input names. */

    TFS_ROLE_PASS, /* The same elements in the same order. */
    TFS_ROLE_ASSERT_COUNT,
    TFS_ROLE_MAP,
    TFS_ROLE_FILTER,
    TFS_ROLE_EXPAND, /* Each element becomes a dataset, and those are joined. */
    TFS_ROLE_UNBATCH,
    TFS_ROLE_SHUFFLE, /* It may repeat too. */
    TFS_ROLE_REPEAT,
    TFS_ROLE_BATCH,
    TFS_ROLE_REBATCH,
    TFS_ROLE_WINDOW,
    TFS_ROLE_BUCKET, /* Batches of elements that share a key. */
    TFS_ROLE_TAKE,
    TFS_ROLE_SKIP,
    TFS_ROLE_SHARD,
    TFS_ROLE_SEQUENTIAL, /* What it yields for an element depends on those before it. */
    TFS_ROLE_ZIP,
    TFS_ROLE_CONCATENATE,
    TFS_ROLE_MIX, /* Its first input says which of the others to draw from. */

    TFS_ROLE_UNLISTED, /* A dataset op that the table lacks. */
};

enum tfs_op_flag {
    /* TensorFlow's own rewrite... */
    TFS_WALKABLE = 1 << 0,     /* ...walks through it in search of files, */
    TFS_KNOWN_READER = 1 << 1, /* ...takes it for a reader, */
    TFS_MOVABLE = 1 << 2,      /* ...moves it behind a file shard, */
    TFS_TRAILING = 1 << 3,     /* ...or keeps it behind a data shard. */

    TFS_DETERMINISTIC_ATTR = 1 << 4, /* That attribute says whether it keeps order. */
    TFS_SLOPPY_ATTR = 1 << 5,        /* The older form of the same. */
    TFS_THREADED = 1 << 6,           /* It reads datasets on threads, whatever it is told. */
    TFS_SEEKS = 1 << 7,              /* It reads its input by index. */
    TFS_SWALLOWS_ERRORS = 1 << 8,
    TFS_OPAQUE = 1 << 9, /* What it yields depends on something outside the graph. */

    /* For ops inside functions. */
    TFS_STATEFUL = 1 << 10, /* It makes its function stateful, in a way that the table knows. */
    TFS_DRAWS = 1 << 11,    /* It draws random numbers, from the attributes seed and seed2. */
    TFS_CALLS = 1 << 12,
    TFS_OPENS_FILE = 1 << 13,
    TFS_INITIALIZES =
        1 << 14,         /* Outside a function, it only gives a table or variable its value. */
    TFS_INERT = 1 << 15, /* It cannot tell one batch from another. */

    TFS_ONE_FOR_ONE = 1 << 16, /* A sequential op that yields an element for each that it reads. */
};

/* The letters that name an op's inputs, in order. "." is one that does not matter here. */
enum tfs_parameter {
    TFS_DATASET = 'd',
    TFS_DATASETS = 'D', /* Any number. */
    TFS_OTHERS = '*',   /* Any number, such as what a function captures. */
    TFS_SIZE = 'n',     /* Of a batch, window or buffer; or the count to take, skip or shard by. */
    TFS_INDEX = 'i',
    TFS_SHIFT = 'h',
    TFS_STRIDE = 'k',
    TFS_DROP_REMAINDER = 'r',
    TFS_EPOCHS = 'e',
    TFS_SEED = 's',
    TFS_SEED2 = 't',
    TFS_SEED_GENERATOR = 'g',
    TFS_CYCLE_LENGTH = 'c',
    TFS_BLOCK_LENGTH = 'b',
    TFS_PARALLEL_CALLS = 'p',
    TFS_SLOPPY_INPUT = 'y',
    TFS_FILES = 'f',
    TFS_OFFSETS = 'o',
    TFS_CACHE_FILE = 'F',
    TFS_MEMORY_CACHE = 'm',
    TFS_START = 'A',
    TFS_STOP = 'Z',
    TFS_STEP = 'S',
};

struct tfs_op {
    const char *name;
    const char *label; /* What Python calls it. */
    enum tfs_role role;
    const char *inputs;
    unsigned flags;
};

/* Never NULL: an op that is not listed gets the role VALUE or, going by its name, UNLISTED. */
const struct tfs_op *tfs_op_find(struct tfs_slice name);

/* What an op that is not listed is, if it turns out to yield a dataset, or not to. */
extern const struct tfs_op tfs_unlisted_op, tfs_value_op;

/* Where `node` has that parameter among its inputs; -1 if its op has none. The node must have at
 * least tfs_op_arity data inputs. */
int tfs_op_position(const struct tfs_op *op, const struct tfs_node *node,
                    enum tfs_parameter parameter);
size_t tfs_op_arity(const struct tfs_op *op);

static inline bool tfs_op_has(const struct tfs_op *op, enum tfs_parameter parameter)
{
    for (const char *letter = op->inputs; *letter; letter++) {
        if (*letter == (char)parameter)
            return true;
    }
    return false;
}

static inline bool tfs_op_is_dataset(const struct tfs_op *op)
{
    return op->role > TFS_ROLE_RESULT;
}

/* Every row, for tests. Names are in byte order, and one that ends in "*" is a prefix. */
const struct tfs_op *tfs_op_table(size_t *count);
