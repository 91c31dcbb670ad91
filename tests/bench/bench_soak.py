"""Memory and descriptors over a mixed load with disconnects: ten minutes with FULL=1."""

import contextlib
import statistics
import tempfile
import time
from pathlib import Path

from bench.report import report
from harness.mixed_load import MixedLoad, start_pair
from harness.sidecar import FULL, Sidecar

SECONDS = 600 if FULL else 30


def sample_memory(load, sidecars):
    """Runs the load, and returns each sidecar's resident KiB at each second."""
    samples = []
    for _ in range(SECONDS):
        second_ends = time.monotonic() + 1
        while time.monotonic() < second_ends:
            load.step()
        samples.append([sidecar.memory_kib() for sidecar in sidecars])
    return zip(*samples, strict=True)


def main():
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        sidecars = start_pair(lambda **config: stack.enter_context(Sidecar(**config)), directory)
        at_rest = {sidecar: sidecar.descriptors() for sidecar in sidecars}
        load = MixedLoad(sidecars)
        fifth = SECONDS // 5
        for role, memory in zip(("leader", "follower"), sample_memory(load, sidecars), strict=True):
            early, late = (
                statistics.median(m) for m in (memory[fifth : 2 * fifth], memory[-fifth:])
            )
            detail = f"{late / 1024:.1f} MB, {early / 1024:.1f} MB; {load.steps} steps, {SECONDS} s"
            name = f"Mixed load: {role}'s memory, last fifth / second fifth"
            report(name, late / early, "x", at_most=1.1, detail=detail)
        time.sleep(1)
        leaked = sum(len(sidecar.descriptors() - old) for sidecar, old in at_rest.items())
        report("Mixed load: descriptors left open", leaked, "", at_most=0)


if __name__ == "__main__":
    main()
