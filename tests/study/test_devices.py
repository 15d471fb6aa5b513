"""Which processors a run takes, on one machine and on a Dask cluster."""

import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
import torch

from reflowbench.errors import InputError, ReflowbenchError
from reflowbench.study.workers import hardware, remote
from reflowbench.study.workers.cluster import ClusterWorkers
from reflowbench.study.workers.hardware import Slot, choose_slots
from reflowbench.study.workers.local import LocalWorkers
from reflowbench.study.workers.packing import PackedJob, Packer
from reflowbench.study.workers.work import Failure

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture
def two_gpus(monkeypatch):
    """Those whose names are put in the dict fail their trial."""
    faults = {}
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(hardware.joblib, "cpu_count", lambda: 20)
    monkeypatch.setattr(hardware, "gpu_fault", faults.get)
    return faults


def test_by_default_every_gpu_and_core_is_used_once(two_gpus):
    assert choose_slots(None, None) == [Slot("3", 8), Slot("5", 8)] + [Slot()] * 4
    assert choose_slots(18, [1]) == [Slot("5", 2)] + [Slot()] * 18
    assert choose_slots(None, []) == [Slot()] * 20


@pytest.mark.parametrize(
    ("cpus", "gpus", "message"),
    [(1, [2], "GPU 2 .* 0 to 1"), (0, [], "at least"), (1, [0], "GPU 0 .*old driver")],
)
def test_workers_that_are_not_there_are_refused(cpus, gpus, message, two_gpus):
    two_gpus["3"] = "old driver"
    with pytest.raises(InputError, match=message):
        choose_slots(cpus, gpus)


def test_a_gpu_that_fails_leaves_its_cores_to_cpu_workers(two_gpus, capsys):
    two_gpus["3"] = "old driver"
    assert choose_slots(None, None) == [Slot("5", 8)] + [Slot()] * 12
    assert "GPU 0 cannot run a kernel (old driver)" in capsys.readouterr().err


def test_a_gpu_that_is_counted_but_runs_no_kernel_is_not_used(monkeypatch, capsys):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "99")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert set(choose_slots(None, None)) == {Slot()}
    assert "Error: " in capsys.readouterr().err


@pytest.mark.parametrize(
    ("trial", "seconds", "fault"),
    [
        ("import os; assert os.environ['CUDA_VISIBLE_DEVICES'] == '7'", 60, None),
        ("import os; os._exit(3)", 60, "exit status 3"),
        ("import time; time.sleep(60)", 0.1, "no answer in 0.1 s"),
    ],
)
def test_a_trial_sees_one_gpu_and_may_crash_or_hang(trial, seconds, fault, monkeypatch):
    monkeypatch.setattr(hardware, "TRIAL", trial)
    monkeypatch.setattr(hardware, "TRIAL_SECONDS", seconds)
    assert hardware.gpu_fault("7") == fault


@pytest.mark.parametrize("system", ["darwin", "linux"])
def test_processors_without_a_model_name_are_told_apart(system, monkeypatch, tmp_path):
    def label(chip, cores):
        with monkeypatch.context() as patch:
            patch.setattr(hardware, "CPU_INFO", tmp_path / "absent")
            patch.setattr(hardware.platform, "processor", lambda: "arm")
            patch.setattr(hardware.psutil, "cpu_count", lambda: cores)
            patch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(stdout=chip + "\n"))
            patch.setattr(sys, "platform", system)
            return hardware.device_label.__wrapped__(torch.device("cpu"))

    names = ["Apple M1", "Apple M2"] if system == "darwin" else ["arm", "arm"]
    assert label("Apple M1", 8) == f"cpu:{names[0]}, 8 cores"
    assert label("Apple M2", 12) == f"cpu:{names[1]}, 12 cores"


