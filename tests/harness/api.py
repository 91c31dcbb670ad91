"""Every route and gRPC method, from the descriptions that other tests hold to the program."""

import json
import re

from harness.sidecar import ROOT

OPENAPI = json.loads((ROOT / "docs/openapi.json").read_text())
PROBES = ("/healthz", "/livez", "/readyz")
ROUTES = [
    (method.upper(), re.sub(r"\{\w+\}", "1", path))
    for path, methods in OPENAPI["paths"].items()
    for method in methods
]

_SERVICE = (ROOT / "proto/tfsidecar/v1/sidecar.proto").read_text()
OWN_METHODS = [f"/tfsidecar.v1.Sidecar/{name}" for name in re.findall(r"rpc (\w+)\(", _SERVICE)]
TENSORFLOW_METHODS = [
    f"/tensorflow.WorkerService/{name}"
    for name in ("CompleteGroup", "CompleteInstance", "GetStepSequence", "GetStatus")
]
RELAYED_METHODS = [
    "/tensorflow.data.DispatcherService/WorkerHeartbeat",
    "/tensorflow.data.DispatcherService/GetVersion",
    "/tensorflow.data.WorkerService/GetElement",
    "/tensorflow.data.WorkerService/ProcessTask",
]
