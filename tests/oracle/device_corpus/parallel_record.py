"""Records what TensorFlow's ParallelDevice gives for each parallel case."""

from collections.abc import Iterator
from pathlib import Path

import check_devices as check
import tensorflow as tf

from .case import Case
from .files import clear, entry_for, write_json
from .interpreter import encode_tensor, interpret


def write_parallel(cases: Iterator[Case], directory: Path) -> None:
    clear(directory)
    check.start_virtual_cpus()
    entries = []
    for case in cases:
        expect = interpret(case)
        if ("error" in expect) != case.name.startswith("refuse_"):
            raise SystemExit(f"{case.name}: TensorFlow gave {expect}")
        feeds = {name: encode_tensor(value) for name, value in case.feeds.items()}
        details = {"feeds": feeds, "fetches": case.fetches, "expect": expect}
        entries.append(entry_for(case, directory) | details)
    follows = "`expect` is what TensorFlow's ParallelDevice gave, running the graph op by op."
    header = {"kind": "parallel", "tensorflow": tf.__version__, "follows": follows}
    write_json(directory / "manifest.json", header | {"cases": entries})