def finish(workers, packed_jobs):
    """The outcomes in order, with the runner's loop."""
    waiting, outcomes, deadline = list(enumerate(packed_jobs)), {}, time.monotonic() + 120
    while len(outcomes) < len(packed_jobs):
        assert time.monotonic() < deadline
        while waiting and workers.free():
            workers.submit(*waiting.pop(0))
        outcomes.update(workers.collect())
    return [outcomes[ticket] for ticket in range(len(packed_jobs))]


def ready(workers, count):
    deadline = time.monotonic() + 60
    while len(workers.free()) < count:
        assert time.monotonic() < deadline
        workers.collect()
    return workers.free()


@pytest.fixture
def dask(monkeypatch):
    """A real scheduler and four workers in this process, which see two stand-in GPUs.

    A job's outcome is its worker and device, and one that is b"poison" breaks CUDA on its worker.
    """
    distributed = pytest.importorskip("distributed")
    state = SimpleNamespace(broken=set(), poisoned=set(), busy=Counter(), most=Counter())
    state.uuid, state.started = lambda worker, number: f"GPU-{number}", []

    def here():
        return distributed.get_worker().name

    def execute(packed, device, threads):
        state.started.append(here())
        state.busy[device] += 1
        state.most[device] = max(state.most[device], state.busy[device])
        time.sleep(1 if packed.work == b"slow" else 0.1)
        state.busy[device] -= 1
        if packed.work == b"poison":
            state.poisoned.add(here())
        return Failure("planted") if packed.work in (b"poison", b"fail") else (here(), device)

    def ones(size, device):
        if device in state.broken or here() in state.poisoned:
            raise RuntimeError("CUDA error: planted\nMore lines.")
        return torch.zeros(size)

    cuda = SimpleNamespace(
        device_count=lambda: 2,
        get_device_properties=lambda number: SimpleNamespace(uuid=state.uuid(here(), number)),
        set_device=lambda number: None,
    )
    flag = SimpleNamespace(set=lambda: flagged.add(here()), is_set=lambda: here() in flagged)
    flagged = set()
    monkeypatch.setattr(remote, "torch", SimpleNamespace(cuda=cuda, ones=ones))
    monkeypatch.setattr(remote, "execute", execute)
    # Each stands for a process, so they share neither of these.
    monkeypatch.setattr(remote, "_one_at_a_time", threading.Semaphore(4))
    monkeypatch.setattr(remote, "_poisoned", flag)
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "threads_per_worker": 1}
    with ExitStack() as stack:
        cluster = distributed.LocalCluster(n_workers=4, dashboard_address=None, **options)
        state.cluster, state.cuda = stack.enter_context(cluster), cuda
        state.connect = lambda gpus=None: stack.enter_context(
            closing(ClusterWorkers(cluster.scheduler_address, gpus))
        )
        yield state


def jobs(count, work=b"job"):
    return [PackedJob(work, None)] * count


def test_dask_gives_each_gpu_one_worker_and_one_job_at_a_time(dask):
    workers = dask.connect()
    assert ready(workers, 4) == ["cuda", "cuda", "cpu", "cpu"]
    places = set(finish(workers, jobs(12)))
    assert sorted(device for _, device in places) == ["cpu", "cpu", "cuda:0", "cuda:1"]
    assert (dask.most["cuda:0"], dask.most["cuda:1"]) == (1, 1)


def test_dask_tells_gpus_apart_that_have_the_same_number(dask):
    dask.uuid = lambda worker, number: f"GPU-{worker}-{number}"
    assert ready(dask.connect([0]), 4) == ["cuda"] * 4


@pytest.mark.parametrize(
    ("gpus", "used"), [([], {"cpu"}), ([1], {"cpu", "cuda:1"}), ([5], {"cpu"})]
)
def test_dask_uses_only_the_gpus_that_were_asked_for(gpus, used, dask, capsys):
    workers = dask.connect(gpus)
    ready(workers, 4)
    assert {device for _, device in finish(workers, jobs(4))} == used
    assert ("sees none of the GPUs" in capsys.readouterr().err) == (gpus == [5])


