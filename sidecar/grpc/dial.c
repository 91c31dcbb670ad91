#include "sidecar/grpc/dial.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* A dial takes one step at a time: it looks up, waits for a socket, or closes a handle. */
struct tfs_grpc_dial {
    tfs_grpc_dialed *done; /* NULL once the caller has its answer or has cancelled. */
    void *context;
    uv_getaddrinfo_t lookup;
    struct addrinfo *addresses;
    const struct addrinfo *untried;
    uv_timer_t timer;
    uint64_t deadline_ms;
    uv_poll_t poll;
    int fd;
    int status; /* Of the last attempt, as libuv numbers them. */
    bool looking_up;
};

static void on_timer_closed(uv_handle_t *timer)
{
    struct tfs_grpc_dial *dial = timer->data;
    uv_freeaddrinfo(dial->addresses);
    free(dial);
}

static void answer(struct tfs_grpc_dial *dial, int fd)
{
    tfs_grpc_dialed *done = dial->done;
    dial->done = NULL;
    if (done)
        done(dial->context, fd, fd < 0 ? uv_strerror(dial->status) : NULL);
}

static void finish(struct tfs_grpc_dial *dial, int fd)
{
    uv_close((uv_handle_t *)&dial->timer, on_timer_closed);
    answer(dial, fd);
}

static void try_addresses(struct tfs_grpc_dial *dial);

static void on_poll_closed(uv_handle_t *poll)
{
    struct tfs_grpc_dial *dial = poll->data;
    if (dial->status == 0 && dial->done) {
        finish(dial, dial->fd);
    } else {
        close(dial->fd);
        try_addresses(dial);
    }
}

static void end_attempt(struct tfs_grpc_dial *dial, int status)
{
    dial->status = status;
    uv_timer_stop(&dial->timer);
    uv_close((uv_handle_t *)&dial->poll, on_poll_closed);
}

static void on_connected(uv_poll_t *poll, int status, int events)
{
    (void)events;
    struct tfs_grpc_dial *dial = poll->data;
    int error = 0;
    getsockopt(dial->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    end_attempt(dial, error ? uv_translate_sys_error(error) : status);
}

static void on_attempt_timeout(uv_timer_t *timer)
{
    end_attempt(timer->data, UV_ETIMEDOUT);
}

static int start_attempt(struct tfs_grpc_dial *dial, const struct addrinfo *address)
{
    uv_loop_t *loop = dial->timer.loop;
    dial->fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (dial->fd < 0)
        return uv_translate_sys_error(errno);
    int status =
        connect(dial->fd, address->ai_addr, address->ai_addrlen) < 0 && errno != EINPROGRESS
            ? uv_translate_sys_error(errno)
            : uv_poll_init(loop, &dial->poll, dial->fd);
    if (status < 0) {
        close(dial->fd);
        return status;
    }
    dial->poll.data = dial;
    uv_poll_start(&dial->poll, UV_WRITABLE, on_connected);

    /* An address that drops packets must leave time for the next. */
    uint64_t left_ms = dial->deadline_ms > uv_now(loop) ? dial->deadline_ms - uv_now(loop) : 0;
    return uv_timer_start(&dial->timer, on_attempt_timeout,
                          address->ai_next ? left_ms / 2 : left_ms, 0);
}

static void try_addresses(struct tfs_grpc_dial *dial)
{
    while (dial->untried && dial->done) {
        const struct addrinfo *address = dial->untried;
        dial->untried = address->ai_next;
        dial->status = start_attempt(dial, address);
        if (dial->status == 0)
            return;
    }
    finish(dial, -1);
}

static void on_looked_up(uv_getaddrinfo_t *lookup, int status, struct addrinfo *addresses)
{
    struct tfs_grpc_dial *dial = lookup->data;
    dial->looking_up = false;
    dial->status = status;
    dial->untried = dial->addresses = addresses;
    try_addresses(dial);
}

/* A look-up cannot be stopped, so the dial stays until that ends. */
static void on_lookup_timeout(uv_timer_t *timer)
{
    struct tfs_grpc_dial *dial = timer->data;
    dial->status = UV_EAI_AGAIN;
    answer(dial, -1);
}

static void on_first_turn(uv_timer_t *timer)
{
    try_addresses(timer->data);
}

struct tfs_grpc_dial *tfs_grpc_dial(uv_loop_t *loop, const struct tfs_endpoint *endpoint,
                                    uint64_t timeout_ms, tfs_grpc_dialed *done, void *context)
{
    struct tfs_grpc_dial *dial = malloc(sizeof *dial);
    if (!dial)
        return NULL;
    *dial = (struct tfs_grpc_dial){
        .done = done, .context = context, .deadline_ms = uv_now(loop) + timeout_ms};
    uv_timer_init(loop, &dial->timer);
    dial->timer.data = dial->lookup.data = dial;

    /* A literal address needs no turn on the thread pool, where it could wait behind a rewrite. */
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST};
    if (getaddrinfo(endpoint->host, endpoint->port, &hints, &dial->addresses) == 0) {
        dial->untried = dial->addresses;
    } else {
        hints.ai_flags = 0;
        dial->status = uv_getaddrinfo(loop, &dial->lookup, on_looked_up, endpoint->host,
                                      endpoint->port, &hints);
        dial->looking_up = dial->status == 0;
    }
    if (dial->looking_up)
        uv_timer_start(&dial->timer, on_lookup_timeout, timeout_ms, 0);
    else
        uv_timer_start(&dial->timer, on_first_turn, 0, 0);
    return dial;
}

void tfs_grpc_dial_cancel(struct tfs_grpc_dial *dial)
{
    if (!dial)
        return;
    dial->done = NULL;
    if (dial->looking_up)
        uv_cancel((uv_req_t *)&dial->lookup);
    else if (uv_is_active((uv_handle_t *)&dial->poll))
        end_attempt(dial, UV_ECANCELED);
}
