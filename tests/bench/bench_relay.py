"""Elements per second through the relay, against the same stock worker read directly.

A plain TCP forwarder in the relay's place shows what any extra hop costs on the same cores.
"""

import contextlib
import statistics
import subprocess
import tempfile
from pathlib import Path

from bench.report import report
from harness import data_service as stock
from harness.sidecar import free_port

ROUNDS = 7
WORKERS = 3
CASES = [("tiny elements", 8, 9000), ("128 KiB elements", 128 * 1024, 4500)]


def rate(cluster, size, count):
    job = {"source": stock.blocks, "source_options": {"size": size}, "compression": None}
    job |= {"max_outstanding_requests": None, "task_refresh_interval_hint_ms": None}
    return cluster.trainer.run(stock.elements_per_second, cluster.target, count, **job)


def start_behind_forwarder(cluster, index):
    """The forwarder's children end when the worker does."""
    port, address = free_port(), cluster.addresses[index]
    listen = f"TCP4-LISTEN:{address.split(':')[1]},bind=127.0.0.1,reuseaddr,fork,nodelay"
    command = ["socat", "-b262144", listen, f"TCP4:127.0.0.1:{port},nodelay"]
    forwarder = cluster.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
    cluster.callback(forwarder.kill)
    cluster.start_worker(
        index, dispatcher_address=cluster.dispatcher_address, port=port, worker_address=address
    )


def report_share(name, rates, direct_rates, **goal):
    share = statistics.median(a / b for a, b in zip(rates, direct_rates, strict=True))
    ours, theirs = statistics.median(rates), statistics.median(direct_rates)
    detail = f"{ours:.0f} against {theirs:.0f} elements/s"
    report(f"{name}: share of the direct rate", 100 * share, "%", detail=detail, **goal)


def main():
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        relayed, direct, forwarded = clusters = [
            stack.enter_context(stock.Cluster(directory, WORKERS, heartbeat_ms=None))
            for _ in range(3)
        ]
        for index in range(WORKERS):
            direct.start_worker(index, dispatcher_address=direct.dispatcher_address)
            start_behind_forwarder(forwarded, index)
        relayed.start()
        for name, size, count in CASES:
            rounds = [[rate(cluster, size, count) for cluster in clusters] for _ in range(ROUNDS)]
            relay_rates, direct_rates, forwarder_rates = zip(*rounds, strict=True)
            report_share(f"relay, {name}", relay_rates, direct_rates, at_least=90)
            report_share(f"socat in its place, {name}", forwarder_rates, direct_rates)
        peak = max(sidecar.memory_kib("VmHWM") for sidecar in relayed.sidecars.values())
        report("relay: peak memory of a sidecar", peak * 1024 / 1e6, "MB", at_most=16)


if __name__ == "__main__":
    main()
