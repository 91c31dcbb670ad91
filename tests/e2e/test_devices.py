"""The device registry over HTTP."""

import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest
from harness.sidecar import DATA, wait_for

SCRIPTS = json.loads((DATA / "device_names.json").read_text())["registry"]


def full(local, task=0):
    return f"/job:worker/replica:0/task:{task}/device:{local}"


def add(sidecar, *names, **attributes):
    return sidecar.post("/v1/devices", {"devices": [{"name": n, **attributes} for n in names]})


def listed(sidecar, query=""):
    return [device["name"] for device in sidecar.get(f"/v1/devices?{query}").ok().json["devices"]]


def define(sidecar, name="pair", kind="parallel", **request):
    return sidecar.post("/v1/devices/virtual", {"name": name, "kind": kind, **request})


def join(sidecar, name, size=2, key=1, incarnation=1, **more):
    device = {"name": name, "device_type": "CPU", "incarnation": incarnation}
    request = {"group_key": key, "group_size": size, "device_type": "CPU", **more}
    return sidecar.post("/v1/groups/complete", {**request, "device_attributes": device})


def answer(sidecar, command):
    """Carries out one step of a recorded script, and answers as the oracle did."""
    verb, *words = command.split()
    match verb:
        case "add":
            fields = ("name", "incarnation", "physical_device_desc")
            devices = [dict(zip(fields, word.split(","), strict=False)) for word in words]
            return sidecar.post("/v1/devices", {"devices": devices}).code
        case "remove":
            return sidecar.delete(f"/v1/devices?{urlencode({'name': words}, doseq=True)}").code
        case "lookup":
            reply = sidecar.get(f"/v1/devices/lookup?name={words[0]}")
            return reply.json.get("name", reply.code)
        case "list":
            return listed(sidecar)
        case "mapping":
            return sidecar.get("/v1/devices/mapping").ok().body.decode()
        case "host_cpu":
            return sidecar.get("/v1/devices/host").json.get("name")
        case "count":
            return sidecar.get(f"/v1/devices/count?device_type={words[0]}").json["count"]
        case "contains":
            return sidecar.get(f"/v1/devices/count?incarnation={words[0]}").json["count"] > 0


# The answers to the scripts that record faults of TensorFlow's device manager.
CORRECTED = {
    "quirk_partial_add": ["OK", "INVALID_ARGUMENT", [full("CPU:0")]],
    "quirk_host_cpu_unasked": ["OK", "INVALID_ARGUMENT", full("CPU:0")],
    "quirk_local_name_lost": ["OK", "OK", full("GPU:0", 1)],
    "quirk_shared_incarnation": ["OK", "OK", True],
    "quirk_sorted_order": [
        "OK",
        [full("CPU:0", 1), full("GPU:0"), full("CPU:0")],
        full("CPU:0", 1),
    ],
}


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script["name"])
def test_recorded_script(serve, script):
    sidecar = serve()
    commands, recorded = map(list, zip(*script["steps"], strict=True))
    answers = [answer(sidecar, command) for command in commands]
    if script["name"].startswith("quirk_"):
        assert answers == CORRECTED[script["name"]]
    else:
        # TensorFlow lists by name, which is one of those faults, and shows in other scripts too.
        assert [sorted(a) if isinstance(a, list) else a for a in answers] == recorded


def test_attributes_come_back_whole(serve):
    sidecar = serve()
    attributes = {
        "incarnation": str(2**64 - 1),
        "memory_limit": "268435456",
        "locality": {"bus_id": 1, "numa_node": 2},
    }
    add(sidecar, "/task:00/job:worker/replica:0/GPU:1", **attributes).ok()
    found = sidecar.get("/v1/devices/lookup?name=GPU:1").ok().json
    assert (found["name"], found["device_type"]) == (full("GPU:1"), "GPU")
    assert found["incarnation"] == attributes["incarnation"]
    assert (found["memory_limit"], found["locality"]["numa_node"]) == ("268435456", 2)


def test_lists_are_filtered_and_cut(serve):
    sidecar = serve()
    add(sidecar, full("CPU:0"), incarnation=0).ok()
    add(sidecar, full("GPU:0"), full("GPU:1"), incarnation=5).ok()
    assert listed(sidecar, "incarnation=0") == [full("CPU:0")]
    assert listed(sidecar, "device_type=GPU&limit=1") == [full("GPU:0")]
    assert sidecar.get("/v1/devices?device_type=GPU&limit=1").json["total"] == 2
    assert sidecar.metrics()["devices"] == 3


