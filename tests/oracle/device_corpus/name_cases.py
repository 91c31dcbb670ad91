"""The spellings and registry scripts of device_names.json."""

from collections.abc import Iterator

from .case import Json, worker

BASE = "/job:base/replica:7/task:8/device:CPU:9"
NAMES = [
    "",
    " /cpu:0",
    "/cpu:0 ",
    *"""
    / // /job:localhost/replica:0/task:0/device:CPU:0 /job:worker/replica:1/task:2/device:GPU:3
    /job:worker/replica:1/task:2/gpu:3 /job:worker/replica:1/task:2/CPU:3
    /job:w/replica:0/task:0/device:XLA_CPU:0 /job:w/replica:0/task:0/xla_cpu:0
    /job:w/replica:0/task:0/device:TPU:1 /job:w/replica:0/task:0/tpu:1
    /job:w/replica:0/task:0/device:cpu:0 /job:w/replica:0/task:0/device:COMPOSITE:0
    /job:Ps_2/replica:00/task:010/device:GPU:007 /device:GPU:3/task:2/replica:1/job:w
    /job:a/job:b /task:1/task:* /cpu:0/gpu:1 /device:GPU:1/device:CPU /job:w/replica:0/task:0
    /job:w/device:GPU:1 /job:w /replica:3 /task:4 /job:*/replica:*/task:*/device:*:*
    /device:GPU:* /device:GPU /device:* /device:*:3 /device:GPU: /device: /device:CPU:0
    /device:CPU:0/ /cpu:0 /GPU:1 /gpu:* /cpu /Cpu:0 CPU:0 cpu:0 XLA_GPU:12 CPU:* CPU CPU:0:1
    device:CPU:0 job:w /job: /job:2w /job:_w /job:my-job /job:w.x /job:w:0 /job:café /JOB:w
    /replica:-1 /task:+1 /task:1x /device:3D:0 /device:CPU:2147483647 /device:CPU:2147483648
    /device:CPU:4294967297 /device:CPU:18446744073709551616
    """.split(),
]


def registry_scripts() -> Iterator[Json]:
    cpu0, cpu1, gpu0 = (worker(0, name) for name in ("CPU:0", "CPU:1", "GPU:0"))
    far_cpu0, far_gpu0 = worker(1, "CPU:0"), worker(1, "GPU:0")
    legacy = "/job:worker/replica:0/task:0/gpu:0"
    scripts = {
        "empty": ["list", "host_cpu", "count CPU", "contains 1", "lookup CPU:0", "remove CPU:0"],
        "aliases": [
            f"add {cpu0},1 {gpu0},2,card_zero",
            *(f"lookup {n}" for n in (gpu0, legacy, "/device:GPU:0", "GPU:0", "/gpu:0", "gpu:0")),
            "lookup /job:worker/device:GPU:0",
            "mapping",
        ],
        "conflict": [f"add {gpu0},1", f"add {gpu0},2", f"add {legacy},3", "contains 2", "list"],
        "remove_and_return": [
            f"add {cpu0},1 {gpu0},2",
            *("remove GPU:0", f"lookup {gpu0}", "count GPU", "contains 2", "remove GPU:0"),
            *(f"add {gpu0},3", "contains 2", "contains 3", "count GPU", "count gpu"),
        ],
        "remove_is_atomic": [f"add {cpu0},1 {gpu0},2", f"remove {gpu0} {cpu1}", "list"],
        "host_cpu": [
            *(f"add {cpu1},1", "host_cpu", f"add {cpu0},2", "host_cpu"),
            *(f"remove {cpu1} {cpu0}", "list", f"remove {cpu1}", "count CPU"),
        ],
        "newest_owns_local_names": [f"add {gpu0},1 {far_gpu0},2", "lookup GPU:0"],
        "quirk_partial_add": [f"add {cpu0},1", f"add {cpu1},2 {cpu0},3 {gpu0},4", "list"],
        "quirk_host_cpu_unasked": [f"add {cpu0},1", f"remove {cpu0}", "host_cpu"],
        "quirk_local_name_lost": [f"add {gpu0},1 {far_gpu0},2", f"remove {gpu0}", "lookup GPU:0"],
        "quirk_shared_incarnation": [f"add {cpu1},5 {gpu0},5", f"remove {gpu0}", "contains 5"],
        "quirk_sorted_order": [f"add {far_cpu0},1 {gpu0},2 {cpu0},3", "list", "host_cpu"],
    }
    for name, commands in scripts.items():
        yield {"name": name, "commands": commands}
