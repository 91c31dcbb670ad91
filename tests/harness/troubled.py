"""A sidecar with something to show in each part of its status report."""

from harness.sidecar import DATA

MARKUP = "<img src=x onerror=document.title=1>"


def troubled_sidecar(serve):
    sidecar = serve(workers=["feed-a:%port%", "feed-b:%port%", "feed-c:%port%"])
    sidecar.post("/v1/workers", {"address": "feed-b:4000"}).ok()
    member = {"name": "/job:worker/replica:0/task:1/device:CPU:0", "device_type": "CPU"}
    join = {"job": MARKUP, "group_key": 7, "group_size": 3, "device_attributes": member}
    assert sidecar.post("/v1/groups/complete?timeout=1ms", join).code == "DEADLINE_EXCEEDED"
    graph = (DATA / "shard/range_shuffle_unseeded.pb").read_bytes()
    sidecar.post("/v1/shard?address=feed-b:4000", graph).ok()
    return sidecar