def test_dask_leaves_out_a_gpu_that_runs_no_kernel(dask, capsys):
    dask.broken.add("cuda:0")
    assert {device for _, device in finish(dask.connect(), jobs(8))} == {"cpu", "cuda:1"}
    assert "cannot run a kernel (RuntimeError: CUDA error: planted)" in capsys.readouterr().err


def test_dask_uses_the_cores_where_cuda_does_not_start(dask, capsys):
    def refuse(number):
        raise RuntimeError("The driver is too old")

    dask.cuda.get_device_properties = refuse
    assert ready(dask.connect(), 4) == ["cpu"] * 4
    assert "driver is too old" in capsys.readouterr().err


def test_a_dask_worker_with_a_sticky_error_gives_up_its_gpu_and_takes_no_more_jobs(dask):
    workers = dask.connect()
    ready(workers, 4)
    assert finish(workers, jobs(1, b"fail")) == [Failure("planted")]
    assert len(workers.free()) == 4
    assert finish(workers, jobs(1, b"poison")) == [Failure("planted")]
    for run in (workers, dask.connect()):
        assert ready(run, 3) == ["cuda", "cuda", "cpu"]
        assert dask.poisoned.isdisjoint(worker for worker, _ in finish(run, jobs(8)))
    for left in (3, 2, 1):
        ready(workers, left)
        finish(workers, jobs(1, b"poison"))
    with pytest.raises(ReflowbenchError, match=r"No Dask worker .* restart"):
        workers.collect()


def test_a_dask_worker_with_other_code_takes_no_job(dask, monkeypatch):
    def fingerprint():
        return str(threading.current_thread() is threading.main_thread())

    monkeypatch.setattr(remote, "code_fingerprint", fingerprint)
    with pytest.raises(ReflowbenchError, match="another version"):
        finish(dask.connect(), jobs(1))


@pytest.mark.parametrize("losses", [1, 3])
def test_a_lost_dask_workers_job_moves_on_but_not_for_ever(losses, dask):
    workers, ended = dask.connect(), []
    ready(workers, 4)
    workers.submit("ticket", *jobs(1, b"slow"))
    for loss in range(losses):
        while len(dask.started) <= loss:
            ended += workers.collect()
        dask.cluster.sync(dask.cluster.workers[dask.started[loss]].close, executor_wait=False)
    while not ended:
        ended += workers.collect()
    ((_, outcome),) = ended
    if losses == 1:
        assert outcome[0] == dask.started[1] != dask.started[0]
    else:
        assert "died 3 times" in outcome.error


@needs_gpu
def test_choosing_gpus_leaves_no_cuda_context_behind():
    script = """
import torch
from reflowbench.study.workers.hardware import choose_slots
assert choose_slots(None, None)[0].device == "cuda" and not torch.cuda.is_initialized()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def on_the_gpu(index):
    """A work that reads one of four numbers: a larger index is a sticky CUDA error."""

    def work(device, threads):
        import torch

        numbers = torch.arange(4, device=device)
        return device.type, numbers[torch.tensor([index], device=device)].item()

    return Packer().pack(work)


@needs_gpu
def test_a_local_gpu_worker_recovers_from_a_sticky_error():
    with closing(LocalWorkers(choose_slots(0, [0]))) as workers:
        failure, after = finish(workers, [on_the_gpu(99), on_the_gpu(2)])
    assert (type(failure), after) == (Failure, ("cuda", 2))


@needs_gpu
def test_a_real_gpu_passes_to_the_next_dask_worker_after_a_sticky_error():
    distributed = pytest.importorskip("distributed")
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        closing(ClusterWorkers(cluster.scheduler_address, [0])) as workers,
    ):
        assert ready(workers, 2) == ["cuda", "cpu"]
        assert isinstance(*finish(workers, [on_the_gpu(99)]), Failure)
        assert finish(workers, [on_the_gpu(2)] * 2) == [("cuda", 2)] * 2
