/* IP networks in CIDR notation. */
#pragma once

#include <netinet/in.h>

#include "base/error.h"

/* IPv4 is held in its IPv6-mapped form, which is how a dual-stack listener sees it too. */
struct tfs_network {
    struct in6_addr address;
    unsigned prefix_bits;
};

/* "10.0.0.0/8", "fd00::/8", or one address. */
enum tfs_code tfs_network_parse(struct tfs_slice text, struct tfs_network *out,
                                struct tfs_error *err);

bool tfs_network_contains(const struct tfs_network *network, const struct sockaddr *peer);
