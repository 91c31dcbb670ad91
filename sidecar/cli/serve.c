/* tfsidecar serve: start, reload on SIGHUP, and drain on SIGTERM or SIGINT. */
#include <stdlib.h>

#include "sidecar/api/access.h"
#include "sidecar/cli/command.h"
#include "sidecar/cli/listeners.h"
#include "sidecar/system/log.h"

enum {
    DRAIN_MS = 10000,
    DRAIN_POLL_MS = 2
};

static const int handled_signals[] = {SIGHUP, SIGTERM, SIGINT};

struct process {
    const char *config_path;
    struct tfs_config_flags flags;
    struct tfs_api api;
    struct tfs_listeners listeners;
    uv_signal_t signals[TFS_COUNT(handled_signals)];
    uv_timer_t drain_timer;
    uint64_t drain_deadline_ms;
};

extern const struct tfs_command tfs_serve_command;

static void reload(struct process *process)
{
    struct tfs_config *next;
    struct tfs_error err;
    if (tfs_config_load(process->config_path, &process->flags, &next, &err) == TFS_OK &&
        tfs_api_reload(&process->api, next, &err) == TFS_OK)
        tfs_log(TFS_LOG_INFO, "reloaded the config: %zu workers",
                process->api.config->workers.count);
    else
        tfs_log(TFS_LOG_ERROR, "kept the old config: %s: %s", tfs_code_name(err.code), err.message);
}

static void check_drained(uv_timer_t *timer)
{
    struct process *process = timer->data;
    bool overdue = uv_now(timer->loop) >= process->drain_deadline_ms;
    if (process->api.busy_calls == 0 && (overdue || tfs_listeners_idle(&process->listeners))) {
        uv_stop(timer->loop);
    } else if (overdue) {
        /* Nothing acknowledged is at risk, and an orderly end would have to wait for them. */
        tfs_log(TFS_LOG_WARNING, "stopped with %zu calls unanswered", process->api.busy_calls);
        _Exit(TFS_EXIT_OK);
    }
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct process *process = handle->data;
    if (process->api.draining) {
        if (number != SIGHUP)
            process->drain_deadline_ms = 0;
    } else if (number == SIGHUP) {
        reload(process);
    } else {
        tfs_log(TFS_LOG_INFO, "draining, for at most %d seconds", DRAIN_MS / 1000);
        process->drain_deadline_ms = uv_now(handle->loop) + DRAIN_MS;
        tfs_api_drain(&process->api);
        tfs_listeners_drain(&process->listeners);
        uv_timer_start(&process->drain_timer, check_drained, 0, DRAIN_POLL_MS);
    }
}

static void run_until_drained(struct process *process, uv_loop_t *loop)
{
    uv_timer_init(loop, &process->drain_timer);
    process->drain_timer.data = process;
    for (size_t i = 0; i < TFS_COUNT(handled_signals); i++) {
        uv_signal_init(loop, &process->signals[i]);
        process->signals[i].data = process;
        uv_signal_start(&process->signals[i], on_signal, handled_signals[i]);
    }
    tfs_log(TFS_LOG_INFO, "tfsidecar " TFS_VERSION " is serving: %zu workers listed",
            process->api.config->workers.count);

    uv_run(loop, UV_RUN_DEFAULT);

    uv_close((uv_handle_t *)&process->drain_timer, NULL);
    for (size_t i = 0; i < TFS_COUNT(handled_signals); i++) {
        uv_close((uv_handle_t *)&process->signals[i], NULL);
        signal(handled_signals[i], SIG_IGN);
    }
    tfs_log(TFS_LOG_INFO, "stopped");
}

/* Takes `config`. */
static enum tfs_code serve(struct process *process, struct tfs_config *config,
                           const struct tfs_access *access, struct tfs_error *err)
{
    uv_loop_t *loop = uv_default_loop();
    enum tfs_code code = tfs_api_open(&process->api, loop, config, access, err);
    if (code == TFS_OK)
        code = tfs_listeners_start(&process->listeners, &process->api, err);
    if (code == TFS_OK)
        code = tfs_api_start(&process->api, err);
    if (code == TFS_OK)
        run_until_drained(process, loop);

    tfs_listeners_stop(&process->listeners);
    tfs_api_stop(&process->api);
    uv_run(loop, UV_RUN_DEFAULT);
    tfs_api_close(&process->api);
    uv_loop_close(loop);
    return code;
}

static enum tfs_exit run(const struct tfs_arguments *arguments)
{
    signal(SIGPIPE, SIG_IGN);
    struct process process = {
        .config_path = tfs_argument(arguments, "config"),
        .flags = {.listen = tfs_argument(arguments, "listen"),
                  .grpc_listen = tfs_argument(arguments, "grpc-listen"),
                  .state = tfs_argument(arguments, "state")},
    };
    struct tfs_config *config;
    struct tfs_access *access;
    struct tfs_error err;
    if (tfs_config_load(process.config_path, &process.flags, &config, &err) != TFS_OK)
        return tfs_report(err.code, &err);
    if (tfs_access_open(config, &access, &err) != TFS_OK) {
        tfs_config_free(config);
        return tfs_report(err.code, &err);
    }
    enum tfs_code code = serve(&process, config, access, &err);
    tfs_access_close(access);
    return tfs_report(code, &err);
}

static const struct tfs_option options[] = {
    {"config", "FILE", "the YAML config; SIGHUP reads it again"},
    {"listen", "ADDR", "where to serve HTTP (default 127.0.0.1:7070; port 0 picks one)"},
    {"grpc-listen", "ADDR", "where to serve gRPC (default: nowhere)"},
    {"state", "PATH|URL", "a SQLite file or etcd://HOST:PORT/PREFIX (default: memory only)"},
};

const struct tfs_command tfs_serve_command = {
    .name = "serve",
    .summary = "Run the sidecar until SIGTERM.",
    .example = "--config workers.yaml",
    TFS_OPTIONS(options),
    .run = run,
};
