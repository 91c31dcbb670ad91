"""Records the answers of TensorFlow's name parser and device manager."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from .files import write_json
from .name_cases import BASE, NAMES, registry_scripts


def ask(oracle: Path, args: Sequence[str], lines: Sequence[str]) -> list[Any]:
    text = "".join(f"{line}\n" for line in lines)
    done = subprocess.run([oracle, *args], input=text, capture_output=True, text=True, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def write_names(path: Path, oracle: Path) -> None:
    scripts = list(registry_scripts())
    lines = [line for script in scripts for line in ("reset", *script["commands"])]
    answers = iter(ask(oracle, ["registry"], lines))
    for script in scripts:
        next(answers)
        script["steps"] = [[command, next(answers)] for command in script.pop("commands")]
    names = ask(oracle, ["names", BASE], NAMES)
    for entry in names:
        if entry["name"].endswith((":2147483648", ":4294967297")):
            entry["quirk"] = "the number wraps to 32 bits"
    follows = (
        "TensorFlow's own answers. Names with a `quirk` field and scripts called quirk_* "
        "record behaviour that docs/devices.md deliberately does not adopt."
    )
    header = {"tensorflow": tf.__version__, "follows": follows, "canonical_base": BASE}
    write_json(path, header | {"names": names, "registry": scripts})
