"""Limits, verdicts and trends, on data."""

import sys
import types

import pytest

from jupyter_kerneldoctor.diagnosis.memory_details import with_memory_details
from jupyter_kerneldoctor.model import CellMemory, Diagnosis, Evidence, Memory, Sample
from jupyter_kerneldoctor.system.memory import gpu, oom
from jupyter_kerneldoctor.system.memory.alarm import Alarm
from jupyter_kerneldoctor.system.memory.cgroups import Cgroup, locate
from jupyter_kerneldoctor.system.memory.gpu import Gpus
from jupyter_kerneldoctor.system.memory.growth import growth_in_cell, growth_on_each_run
from jupyter_kerneldoctor.system.memory.limits import Limit, binding, parse_size
from jupyter_kerneldoctor.system.memory.track import MOST_SAMPLES, MemoryTrack, Reading
from jupyter_kerneldoctor.system.memory.usage import Usage

MB, GB = 1 << 20, 1 << 30
V2 = "30 1 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw"
V1 = "31 1 0:27 {} /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory"


@pytest.mark.parametrize(
    ("membership", "mounts", "folder"),
    [
        ("0::/user.slice/a", V2, "/sys/fs/cgroup/user.slice/a"),
        ("0::/", V2, "/sys/fs/cgroup"),
        (
            "4:memory:/slurm/job\n0::/x",
            f"{V2}\n{V1.format('/')}",
            "/sys/fs/cgroup/memory/slurm/job",
        ),
        ("4:memory:/docker/abc", V1.format("/docker/abc"), "/sys/fs/cgroup/memory"),
        ("0::/../outside", V2, None),
        ("", "", None),
    ],
)
def test_where_the_cgroup_is(membership, mounts, folder):
    assert getattr(locate(membership, mounts), "folder", None) == folder


def test_limits_up_the_tree_leave_out_page_cache(tmp_path):
    (tmp_path / "pod" / "box").mkdir(parents=True)
    for name, text in {
        "pod/box/memory.max": "max\n",
        "pod/memory.max": "1000\n",
        "pod/memory.current": "990\n",
        "pod/memory.stat": "anon 190\ninactive_file 300\nactive_file 500\n",
        "pod/memory.events": "oom 3\noom_kill 2\noom_group_kill 9\n",
    }.items():
        (tmp_path / name).write_text(text)
    cgroup = Cgroup("cgroup-v2", str(tmp_path), str(tmp_path / "pod" / "box"))
    assert list(cgroup.limits()) == [(1000, 190)]
    assert oom.read_counter(cgroup.oom_counter()).count == 2


def test_the_lowest_limit_binds_until_another_is_about_to():
    own = Limit("cgroup-v2", 8 * GB, GB)
    assert binding([own, Limit("host", 16 * GB, 11 * GB)]) is own
    assert binding([own, Limit("host", 16 * GB, 15 * GB)]).source == "host"


