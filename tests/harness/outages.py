"""For tests in which sidecars go down and come back."""

import contextlib
import http.client
import os
import signal
import socket

from harness.sidecar import wait_for

# Outgoing connections take their ports on 127.0.0.1, so none can take the port of a server that is
# down. Each test process has a host of its own, for the same reason.
HOST = f"127.1.{os.getpid() // 250 % 250}.{os.getpid() % 250 + 1}"
_taken_ports = set()


def lasting_address():
    """An address for a server that will be killed and started again."""
    while True:
        with socket.create_server((HOST, 0)) as listener:
            port = listener.getsockname()[1]
        if port not in _taken_ports:
            _taken_ports.add(port)
            return f"{HOST}:{port}"


def lasting_listeners():
    return {"listen": lasting_address(), "grpc_listen": lasting_address()}


@contextlib.contextmanager
def paused(server):
    server.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, server.process.pid, os.WSTOPPED)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def attempt(sidecar, method, path, body=None):
    """The reply, or None if the sidecar is down or unavailable."""
    try:
        reply = sidecar.request(method, path, body)
    except (OSError, http.client.HTTPException):
        return None
    return None if reply.status == 503 else reply


def register(sidecar, address, **fields):
    return sidecar.post("/v1/workers", {"address": address, **fields})


def holders(sidecar):
    """The addresses that hold slots, as soon as the sidecar can say."""
    slots = wait_for(lambda: attempt(sidecar, "GET", "/v1/workers")).ok().json["workers"]
    return [slot["address"] for slot in slots if slot["registered"]]


def wait_unready(sidecar, reason):
    def refuses():
        reply = sidecar.get("/readyz")
        return reply.status == 503 and reason in reply.json["message"]

    wait_for(refuses, repr(reason))
