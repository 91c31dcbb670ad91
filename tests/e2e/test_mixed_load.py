"""Under SANITIZE=1 the clean exit also shows that no memory leaked."""

from harness.mixed_load import MixedLoad, start_pair
from harness.sidecar import wait_for


def test_a_mixed_load_with_disconnects_leaves_nothing_behind(serve, tmp_path):
    sidecars = start_pair(serve, tmp_path)
    at_rest = [sidecar.descriptors() for sidecar in sidecars]
    load = MixedLoad(sidecars)
    for _ in range(400):
        load.step()
    for sidecar, descriptors in zip(sidecars, at_rest, strict=True):
        # The server may take a moment to notice the last hang-up.
        wait_for(lambda s=sidecar: s.metrics()["inflight_bytes"] == 0, "bodies to be released")
        wait_for(lambda s=sidecar, old=descriptors: s.descriptors() <= old, "sockets to close")
