import os
import subprocess
import sys
import threading
import time
from contextlib import closing
from functools import partial

import numpy as np
import pandas as pd
import pytest

import reflowbench as rb
from reflowbench.results.store import Store
from reflowbench.study.plan import Plan
from reflowbench.study.queue import JobQueue
from reflowbench.study.study import read_study
from reflowbench.study.workers.hardware import Slot
from reflowbench.study.workers.local import LocalWorkers
from reflowbench.study.workers.packing import Packer


def test_each_worker_sees_its_own_device_and_one_thread(monkeypatch):
    def describe(device, threads):
        import os

        import threadpoolctl
        import torch

        threads = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
        return (
            device.type,
            os.environ["CUDA_VISIBLE_DEVICES"],
            {torch.get_num_threads(), *threads},
        )

    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    seen = {}
    with closing(LocalWorkers([Slot("5"), Slot()])) as workers:
        for ticket in range(2):
            workers.submit(ticket, Packer().pack(describe))
        assert workers.free() == []
        while len(seen) < 2:
            seen.update(workers.collect())
    assert seen == {0: ("cuda", "5", {1}), 1: ("cpu", "", {1})}


def outcome(workers, packed):
    workers.submit("ticket", packed)
    while not (ended := workers.collect()):
        pass
    return ended[0][1]


def test_a_data_set_is_sent_once_and_again_to_a_worker_that_loky_replaced():
    def work(dataset, grow, device, threads):
        import os
        import time

        dataset.append("used")
        if grow:
            # loky looks once a second whether its worker has grown by 300 MB.
            os.ballast = b"x" * 320_000_000
            time.sleep(1.1)
        return os.getpid(), len(dataset)

    packer, dataset = Packer(), []
    with closing(LocalWorkers([Slot()])) as workers:
        answers = [
            outcome(workers, packer.pack(partial(work, dataset, grow), dataset))
            for grow in (False, True, False, False)
        ]
    first, second = answers[0][0], answers[-1][0]
    assert first != second
    assert answers == [(first, 1), (first, 2), (second, 1), (second, 2)]


@pytest.mark.parametrize("reaped", [True, False])
def test_a_worker_ends_with_its_parent_even_where_getppid_never_changes(reaped):
    parent = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
    script = f"""
import os, time
os.getppid = lambda: {parent.pid}
from reflowbench.study.workers.orphan import follow
follow({parent.pid})
time.sleep(0.3)
print("alive", flush=True)
time.sleep(60)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as worker:
        try:
            assert worker.stdout.readline().strip() == b"alive"
            parent.kill()
            if reaped:
                parent.wait()
            assert worker.wait(timeout=10) == 1
        finally:
            worker.kill()
            parent.kill()
            parent.wait()


def test_the_longest_chain_starts_first_and_no_student_before_its_teacher(tmp_path):
    methods = ["exact_ot(batch=[4,4096])", "reflow(rounds=20)"]
    flags = {"datasets": "moons", "methods": methods, "seeds": 20, "evaluation": {"sweep_batch": 0}}
    flags["training"] = {"equal": "steps"}
    queue, order = JobQueue(Plan(*read_study(None, flags)), Store(tmp_path)), []
    while queue:
        job = queue.take("cuda", workers=1)
        order.append((job.run.labels["method"], len(job.seeds)))
    assert order == [("independent", 20), ("exact_ot(batch=4096)", 20), ("exact_ot(batch=4)", 20)]


SLOW = """
import time
class Slow(rb.Method):
    def pair(self, x0, x1, ctx):
        # On the cluster it waits, so that a worker is surely busy when it is killed.
        while not os.path.exists(os.environ.get("GATE", os.sep)):
            time.sleep(0.02)
        return x0, x1.flip(0)
"""


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_local_numbers(
    tiny_study, write, run_here, numbers, tmp_path
):
    distributed = pytest.importorskip("distributed")
    plugin, data = write("slow.py", SLOW), tmp_path / "points.npy"
    np.save(data, np.random.default_rng(0).normal(size=(200, 2)))
    grid = {"datasets": f'file(target="{data}")', "plugins": plugin}
    grid["methods"] = ["slow", "reflow(base=slow, pairs=256)", "exact_ot(batch=8)"]
    local = run_here(**grid).metrics

    options = {"n_workers": 0, "processes": False, "protocol": "tcp", "host": "127.0.0.1"}
    with distributed.LocalCluster(dashboard_address=None, **options) as cluster:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--no-nanny", "--no-dashboard", "--nthreads", "1", "--host", "127.0.0.1"]
        apart = {"cwd": os.sep, "env": os.environ | {"GATE": str(tmp_path / "gate")}}
        workers = [subprocess.Popen([*command, "--name", f"w{i}"], **apart) for i in range(2)]

        def busy_with():
            states = list(cluster.scheduler.workers.values())
            return [task.key for state in states for task in list(state.processing)]

        def sabotage():
            """Once both are busy, take the files away and kill one."""
            while sum("execute" in str(key) for key in busy_with()) < 2:
                time.sleep(0.02)
            plugin.unlink()
            data.unlink()
            workers[0].kill()
            (tmp_path / "gate").touch()

        try:
            with distributed.Client(cluster) as client:
                client.wait_for_workers(2, timeout=60)
            threading.Thread(target=sabotage, daemon=True).start()
            remote = rb.run(
                tiny_study, scheduler=cluster.scheduler_address, out=tmp_path / "r", **grid
            )
            assert workers[0].poll() == -9
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    pd.testing.assert_frame_equal(numbers(remote), numbers(local), rtol=1e-3, atol=1e-4)


def test_a_core_leaves_to_a_gpu_what_the_study_would_have_to_wait_for(tmp_path):
    def taken(width, gpus):
        flags = {"datasets": "moons", "methods": "independent", "evaluation": {"sweep_batch": 0}}
        plan = Plan(*read_study(None, flags | {"training": {"width": width}}))
        return bool(JobQueue(plan, Store(tmp_path)).take("cpu", workers=2, gpus=gpus))

    assert [taken(64, 1), taken(2048, 1), taken(2048, 0)] == [True, False, True]


def test_a_block_may_have_seeds_of_its_own(run_here, tiny_study):
    tiny_study.write_text(tiny_study.read_text() + '[[extra]]\nmethods = "sliced"\nseeds = 2\n')
    expected = [("independent", 0), ("sliced", 0), ("sliced", 1)]
    results = run_here(study=tiny_study)
    assert [(method.partition("(")[0], seed) for method, seed in results.evaluated] == expected
    assert results.manifest["cells"] == 3
