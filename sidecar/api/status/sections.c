/* What the status report shows. */
#include "sidecar/api/status/report.h"

const struct tfs_section tfs_sections[TFS_SECTION_COUNT] = {
    {
        .title = "Role",
        .path = "/v1/leader",
        .summary = "{role}{leader?; the leader is {leader}}{tensorflow?, which is TensorFlow's own}"
                   "{followers?; followers: {followers}}{problem?; {problem}}",
    },
    {
        .title = "Workers",
        .path = "/v1/workers",
        .summary = "{num_registered} of {num_workers} registered",
        .rows = "workers",
        .total = "num_workers",
        .columns = {{"Index", "{index}"},
                    {"Entry", "{entry}"},
                    {"Held by", "{registered?{address}}"},
                    {"Generation", "{generation}"},
                    {"Since", "{since}"}},
    },
    {
        .title = "Groups",
        .path = "/v1/groups",
        .summary = "{num_groups}{aborted?; all aborted with {aborted}}",
        .rows = "groups",
        .total = "num_groups",
        .columns = {{"Key", "{job?{job}/}{group_key}"},
                    {"State", "{state}"},
                    {"Arrived", "{num_arrived} of {group_size}{members: {device} at {arrived}}"},
                    {"Missing", "{missing: {device}{worker? ({worker})}}"
                                "{broadcasts: from broadcast {instance_key}:{missing}}"},
                    {"Error", "{error}"}},
    },
};
