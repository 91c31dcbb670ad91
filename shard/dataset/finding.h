/* What the planner has to say about a stage, and the words for it. */
#pragma once

#include "shard/dataset/stage.h"

enum tfs_hazard {
    TFS_HAZARD_UNSEEDED,
    TFS_HAZARD_SLOPPY,
    TFS_HAZARD_CPU_DEPENDENT,
    TFS_HAZARD_RANDOM_CHOICE,
    TFS_HAZARD_RACING_CHOICE,
    TFS_HAZARD_POSITIONAL,
    TFS_HAZARD_REGROUPED,
    TFS_HAZARD_MISALIGNED,
    TFS_HAZARD_ASSUMED_ALIGNED,
    TFS_HAZARD_PARTLY_SHARDED,
    TFS_HAZARD_SHARDED_TWICE,
    TFS_HAZARD_MOVED_SHUFFLE,
    TFS_HAZARD_REBATCH,
    TFS_HAZARD_REMAINDER,
    TFS_HAZARD_IGNORED_ERRORS,
    TFS_HAZARD_SHARED_CACHE,
    TFS_HAZARD_ASSERTION,
    TFS_HAZARD_TOO_FEW,
    TFS_HAZARD_EMPTY_SHARDS,
    TFS_HAZARD_NO_FILES,
    TFS_HAZARD_NO_HINT,
    TFS_HAZARD_STRAY_HINT,
    TFS_HAZARD_NESTED_HINT,
    TFS_HAZARD_UNSHARDED,
    TFS_HAZARD_UNLISTED_OP,
    TFS_HAZARD_OUTSIDE_STATE,
    TFS_HAZARD_NOT_REPEATABLE,
    TFS_HAZARD_COUNT
};

/* What the plan does about a hazard. */
enum tfs_outcome {
    TFS_OUTCOME_REMAINS, /* The plan is not exact. */
    TFS_OUTCOME_REFUSED,
    TFS_OUTCOME_REPAIRED,
    TFS_OUTCOME_FELL_BACK, /* From file to data. */
    TFS_OUTCOME_NOTED,     /* No record is at stake. */
};

struct tfs_finding {
    enum tfs_hazard hazard;
    enum tfs_outcome outcome;
    const struct tfs_stage *stage;
};

/* Names for programs, such as "unseeded" and "repaired". They never change. */
const char *tfs_hazard_name(enum tfs_hazard hazard);
const char *tfs_outcome_name(enum tfs_outcome outcome);

/* Whether modes safe and fast must avoid the hazard or refuse, rather than warn. */
bool tfs_hazard_is_grave(enum tfs_hazard hazard);

/* The change to the user's Python, or to the request, that removes the hazard. */
const char *tfs_hazard_fix(enum tfs_hazard hazard);

/* Whether it is worth a line in a log. Having no files to shard is not. */
bool tfs_finding_warns(const struct tfs_finding *finding);

/* Appends one line of text: the stage, the harm, and what the plan does about it. */
void tfs_finding_describe(const struct tfs_finding *finding, struct tfs_buffer *out);

/* Fills `err` with the same and the fix, and returns its code. */
enum tfs_code tfs_finding_refuse(const struct tfs_finding *finding, struct tfs_error *err);
