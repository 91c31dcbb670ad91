/* One HTTP/2 connection, of a server or of a client: it moves bytes between a socket and nghttp2.
 *
 * Its owner embeds the struct. Output is gathered, and written once before the loop sleeps, so no
 * event ever runs from inside a function that only queues something. */
#pragma once

#include <nghttp2/nghttp2.h>
#include <uv.h>

#include "base/buffer.h"
#include "base/list.h"
#include "sidecar/grpc/transport.h"

struct tfs_grpc_connection;

struct tfs_grpc_connection_events {
    /* Makes this the server's side. Must accept or refuse the stream: see sidecar/grpc/stream.h. */
    void (*request)(struct tfs_grpc_connection *connection, int32_t id, struct tfs_slice headers);
    /* It has closed, for whatever reason. Its streams hear of that next. */
    void (*closed)(struct tfs_grpc_connection *connection, const struct tfs_error *why);
    /* Later, from the loop: the struct may be freed. */
    void (*released)(struct tfs_grpc_connection *connection);
};

/* Where a server's connections line up when they have more to do than one turn of the loop should
 * take, so that a crowd of calls cannot hold up a health check. */
struct tfs_grpc_turns {
    uv_idle_t idle; /* The owner initialises and closes it. */
    struct tfs_list waiting;
};

struct tfs_grpc_connection {
    const struct tfs_grpc_connection_events *events;
    const char *peer;             /* For messages; the owner may set it. */
    struct tfs_grpc_turns *turns; /* The owner may set it. */
    size_t most_unread_frames;    /* The owner may set it: a peer that lags by more is dropped. */
    struct tfs_list turn;
    nghttp2_session *session;
    struct tfs_grpc_transport transport;
    struct tfs_list streams;
    size_t stream_count;

    struct tfs_buffer headers; /* The block that is arriving. */
    size_t header_count;
    size_t frames_received;
    struct tfs_buffer *batch;  /* Where frames go, during a flush. */
    struct tfs_buffer backlog; /* What the socket would not take. */
    size_t backlog_sent;

    uv_poll_t poll;
    uv_idle_t flusher;
    uv_timer_t watchdog;
    int polled_events;
    int open_handles;

    uint64_t patience_ms;
    uint64_t heard_ms; /* When the peer last spoke, or began to owe us an answer. */
    bool pinged;
    bool attached;
    bool greeted; /* The peer's settings have come, so it does speak HTTP/2. */
    bool out_of_memory;
    bool closed;
};

/* Streams may start at once, and wait for a socket. After a failure there is nothing to close. */
enum tfs_code tfs_grpc_connection_init(struct tfs_grpc_connection *connection, uv_loop_t *loop,
                                       const struct tfs_grpc_connection_events *events,
                                       uint32_t max_streams, struct tfs_error *err);

/* Takes `fd`, with the arguments of tfs_grpc_transport_open. A failure closes the connection. */
void tfs_grpc_connection_attach(struct tfs_grpc_connection *connection, int fd,
                                gnutls_certificate_credentials_t credentials,
                                const char *server_name);

/* How long the peer may be silent; 0 is for ever. A client then pings if it has calls open, a
 * server if it has none, and either closes after as long again. A server also gives up on each
 * stream whose client has stopped sending or reading for this long. */
void tfs_grpc_connection_set_patience(struct tfs_grpc_connection *connection, uint64_t ms);

/* Tells the peer that no new streams follow, and closes when the last one ends. */
void tfs_grpc_connection_retire(struct tfs_grpc_connection *connection);

/* Whether it has no stream, and nothing left to write. */
bool tfs_grpc_connection_idle(const struct tfs_grpc_connection *connection);

/* Every stream has heard of it when this returns. May be called again, and from any event. */
void tfs_grpc_connection_close(struct tfs_grpc_connection *connection, const struct tfs_error *why);

/* For streams: something was queued with nghttp2, which returned `status`. */
void tfs_grpc_connection_queued(struct tfs_grpc_connection *connection, int status);

static inline uint64_t tfs_grpc_connection_now(const struct tfs_grpc_connection *connection)
{
    return uv_now(connection->flusher.loop);
}

static inline bool tfs_grpc_connection_serves(const struct tfs_grpc_connection *connection)
{
    return connection->events->request != NULL;
}

/* Room that a batch must have for one more frame: nghttp2 makes none larger. */
enum {
    TFS_GRPC_FRAME_ROOM = 16 * 1024 + 16
};
