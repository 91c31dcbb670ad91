"""What an index look-up costs beside a health check, and how loading grows with the list."""

import re
import resource
import statistics
import subprocess
import tempfile
from pathlib import Path

from bench.report import report
from harness.sidecar import Sidecar, run

ROUNDS = 9

# Both routes run this script, so that wrk does the same work for each.
WRK_SCRIPT = """
local requests, at = {}, 0
function init(arguments)
    for line in io.lines(arguments[1]) do requests[#requests + 1] = wrk.format("GET", line) end
end
function request()
    at = at % #requests + 1
    return requests[at]
end
"""


def host(number):
    return f"feed-{number}.feed.ml.svc"


def requests_per_second(sidecar, paths, scratch):
    (scratch / "cycle.lua").write_text(WRK_SCRIPT)
    (scratch / "paths").write_text("\n".join(paths))
    command = ["wrk", "-t1", "-c32", "-d1s", "-s", "cycle.lua", sidecar.url, "--", "paths"]
    output = subprocess.run(command, cwd=scratch, capture_output=True, text=True, check=True).stdout
    assert "Non-2xx" not in output and "Socket errors" not in output, output
    return float(re.search(r"Requests/sec:\s+(\S+)", output)[1])


def compare_look_ups(count, scratch):
    # A stride that shares no factor with the count visits every worker, out of order.
    look_ups = [f"/v1/index?address={host(n * 7919 % count)}:5051" for n in range(count)]
    with Sidecar(workers=[f"{host(n)}:5051" for n in range(count)]) as sidecar:
        rounds = [
            [requests_per_second(sidecar, paths, scratch) for paths in (look_ups, ["/healthz"])]
            for _ in range(ROUNDS)
        ]
    index, health = (statistics.median(rates) for rates in zip(*rounds, strict=True))
    report(
        f"index look-ups, as a share of /healthz's rate, {count:,} workers",
        100 * statistics.median(index / health for index, health in rounds),
        "%",
        at_least=85,
        detail=f"{index:,.0f} against {health:,.0f} a second",
    )


def cpu_seconds_to_check(config):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run("check", "--config", config, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compare_loading(scratch):
    seconds = {}
    for count in 1, 10_000, 100_000:
        config = scratch / "workers.yaml"
        config.write_text("workers:\n" + "".join(f"  - {host(n)}:%port%\n" for n in range(count)))
        seconds[count] = min(cpu_seconds_to_check(config) for _ in range(2 * ROUNDS))
    small, large = (seconds[count] - seconds[1] for count in (10_000, 100_000))
    report(
        "loading 100,000 workers, against 10,000",
        large / small,
        "x",
        at_most=13,
        detail=f"{large * 1e3:.1f} ms against {small * 1e3:.1f} ms of CPU, start-up aside",
    )


def main():
    with tempfile.TemporaryDirectory() as directory:
        for count in 3, 100_000:
            compare_look_ups(count, Path(directory))
        compare_loading(Path(directory))


if __name__ == "__main__":
    main()
