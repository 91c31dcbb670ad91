#include "sidecar/system/socket.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"

/* The kernel cuts this down to net.core.somaxconn. A whole group may connect at once. */
enum {
    BACKLOG = 65535
};

enum tfs_code tfs_endpoint_parse(struct tfs_slice text, struct tfs_endpoint *out,
                                 struct tfs_error *err)
{
    const char *colon = text.len ? memrchr(text.ptr, ':', text.len) : NULL;
    struct tfs_slice host = tfs_slice_head(text, colon ? (size_t)(colon - text.ptr) : text.len);
    int64_t port;
    if (!colon || !tfs_parse_int(tfs_slice_tail(text, host.len + 1), 0, 65535, &port))
        return tfs_fail(err, TFS_INVALID_ARGUMENT,
                        "%s needs a port from 0 to 65535, as in 127.0.0.1:7070", TFS_QUOTE(text));

    bool bracketed = host.len > 2 && host.ptr[0] == '[' && host.ptr[host.len - 1] == ']';
    if (bracketed)
        host = (struct tfs_slice){host.ptr + 1, host.len - 2};
    if (host.len == 0)
        host = TFS_LITERAL("0.0.0.0");
    snprintf(out->host, sizeof out->host, "%.*s", (int)host.len, host.ptr);
    snprintf(out->port, sizeof out->port, "%u", (uint16_t)port);
    if (strcspn(out->host, bracketed ? "[]/@ \t\r\n" : ":[]/@ \t\r\n") != host.len)
        return tfs_fail(err, TFS_INVALID_ARGUMENT,
                        "%s is not HOST:PORT; leave out any scheme, and put an IPv6 address in "
                        "brackets",
                        TFS_QUOTE(text));
    return TFS_OK;
}

const char *tfs_port_of(const char *text)
{
    const char *colon = strrchr(text, ':');
    return colon ? colon + 1 : strchr(text, '\0');
}

bool tfs_is_wildcard(const char *text)
{
    return tfs_slice_starts(tfs_slice_of(text), "0.0.0.0:") ||
           tfs_slice_starts(tfs_slice_of(text), "[::]:");
}

enum tfs_code tfs_socket_resolve(const char *text, struct sockaddr_storage *out,
                                 struct tfs_error *err)
{
    struct tfs_endpoint endpoint;
    TFS_TRY(tfs_endpoint_parse(tfs_slice_of(text), &endpoint, err));
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found;
    int status = getaddrinfo(endpoint.host, endpoint.port, &hints, &found);
    if (status != 0)
        return tfs_fail(err, TFS_UNAVAILABLE, "cannot resolve %s: %s",
                        TFS_QUOTE_STRING(endpoint.host), gai_strerror(status));

    /* "localhost" should mean 127.0.0.1, where most clients look first. */
    const struct addrinfo *chosen = found;
    for (const struct addrinfo *each = found->ai_next; each; each = each->ai_next) {
        if (each->ai_family == AF_INET && chosen->ai_family != AF_INET)
            chosen = each;
    }
    *out = (struct sockaddr_storage){0};
    memcpy(out, chosen->ai_addr, chosen->ai_addrlen);
    freeaddrinfo(found);
    return TFS_OK;
}

enum tfs_code tfs_socket_listen(const char *text, int *fd, struct tfs_error *err)
{
    struct sockaddr_storage address;
    TFS_TRY(tfs_socket_resolve(text, &address, err));
    int on = 1;
    *fd = socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (*fd >= 0 && setsockopt(*fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        bind(*fd, (struct sockaddr *)&address, sizeof address) == 0 && listen(*fd, BACKLOG) == 0)
        return TFS_OK;

    int cause = errno;
    if (*fd >= 0)
        close(*fd);
    return tfs_fail(err, TFS_UNAVAILABLE, "cannot listen on %s: %s; %s", TFS_QUOTE_STRING(text),
                    strerror(cause),
                    cause == EADDRINUSE ? "stop what holds that port, or choose another"
                                        : "choose an address of this host and a port above 1023");
}

void tfs_socket_format(const struct sockaddr *address, char *out, size_t room)
{
    bool v6 = address->sa_family == AF_INET6;
    char host[INET6_ADDRSTRLEN] = "?", port[8] = "?";
    getnameinfo(address, v6 ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in), host,
                sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(out, room, v6 ? "[%s]:%s" : "%s:%s", host, port);
}

bool tfs_socket_is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 ==
               IN_LOOPBACKNET;
    const struct in6_addr *v6 = &((const struct sockaddr_in6 *)address)->sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(v6) ||
           (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == IN_LOOPBACKNET);
}
