/* Preloaded into the tests' TensorFlow, whose servers listen on every interface whatever address
 * they are given. It makes a stream socket that asks for the wildcard take loopback. */
#include <arpa/inet.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

static int option_of(int fd, int level, int name)
{
    int value = 0;
    getsockopt(fd, level, name, &value, &(socklen_t){sizeof value});
    return value;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved. */
int bind(int fd, __CONST_SOCKADDR_ARG given, socklen_t len)
{
    const struct sockaddr *address = given.__sockaddr__;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    bool stream = option_of(fd, SOL_SOCKET, SO_TYPE) == SOCK_STREAM;
    if (stream && address->sa_family == AF_INET) {
        v4 = *given.__sockaddr_in__;
        if (v4.sin_addr.s_addr == htonl(INADDR_ANY))
            v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        address = (struct sockaddr *)&v4;
    } else if (stream && address->sa_family == AF_INET6) {
        v6 = *given.__sockaddr_in6__;
        if (IN6_IS_ADDR_UNSPECIFIED(&v6.sin6_addr))
            inet_pton(AF_INET6,
                      option_of(fd, IPPROTO_IPV6, IPV6_V6ONLY) ? "::1" : "::ffff:127.0.0.1",
                      &v6.sin6_addr);
        address = (struct sockaddr *)&v6;
    }
    return (int)syscall(SYS_bind, fd, address, len);
}
