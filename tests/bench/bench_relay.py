"""Elements per second through the relay, against the same stock worker read directly."""

import statistics
import tempfile
from pathlib import Path

from bench.report import report
from harness import data_service as stock

ROUNDS = 5
WORKERS = 3
CASES = [("tiny elements", 8, 9000), ("128 KiB elements", 128 * 1024, 4500)]


def rate(cluster, size, count):
    job = {"source": stock.blocks, "source_options": {"size": size}, "compression": None}
    job |= {"max_outstanding_requests": None, "task_refresh_interval_hint_ms": None}
    return cluster.trainer.run(stock.elements_per_second, cluster.target, count, **job)


def main():
    with (
        tempfile.TemporaryDirectory() as directory,
        stock.Cluster(Path(directory), WORKERS, heartbeat_ms=None) as direct,
        stock.Cluster(Path(directory), WORKERS, heartbeat_ms=None) as relayed,
    ):
        for index in range(WORKERS):
            direct.start_worker(index, dispatcher_address=direct.dispatcher_address)
        relayed.start()
        for name, size, count in CASES:
            pairs = [(rate(relayed, size, count), rate(direct, size, count)) for _ in range(ROUNDS)]
            ours, theirs = (statistics.median(side) for side in zip(*pairs, strict=True))
            detail = f"{ours:.0f} against {theirs:.0f} elements/s"
            report(
                f"relay, {name}: share of the direct rate",
                100 * ours / theirs,
                "%",
                at_least=90,
                detail=detail,
            )
        peak = max(sidecar.memory_kib("VmHWM") for sidecar in relayed.sidecars.values())
        report("relay: peak memory of a sidecar", peak * 1024 / 1e6, "MB", at_most=16)


if __name__ == "__main__":
    main()