@pytest.mark.parametrize(
    ("text", "size"),
    [("1024", 1024), ("1.5G", 3 * GB // 2), ("2Mi", 2 * MB), ("0", None), ("x", None)],
)
def test_mem_limit(text, size):
    assert parse_size(text) == size


def at(used, source="cgroup-v2"):
    return Memory(limit=GB, limit_source=source, limit_used=used, timeline=(Sample(0, used),))


@pytest.mark.parametrize(
    ("logged_pid", "rise", "workers_lost", "memory", "verdict"),
    [
        (1, None, 0, at(MB), "oom-confirmed"),
        (None, 1, 0, at(MB), "oom-confirmed"),
        (None, 2, 1, at(GB), "oom-confirmed"),
        (None, 0, 0, at(MB), None),
        (2, 1, 0, at(GB), None),
        (None, 1, 1, at(GB), None),
        (None, None, 0, at(GB), "oom-likely"),
        (None, 0, 0, at(GB, "RLIMIT_AS"), None),
    ],
)
def test_who_the_oom_killer_took(logged_pid, rise, workers_lost, memory, verdict):
    kills = [oom.LoggedKill(logged_pid, GB, "Killed process")] if logged_pid else []
    assert getattr(oom.judge(1, kills, rise, workers_lost, memory), "kind", None) == verdict


def alarms(megabytes, seconds_apart=1.0, others=0, guarded=None):
    track, alarm, raised = MemoryTrack(), Alarm(0.85), []
    for step, used in enumerate(megabytes):
        limit = Limit("host", 1000 * MB, (used + others) * MB)
        track.add(Reading(step * seconds_apart, Usage(used * MB, 0, 0), limit), 0)
        if action := alarm.check(track, guarded):
            raised.append((used, action))
    return raised


def test_when_the_alarm_goes():
    assert alarms([840, 850, 845, 860, 700, 900], 60) == [(850, "warn"), (900, "warn")]
    assert alarms([400, 500, 600, 700]) == [(600, "warn")]
    assert alarms([100, 300, 500, 500]) == []
    assert alarms([100, 100], others=880) == alarms([10, 20], others=950) == []
    assert alarms([840, 860, 950, 960], 60, guarded="cell") == [(860, "warn"), (950, "interrupt")]


@pytest.mark.parametrize(("cell_start", "rate"), [(1.5, 100), (0, 0)])
def test_only_what_the_running_cell_frees_counts_against_its_growth(cell_start, rate):
    track = MemoryTrack()
    for second, used in enumerate([400, 100, 250, 400]):
        track.add(Reading(second, Usage(used, 0, 0), Limit("host", GB, used)), cell_start)
    assert track.rate() == rate


def test_a_long_timeline_is_bounded_and_keeps_its_peak():
    track = MemoryTrack()
    for step in range(5000):
        used = GB if step == 7 else step % 9 * 10 * MB
        track.add(Reading(step, Usage(used, 0, 0), Limit("host", GB, used)), 0)
    timeline = track.timeline()
    assert len(timeline) <= MOST_SAMPLES and Sample(7, GB, GB) in timeline
    assert [sample.time for sample in timeline] == sorted({sample.time for sample in timeline})


def test_kinds_of_growth():
    ramp = [Sample(second, second * 100 * MB) for second in range(1, 6)]
    steady = growth_in_cell(ramp, 1, reserved_at_once=100 * MB)
    assert (steady.pattern, steady.rate, steady.seconds) == ("steady", 100 * MB, 4)
    assert growth_in_cell(ramp, 1, reserved_at_once=GB).pattern == "one-allocation"
    assert growth_in_cell(ramp, 5, reserved_at_once=0) is None

    leaking = [(0, 500 * MB), *((n * MB, (n + 20) * MB) for n in (500, 520, 540))]
    assert growth_on_each_run(leaking).rate == 20 * MB
    assert growth_on_each_run([(100 * MB, 200 * MB)] * 9) is None  # freed in between


def use_gpus(monkeypatch, *devices):
    """Each device maps process ids to bytes, or is None if it has failed."""

    def processes(device):
        if device is None:
            raise OSError("GPU is lost")
        return [types.SimpleNamespace(pid=pid, usedGpuMemory=used) for pid, used in device.items()]

    bindings = types.SimpleNamespace(
        NVMLError=OSError,
        nvmlInit=lambda: None,
        nvmlDeviceGetCount=lambda: len(devices),
        nvmlDeviceGetHandleByIndex=devices.__getitem__,
        nvmlDeviceGetComputeRunningProcesses=processes,
        nvmlDeviceGetMemoryInfo=lambda device: types.SimpleNamespace(total=16 * GB, used=5 * GB),
    )
    monkeypatch.setitem(sys.modules, "pynvml", bindings)


def test_gpu_memory_from_nvidias_bindings_past_a_failed_device(monkeypatch):
    monkeypatch.setattr(gpu, "_has_other_ids_than_the_driver", lambda: False)
    use_gpus(monkeypatch, None, {1: GB, 2: GB, 3: None}, {9: GB})
    assert (Gpus().of([1, 2, 3]), Gpus().of([4])) == ((2 * GB, 16 * GB), (None, None))
    monkeypatch.setitem(sys.modules, "pynvml", None)
    assert Gpus().of([1]) == (None, None)


@pytest.mark.parametrize(
    ("holders", "uses_gpu", "used"),
    [
        ({9000: GB}, True, GB),
        ({9000: None}, True, 5 * GB),  # WSL gives no size for a process.
        ({9000: GB, 9001: GB}, True, None),
        ({7: GB}, False, None),  # A stranger on the host has the same id.
    ],
)
def test_gpu_memory_where_the_driver_gives_the_hosts_ids(monkeypatch, holders, uses_gpu, used):
    monkeypatch.setattr(gpu, "_has_other_ids_than_the_driver", lambda: True)
    monkeypatch.setattr(gpu, "_has_opened_a_gpu", lambda pid: uses_gpu)
    use_gpus(monkeypatch, holders)
    assert Gpus().of([7])[0] == used


@pytest.mark.parametrize(("given_back", "named"), [(0, True), (400, False)])
def test_an_earlier_cell_is_named_only_while_its_memory_is_held(given_back, named):
    cells = (CellMemory(1, None, 0, 1, 400 * MB), CellMemory(2, None, 1, 2, -given_back * MB))
    evidence = Evidence(memory=Memory(peak=GB, cells=cells))
    diagnosis = Diagnosis("out-of-memory", "oom-kill", "likely", "", "")
    assert ("In [1] added" in with_memory_details(diagnosis, evidence).explanation) == named
