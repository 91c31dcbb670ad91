"""Writes the graphs and manifests of a corpus."""

import json
from pathlib import Path

from tensorflow.core.framework.graph_pb2 import GraphDef

from .case import Case, Json


def write_graph(path: Path, graph: GraphDef) -> str:
    path.write_bytes(graph.SerializeToString(deterministic=True))
    return path.name


def write_json(path: Path, document: Json) -> None:
    """Writes JSON with one line for each entry of a top-level list."""
    fields = []
    for key, value in document.items():
        text = json.dumps(value)
        if isinstance(value, list):
            text = "[\n" + ",\n".join(f"  {json.dumps(item)}" for item in value) + "\n ]"
        fields.append(f" {json.dumps(key)}: {text}")
    path.write_text("{\n" + ",\n".join(fields) + "\n}\n")


def clear(directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    for stale in directory.glob("*.pb"):
        stale.unlink()


def entry_for(case: Case, directory: Path) -> Json:
    source = write_graph(directory / f"{case.name}.in.pb", case.graph())
    return {"name": case.name, "about": case.about, "devices": case.devices, "input": source}
