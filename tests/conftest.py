import contextlib

import pytest
from harness.sidecar import FULL, Sidecar


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and not FULL:
        pytest.skip("runs with FULL=1")


@pytest.fixture
def serve():
    """Starts sidecars, and stops them when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda **config: stack.enter_context(Sidecar(**config))
