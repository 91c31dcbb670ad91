"""How long /healthz takes while large rewrites run and a large group completes."""

import contextlib
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.report import WORK, report
from harness.sidecar import PROGRAM, ROOT, Sidecar

HELPERS = Path(PROGRAM).parent / "tests/bench"
GRAPHS = WORK / "graphs"
ROUNDS = 12
SECONDS = 1
# The callers would be on other machines, so here they get only what time the sidecar leaves.
YIELDING = ["chrt", "--idle", "0"]
GROUP_KEYS = itertools.count(1)


def round_trips(sidecar, meanwhile):
    """Microseconds for each probe that was made while `meanwhile` ran."""
    with tempfile.TemporaryFile("w+") as output:
        command = [HELPERS / "health_probe", sidecar.address]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output) as probe:
            meanwhile()
        assert probe.returncode == 0
        output.seek(0)
        return [float(line) for line in output]


@contextlib.contextmanager
def rewriting(sidecar, graph):
    """Has one graph rewritten again and again."""
    url = f"{sidecar.url}/v1/shard?workers=4&index=[0-3]&seed=[1-100000]"
    command = ["curl", "-sSf", "--fail-early", "-X", "POST", "-T", GRAPHS / graph, url]
    with subprocess.Popen([*YIELDING, *command], stdout=subprocess.DEVNULL) as curl:
        yield
        assert curl.poll() is None, "a rewrite failed"
        curl.kill()


def work_hard(sidecar):
    """Forms a group of 10,000 while both large graphs are rewritten."""
    with rewriting(sidecar, "in_memory.pb"), rewriting(sidecar, "many_files.pb"):
        end = time.monotonic() + SECONDS
        command = [HELPERS / "group_client", sidecar.grpc, str(next(GROUP_KEYS)), "10000"]
        subprocess.run([*YIELDING, *command], stdout=subprocess.DEVNULL, check=True)
        time.sleep(max(0, end - time.monotonic()))


def percentile_99(samples):
    return statistics.quantiles(samples, n=100)[98]


def main():
    if not (GRAPHS / "in_memory.pb").exists():
        subprocess.run(
            [sys.executable, ROOT / "tests/oracle/make_bench_graphs.py", GRAPHS], check=True
        )
    idle, busy = [], []
    with Sidecar() as sidecar:
        for _ in range(ROUNDS):
            idle += round_trips(sidecar, lambda: time.sleep(SECONDS))
            busy += round_trips(sidecar, lambda: work_hard(sidecar))
    report(
        "99th percentile of /healthz under load, against idle",
        percentile_99(busy) / percentile_99(idle),
        "x",
        at_most=5,
        detail=f"{percentile_99(busy):.0f} us against {percentile_99(idle):.0f} us; medians "
        f"{statistics.median(busy):.0f} and {statistics.median(idle):.0f}; slowest {max(busy):.0f}",
    )


if __name__ == "__main__":
    main()
