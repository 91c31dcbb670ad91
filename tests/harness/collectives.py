"""Members of collective groups, over HTTP, and the oracle's cases run side by side."""

import asyncio
import json

from harness.sidecar import Reply, wait_for

REDUCE, BROADCAST, GATHER = range(3)


def device(task, index=0):
    return f"/job:worker/replica:0/task:{task}/device:CPU:{index}"


def join_request(key, size, task, incarnation=1, index=0, **fields):
    attributes = {"name": device(task, index), "device_type": "CPU", "incarnation": incarnation}
    return {
        "group_key": key,
        "group_size": size,
        "device_type": "CPU",
        "device_attributes": attributes,
        **fields,
    }


def instance_request(key, task, instance=1, kind=REDUCE, shape=(2,), **fields):
    return {
        "group_key": key,
        "device": device(task),
        "instance_key": instance,
        "type": kind,
        "data_type": "DT_FLOAT",
        "shape": {"dim": [{"size": size} for size in shape]},
        **fields,
    }


class Call:
    """A request that has been sent, and whose reply is read when it is wanted."""

    def __init__(self, sidecar, path, body, timeout=None):
        self._connection = sidecar.connect()
        query = f"?timeout={timeout}" if timeout else ""
        self._connection.request("POST", path + query, json.dumps(body).encode(), sidecar.headers)

    def reply(self):
        try:
            response = self._connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            self.leave()

    def result(self):
        return self.reply().ok().json

    def error(self, code):
        """The message of a failure that must have this code."""
        reply = self.reply()
        assert reply.code == code, reply.body
        return reply.json["message"]

    def leave(self):
        self._connection.close()


def join(sidecar, key, size, task, timeout=None, **fields):
    return Call(sidecar, "/v1/groups/complete", join_request(key, size, task, **fields), timeout)


def claim(sidecar, key, task, timeout=None, **fields):
    return Call(sidecar, "/v1/instances/complete", instance_request(key, task, **fields), timeout)


def form(sidecar, key, size, **fields):
    """Completes a group of tasks 0 to size - 1, and returns what the first was told."""
    calls = [join(sidecar, key, size, task, **fields) for task in range(size)]
    return [call.result() for call in calls][0]


def broadcast(sidecar, key, size, source, **fields):
    """Resolves a broadcast among tasks 0 to size - 1, and returns the source's rank."""
    calls = [
        claim(sidecar, key, task, kind=BROADCAST, is_source=task == source, **fields)
        for task in range(size)
    ]
    (rank,) = {call.result()["source_rank"] for call in calls}
    return rank


def wait_for_waiters(sidecar, count):
    wait_for(lambda: sidecar.metrics()["collective_waiters"] == count, f"{count} waiters")


def failed_cases(address, cases):
    """Runs cases of the oracle at once, as they spend most of their time waiting."""
    from oracle.leader_checks.drivers import run_cases

    async def run_all():
        runs = [run_cases(address, [case], verbose=False) for case in cases]
        return await asyncio.gather(*runs)

    return [
        case.__name__ for case, failed in zip(cases, asyncio.run(run_all()), strict=True) if failed
    ]
