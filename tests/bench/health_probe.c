/* health_probe ADDRESS: asks for /healthz on one connection, with a millisecond's pause after each
 * answer, until its standard input ends. Then prints each round trip in microseconds. */
#include <poll.h>
#include <stdio.h>
#include <unistd.h>
#include <uv.h>

#include "base/buffer.h"
#include "sidecar/system/socket.h"

static bool probe(int fd)
{
    static const char request[] = "GET /healthz HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n";
    if (write(fd, request, sizeof request - 1) != sizeof request - 1)
        return false;
    char reply[1024] = "";
    for (size_t len = 0; !strstr(reply, "\r\n\r\nok");) {
        ssize_t got = read(fd, reply + len, sizeof reply - 1 - len);
        if (got <= 0)
            return false;
        len += (size_t)got;
    }
    return true;
}

int main(int argc, char **argv)
{
    struct sockaddr_storage address;
    struct tfs_error err;
    if (argc != 2 || tfs_socket_resolve(argv[1], &address, &err) != TFS_OK) {
        fputs("usage: health_probe HOST:PORT\n", stderr);
        return 2;
    }
    int fd = socket(address.ss_family, SOCK_STREAM, 0);
    bool healthy = connect(fd, (struct sockaddr *)&address, sizeof address) == 0 && probe(fd);
    struct tfs_buffer times = {0};
    while (healthy && poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 1) == 0) {
        uint64_t started_ns = uv_hrtime();
        healthy = probe(fd);
        tfs_buffer_printf(&times, "%.1f\n", (double)(uv_hrtime() - started_ns) / 1e3);
    }
    fputs(healthy ? tfs_buffer_slice(&times).ptr : "the health check failed\n",
          healthy ? stdout : stderr);
    tfs_buffer_free(&times);
    return !healthy;
}
