/* Network addresses of the form HOST:PORT or [IPV6]:PORT, and listening sockets. */
#pragma once

#include <sys/socket.h>

#include "base/error.h"

/* For GnuTLS, on every connection: TLS 1.2 and later. */
#define TFS_TLS_PRIORITIES "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"

enum {
    TFS_ADDRESS_SIZE = 64,   /* Room for any numeric address with its port. */
    TFS_ENDPOINT_SIZE = 272, /* Room for any HOST:PORT. */
};

struct tfs_endpoint {
    char host[256]; /* Without brackets. */
    char port[8];
};

/* Checks the form alone, and looks nothing up. An empty host, as in ":7070", is 0.0.0.0. */
enum tfs_code tfs_endpoint_parse(struct tfs_slice text, struct tfs_endpoint *out,
                                 struct tfs_error *err);

/* What follows the last colon of HOST:PORT. With no colon, the empty string at its end. */
const char *tfs_port_of(const char *text);

/* Whether HOST:PORT, as tfs_socket_format writes it, stands for every interface. */
bool tfs_is_wildcard(const char *text);

/* The first address that `text` stands for. A name is looked up, which blocks. */
enum tfs_code tfs_socket_resolve(const char *text, struct sockaddr_storage *out,
                                 struct tfs_error *err);

/* A non-blocking socket that listens on `text`. */
enum tfs_code tfs_socket_listen(const char *text, int *fd, struct tfs_error *err);

/* Writes `address` as HOST:PORT. */
void tfs_socket_format(const struct sockaddr *address, char *out, size_t room);

bool tfs_socket_is_loopback(const struct sockaddr *address);
