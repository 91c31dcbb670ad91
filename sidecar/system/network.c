#include "sidecar/system/network.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "base/text.h"

static struct in6_addr mapped(struct in_addr v4)
{
    struct in6_addr v6 = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(&v6.s6_addr[12], &v4, sizeof v4);
    return v6;
}

enum tfs_code tfs_network_parse(struct tfs_slice text, struct tfs_network *out,
                                struct tfs_error *err)
{
    struct tfs_slice prefix = text, host = tfs_slice_cut(&prefix, '/');
    char address[2 * INET6_ADDRSTRLEN];
    snprintf(address, sizeof address, "%.*s", (int)host.len, host.ptr);
    struct in_addr v4;
    bool is_v4 = inet_pton(AF_INET, address, &v4) == 1;
    int64_t width = is_v4 ? 32 : 128, bits = width;
    if ((!is_v4 && inet_pton(AF_INET6, address, &out->address) != 1) ||
        (host.len < text.len && !tfs_parse_int(prefix, 0, width, &bits)))
        return tfs_fail(err, TFS_INVALID_ARGUMENT,
                        "%s is not a network; write one such as 10.0.0.0/8 or fd00::/8",
                        TFS_QUOTE(text));
    if (is_v4)
        out->address = mapped(v4);
    out->prefix_bits = (unsigned)(128 - width + bits);
    return TFS_OK;
}

bool tfs_network_contains(const struct tfs_network *network, const struct sockaddr *peer)
{
    struct in6_addr address = peer->sa_family == AF_INET
                                  ? mapped(((const struct sockaddr_in *)peer)->sin_addr)
                                  : ((const struct sockaddr_in6 *)peer)->sin6_addr;
    for (unsigned bit = 0; bit < network->prefix_bits; bit++) {
        if ((address.s6_addr[bit / 8] ^ network->address.s6_addr[bit / 8]) & (0x80U >> bit % 8))
            return false;
    }
    return true;
}
