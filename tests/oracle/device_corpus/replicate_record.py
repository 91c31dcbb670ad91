"""Records what TensorFlow's pass makes of each replicate case."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import check_devices as check
import tensorflow as tf

from .baseline import Refused, baseline
from .case import Case, Json
from .files import clear, entry_for, write_graph, write_json


def record_replicate(case: Case, directory: Path, oracle: Path) -> Json:
    entry = entry_for(case, directory)
    out = directory / f"{case.name}.{'tf' if case.differs else 'out'}.pb"
    flags = check.device_flags(case.devices)
    command = [str(oracle), "replicate", *flags, str(directory / entry["input"]), "-o", str(out)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    real: Json = {"graph": out.name}
    if done.returncode == 1:
        code, message = done.stderr.splitlines()[-1].split(": ", 1)
        real = {"error": code, "message": message}
    else:
        done.check_returncode()

    model = None
    try:
        model = baseline(case.graph(), case.devices)
        agree = "graph" in real
        if agree:
            check.compare_graphs(case.graph(), check.read_graph(out), model)
    except Refused:
        agree = real.get("error") == "INVALID_ARGUMENT"
    except check.Mismatch:
        agree = False
    if agree == bool(case.differs):
        raise SystemExit(f"{case.name}: `differs` is wrong; TensorFlow gave {real}")
    if agree:
        return entry | {"expect": real}
    expect = {"error": "INVALID_ARGUMENT"}
    if model is not None:
        expect = {"graph": write_graph(directory / f"{case.name}.out.pb", model)}
    return entry | {"expect": expect, "tf": real | {"difference": case.differs}}


def write_replicate(cases: Iterator[Case], directory: Path, oracle: Path) -> None:
    clear(directory)
    follows = (
        "`expect` follows the baseline rules of docs/devices.md. Where a case has no `tf` "
        "field it is TensorFlow's own result; otherwise `tf` holds that result."
    )
    entries = [record_replicate(case, directory, oracle) for case in cases]
    header = {"kind": "replicate", "tensorflow": tf.__version__, "follows": follows}
    write_json(directory / "manifest.json", header | {"cases": entries})