def test_refusals_change_nothing(serve):
    sidecar = serve(limits={"devices": 4})
    add(sidecar, full("CPU:0")).ok()
    define(sidecar, "/device:GPU:7", members=["CPU:0"]).ok()
    for reply, code, cause in [
        (add(sidecar, full("GPU:0"), "GPU:1"), "INVALID_ARGUMENT", "not a full device name"),
        (add(sidecar, full("GPU:0"), device_type="CPU"), "INVALID_ARGUMENT", "has device_type"),
        (add(sidecar, full("GPU:7")), "INVALID_ARGUMENT", "conflicts with the virtual device"),
        (add(sidecar, *(full(f"GPU:{i}") for i in range(3))), "RESOURCE_EXHAUSTED", "limits."),
        (sidecar.get("/v1/devices?limit=-1"), "INVALID_ARGUMENT", "limit is -1"),
        (sidecar.get("/v1/devices/virtual?limit=-1"), "INVALID_ARGUMENT", "limit is -1"),
        (sidecar.delete("/v1/devices"), "INVALID_ARGUMENT", "say which devices"),
        (sidecar.post("/v1/devices/clear", {"names": ["GPU:0"]}), "INVALID_ARGUMENT", "GPU:0"),
        (define(sidecar, members=["CPU:0"] * 3), "RESOURCE_EXHAUSTED", "limits.devices"),
        (define(sidecar, members=["GPU:0"]), "INVALID_ARGUMENT", "member 'GPU:0'"),
        (define(sidecar, "CPU:0", members=[full("GPU:0")]), "INVALID_ARGUMENT", "a real device"),
        (define(sidecar, kind="mirrored"), "INVALID_ARGUMENT", "composite"),
        (define(sidecar), "INVALID_ARGUMENT", "give it members"),
        (define(sidecar, group_key=3), "NOT_FOUND", "3"),
        (
            define(sidecar, kind="composite", members=["/device:GPU:7"]),
            "INVALID_ARGUMENT",
            "nested",
        ),
        (define(sidecar, "/device:GPU:7", members=["CPU:0"] * 2), "INVALID_ARGUMENT", "already"),
        (sidecar.delete("/v1/devices/virtual?name=pair"), "INVALID_ARGUMENT", "'pair'"),
    ]:
        assert reply.code == code and cause in reply.json["message"], reply.body
    assert listed(sidecar) == [full("CPU:0")]
    assert sidecar.get("/v1/devices/virtual").json["total"] == 1


def test_a_member_stays_what_it_was_when_it_was_listed(serve):
    sidecar = serve()
    define(sidecar, "inner", members=[full("CPU:0"), full("CPU:1")]).ok()
    define(sidecar, "outer", members=["inner", full("CPU:2")]).ok()
    for reply, cause in [
        (sidecar.delete("/v1/devices/virtual?name=inner"), "is a member of 'outer'"),
        (define(sidecar, full("CPU:0"), members=["outer"]), "'inner' lists it as a real device"),
    ]:
        assert reply.code == "INVALID_ARGUMENT" and cause in reply.json["message"], reply.body
    for name in ("outer", "inner"):
        sidecar.delete(f"/v1/devices/virtual?name={name}").ok()


def test_the_registry_survives_a_kill_in_its_order(serve, tmp_path):
    sidecar = serve(state=tmp_path / "state.db").wait_ready()
    names = [full("CPU:0", 2), full("GPU:0", 2), full("CPU:0", 1), full("GPU:0", 1)]
    add(sidecar, *names, full("GPU:9")).ok()
    sidecar.delete("/v1/devices", {"names": ["GPU:9"]}).ok()
    pair = define(sidecar, members=["GPU:0", names[1]]).ok().json
    define(sidecar, "gone", members=["pair"]).ok()
    sidecar.delete("/v1/devices/virtual?name=gone").ok()

    def restart():
        sidecar.kill()
        sidecar.start()
        sidecar.wait_ready()

    restart()
    add(sidecar, full("GPU:0")).ok()
    restart()
    assert listed(sidecar) == [*names, full("GPU:0")]
    assert answer(sidecar, "host_cpu") == names[0]
    assert answer(sidecar, "lookup GPU:0") == full("GPU:0")
    assert sidecar.get("/v1/devices/virtual").json["devices"] == [pair]
    assert define(sidecar, members=[names[3], names[1]]).ok().json == pair

    assert sidecar.delete("/v1/devices?all=true").ok().json["total"] == 0
    restart()
    assert listed(sidecar) == []


def test_a_follower_has_its_own_registry(serve):
    leader = serve()
    follower = serve(leader=leader.grpc).wait_ready()
    add(leader, full("GPU:0")).ok()
    add(follower, full("GPU:0", 1)).ok()
    assert (listed(leader), listed(follower)) == ([full("GPU:0")], [full("GPU:0", 1)])


def test_clearing_or_removing_a_device_fails_its_waiters(serve):
    sidecar, device = serve(), full("CPU:1")
    add(sidecar, device).ok()
    containers = {1: "", 2: "evaluation", 3: "export"}
    with ThreadPoolExecutor() as pool:
        waiters = {
            k: pool.submit(join, sidecar, device, key=k, container=c) for k, c in containers.items()
        }

        def groups():
            return [key for key in containers if sidecar.get(f"/v1/groups/{key}").status == 200]

        wait_for(lambda: groups() == [1, 2, 3], "the joins")
        sidecar.post("/v1/devices/clear", {}).ok()
        assert groups() == [2, 3]
        sidecar.post("/v1/devices/clear", {"names": ["CPU:1"], "containers": ["export"]}).ok()
        assert groups() == [2]
        sidecar.delete("/v1/devices?name=CPU:1").ok()
        assert groups() == []

    for key, cause in {1: "was cleared", 2: "was removed", 3: "was cleared"}.items():
        reply = waiters[key].result()
        assert reply.code == "ABORTED" and cause in reply.json["message"]


def test_a_completed_group_defines_a_device_in_rank_order(serve):
    sidecar = serve()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(join, sidecar, full("CPU:0", 2))
        wait_for(lambda: sidecar.get("/v1/groups/1").status == 200, "the first join")
        early = define(sidecar, group_key=1)
        join(sidecar, full("CPU:0", 10)).ok()
    first.result().ok()
    assert early.code == "FAILED_PRECONDITION"
    members = define(sidecar, group_key=1).ok().json["members"]
    assert members == [full("CPU:0", 10), full("CPU:0", 2)]
