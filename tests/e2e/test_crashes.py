"""Kills and pauses at random moments, under load. FULL=1 runs 200 rounds of each."""

import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

from harness.collectives import device, join_request
from harness.etcd import Etcd, acting_leader, replicated
from harness.ledger import WORKERS, Ledger
from harness.outages import (
    attempt,
    lasting_listeners,
)
from harness.sidecar import FULL, wait_for


def test_killing_a_sidecar_loses_nothing_in_its_file(serve, tmp_path):
    chance = random.Random(1)
    sidecar = serve(workers=WORKERS, state=tmp_path / "state.db", **lasting_listeners())
    with Ledger([sidecar]) as ledger:
        for _ in range(200 if FULL else 15):
            ledger.wait_for_progress()
            time.sleep(chance.uniform(0, 0.1))
            sidecar.kill()
            sidecar.start()
            ledger.check()
        ledger.check(every_group=True)
    print(f"{ledger.slots_taken} slots and {ledger.groups_formed} groups acknowledged")


def start_group(pool, follower, key):
    """Leaves the first of two members waiting, through the follower."""
    first = pool.submit(follower.post, "/v1/groups/complete?timeout=60s", join_request(key, 2, 0))

    def arrived():
        assert not first.done(), first.result().body
        reply = attempt(follower, "GET", f"/v1/groups/{key}")
        return reply and reply.status == 200

    wait_for(arrived, "the first member")
    return first


def complete_group(follower, key, first):
    second = follower.post("/v1/groups/complete?timeout=60s", join_request(key, 2, 1)).ok().json
    assert [member["name"] for member in second["device_attributes"]] == [device(0), device(1)]
    assert first.result().ok().json == second


def test_failover_on_etcd_loses_nothing_and_completes_forming_groups():
    chance = random.Random(2)
    with (
        Etcd(3) as etcd,
        ThreadPoolExecutor() as pool,
        replicated(etcd, 3, workers=WORKERS, lease="1s") as (candidates, follower),
        Ledger([*candidates, follower]) as ledger,
    ):
        for number in range(200 if FULL else 2):
            key = 1_000_000_000 + number
            etcd.wait_healthy()
            ledger.wait_for_progress()
            first = start_group(pool, follower, key)
            leader = acting_leader(candidates)
            node = chance.choice(etcd.nodes)
            pause = number % 2 == 1

            faults = [node.kill, leader.kill]
            if pause:
                faults[1] = lambda leader=leader: leader.process.send_signal(signal.SIGSTOP)
            for fault in chance.sample(faults, 2):
                time.sleep(chance.uniform(0, 0.1))
                fault()
            acting_leader([other for other in candidates if other is not leader])
            complete_group(follower, key, first)

            if pause:
                leader.process.send_signal(signal.SIGCONT)
            else:
                leader.start()
            ledger.check()
            node.start()
        ledger.check(every_group=True)
    print(f"{ledger.slots_taken} slots and {ledger.groups_formed} groups acknowledged")
