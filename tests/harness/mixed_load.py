"""A seeded mix of good requests, bad ones and disconnects, on a leader and through a follower."""

import json
import random

import grpc

from harness.sidecar import DATA, PATIENCE, post_head

WORKERS = [f"feed-{index}:%port%" for index in range(8)]
GRAPHS = [path.read_bytes() for path in sorted((DATA / "shard").glob("*.pb"))]
PADDING = b"\xfa\x07\x80\x80\x20" + bytes(1 << 19)  # An unknown field, which makes a graph large.


class MixedLoad:
    def __init__(self, sidecars, seed=1):
        self._sidecars = sidecars
        self._random = random.Random(seed)
        self._actions = [getattr(self, name) for name in dir(self) if name.startswith("do_")]
        self.steps = 0

    def step(self):
        self.steps += 1
        self._random.choice(self._actions)(self._random.choice(self._sidecars))

    def _graph(self):
        return self._random.choice(GRAPHS) + (PADDING if self._random.random() < 0.2 else b"")

    def _join(self, task):
        name = f"/job:worker/replica:0/task:{task}/device:CPU:0"
        member = {"name": name, "device_type": "CPU", "incarnation": 1}
        group = {"group_key": self.steps, "group_size": 2, "device_type": "CPU"}
        return {**group, "device_attributes": member}

    def do_rewrite(self, sidecar):
        route = self._random.choice(["shard?index=1&", "explain?"])
        mode = self._random.choice(["tensorflow", "safe", "fast"])
        assert sidecar.post(f"/v1/{route}workers=3&mode={mode}", self._graph()).status < 500

    def do_send_a_damaged_graph(self, sidecar):
        assert sidecar.post("/v1/shard?workers=3&index=0", self._graph()[:-3]).status == 400

    def do_hang_up_during_a_rewrite(self, sidecar):
        graph = self._graph()
        sent = self._random.choice([len(graph) // 2, len(graph)])
        with sidecar.open_socket() as connection:
            connection.sendall(post_head("/v1/shard?workers=3&index=0", len(graph)) + graph[:sent])

    def do_take_and_free_a_slot(self, sidecar):
        address = f"feed-{self._random.randrange(len(WORKERS))}:{1 + self.steps % 65535}"
        sidecar.post("/v1/workers", {"address": address}).ok()
        sidecar.get(f"/v1/index?address={address}").ok()
        sidecar.delete(f"/v1/workers?address={address}").ok()

    def do_form_a_group(self, sidecar):
        body = json.dumps(self._join(0)).encode()
        with sidecar.open_socket() as first:
            first.sendall(post_head("/v1/groups/complete", len(body)) + body)
            sidecar.post("/v1/groups/complete", self._join(1)).ok()
        sidecar.delete(f"/v1/groups/{self.steps}").ok()

    def do_abandon_a_group(self, sidecar):
        body = json.dumps(self._join(0)).encode()
        with sidecar.open_socket() as leaver:
            leaver.sendall(post_head("/v1/groups/complete", len(body)) + body)
            sidecar.get("/healthz").ok()

    def do_read_reports(self, sidecar):
        sidecar.get(self._random.choice(["/", "/metrics", "/v1/groups?limit=5"])).ok()

    def do_call_and_cancel_over_grpc(self, sidecar):
        with grpc.insecure_channel(sidecar.grpc) as channel:
            echo = channel.unary_unary("/tfsidecar.v1.Sidecar/Echo")
            assert echo(b"\x0a\x01x", timeout=PATIENCE) == b"\x0a\x01x"
            echo.future(PADDING).cancel()
            next(channel.unary_stream("/grpc.health.v1.Health/Watch")(b"", timeout=PATIENCE))


def start_pair(serve, directory):
    """A leader with a store, and its follower. Abandoned groups soon expire."""
    common = {"workers": WORKERS, "collectives": {"idle_expiry": "2s"}}
    common["limits"] = {"idle": "1h"}  # A timeout would hide a disconnect that went unnoticed.
    leader = serve(state=directory / "state.db", **common)
    return [leader, serve(leader=leader.grpc, **common).wait_ready()]
