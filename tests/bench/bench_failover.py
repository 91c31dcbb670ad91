"""How long a follower's callers go unserved when the leader goes, and what durability costs."""

import itertools
import re
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from bench.report import report
from harness.etcd import Etcd, acting_leader, replicated
from harness.outages import (
    attempt,
    lasting_listeners,
)
from harness.sidecar import Sidecar, wait_for

LEASE_SECONDS = 5  # The default.
ROUNDS = 3
WORKERS = ["feed:%port%"] * 10_000
ports = itertools.count(1)


def seconds_unserved(follower, fault):
    """From the fault until a new slot is acknowledged through the follower."""
    follower.wait_ready()
    request = {"address": f"feed:{next(ports)}"}
    start = time.monotonic()
    fault()
    wait_for(lambda: attempt(follower, "POST", "/v1/workers", request)).ok()
    return time.monotonic() - start


def failover(candidates, follower, number):
    """Sends that signal to the leader, and brings it back once another has taken over."""
    for candidate in candidates:
        candidate.wait_ready()
    leader = acting_leader(candidates)

    def fault():
        if number == signal.SIGTERM:
            leader.stop()
        else:
            leader.process.send_signal(number)

    seconds = seconds_unserved(follower, fault)
    leader.kill()
    leader.start()
    return seconds


def report_times(name, times):
    detail = f"median of {len(times)}; the longest took {max(times):.2f} s"
    report(name, statistics.median(times), "s", detail=detail)


def measure_failover(etcd):
    faults = {"killed": signal.SIGKILL, "paused": signal.SIGSTOP, "stopped": signal.SIGTERM}
    config = {"workers": WORKERS, "lease": f"{LEASE_SECONDS}s"}
    with replicated(etcd, 3, **config) as (candidates, follower):
        for name, number in faults.items():
            times = [failover(candidates, follower, number) for _ in range(ROUNDS)]
            report_times(f"failover on etcd, {LEASE_SECONDS} s lease: leader {name}", times)


def measure_restart(folder):
    with (
        Sidecar(workers=WORKERS, state=folder / "restart.db", **lasting_listeners()) as leader,
        Sidecar(workers=WORKERS, leader=leader.grpc) as follower,
    ):
        times = [
            seconds_unserved(follower, lambda: (leader.kill(), leader.start()))
            for _ in range(ROUNDS)
        ]
    report_times("restart on SQLite: leader killed and started at once", times)


# Each request moves one of 10,000 slots to a new address.
REPLACE_SLOTS = """
local serial = 0
function request()
  serial = serial + 1
  local body = '{"address": "feed:p%d", "replace": true, "index": %d}'
  return wrk.format("POST", "/v1/workers", nil, body:format(serial, serial % 10000))
end
"""


def changes_per_second(state, script):
    with Sidecar(workers=WORKERS, state=state) as sidecar:
        command = ["wrk", "-t1", "-c128", "-d3s", "-s", script, sidecar.wait_ready().url]
        output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert "Non-2xx" not in output, output
    return float(re.search(r"Requests/sec:\s+(\S+)", output)[1])


def measure_durability(stores, script):
    script.write_text(REPLACE_SLOTS)
    in_memory = changes_per_second(None, script)
    for name, state in stores.items():
        rate = changes_per_second(state, script)
        detail = f"{rate:.0f}/s against {in_memory:.0f}/s, on 128 connections"
        report(f"slot changes in {name}, against memory only", rate / in_memory, "x", detail=detail)


if __name__ == "__main__":
    with Etcd(3) as cluster, tempfile.TemporaryDirectory() as directory:
        folder = Path(directory)
        measure_failover(cluster.wait_healthy())
        measure_restart(folder)
        stores = {"SQLite": folder / "rate.db", "etcd": cluster.url()}
        measure_durability(stores, folder / "replace.lua")
