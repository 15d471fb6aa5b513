"""The GPU against the CPU. These tests start by themselves where there is one."""

import numpy as np
import pandas as pd
import pytest
import torch

import reflowbench as rb
from reflowbench.core.randomness import stream
from reflowbench.plugins.draws import TrainingView
from reflowbench.training.loop import train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")

EVALUATION = {"points": 256, "scored": 1024, "nfe": [1, 4], "sweep_batch": 0, "probes": 32}


def table():
    rng = np.random.default_rng(0)
    kind = rng.choice(list("abc"), 1500)
    size = rng.lognormal(kind == "a").round(2)
    return pd.DataFrame({"kind": kind, "size": size, "noise": rng.normal(size=1500) + np.log(size)})


def pictures():
    rng, axis = np.random.default_rng(0), np.linspace(-1, 1, 12)
    x, y = rng.uniform(-0.5, 0.5, (2, 600, 1, 1))
    return (255 * np.exp(-8 * ((axis - x) ** 2 + (axis[:, None] - y) ** 2))).astype(np.uint8)


DATA = {
    "table": lambda: rb.data(table()),
    "conditional table": lambda: rb.data(table(), condition="noise"),
    "pictures": lambda: rb.data(pictures()),
}
COUPLINGS = ["independent", "exact_ot", "sinkhorn", "sliced", "stable", "loom", "semidiscrete"]
OBJECTIVES = ["reflow", "distil", "mean_flow", "shortcut", "w_flow"]
OTHER_DATA = ["digits(labels=true)", "conditional_moons", "moons_to_gaussians", *DATA]


@pytest.mark.parametrize(
    ("data", "method"),
    [
        *(("eight_gaussians", method) for method in ("ideal", *COUPLINGS, *OBJECTIVES)),
        *((data, method) for data in OTHER_DATA for method in ("exact_ot", "distil")),
        ("table", "mean_flow"),
        ("pictures", "shortcut"),
    ],
)
def test_a_gpu_measures_and_charges_as_the_cpu_does(data, method, run_here, tmp_path):
    study = {"datasets": DATA[data]() if data in DATA else data, "methods": method, "seeds": 2}
    study |= {"steps": 60 if data == "pictures" else 400, "evaluation": EVALUATION}
    on_gpu, on_cpu = (run_here(tmp_path / d, device=d, **study) for d in ("cuda", "cpu"))
    failures = on_gpu.manifest["failures"] + on_cpu.manifest["failures"]
    assert not failures, failures[0]["traceback"]
    # A stack that failed would have been trained again, seed by seed.
    assert on_gpu.trained == on_cpu.trained

    def means(results):
        rows = results.metrics.query("solver == 'chosen' and metric == 'score' and nfe == 32")
        return rows["value"].mean(), rows["seconds"].mean()

    (score, seconds), (cpu_score, cpu_seconds) = means(on_gpu), means(on_cpu)
    assert score == pytest.approx(cpu_score, rel=0.3, abs=0.03)
    assert seconds == pytest.approx(cpu_seconds, rel=0.01)


@pytest.mark.parametrize("method", ["independent", "exact_ot"])
@pytest.mark.parametrize("settings", [{}, {"optimiser": "muon", "clip": 1.0}, {"optimiser": "sgd"}])
def test_a_replayed_stack_takes_each_seeds_own_steps(method, settings, stage):
    own = stage(method, precision="float32", learning_rate=0.002, **settings)
    (alone,) = train(own, [1], torch.device("cpu"))
    _, stacked, _ = train(own, [0, 1, 2], torch.device("cuda"), threads=2)
    torch.testing.assert_close(stacked.losses, alone.losses, rtol=0.02, atol=0.01)


def test_a_plugin_draws_from_its_data_set_on_the_gpu(make):
    assert TrainingView(make("digits")).source(5, stream(0, device="cuda")).is_cuda


def test_a_study_on_a_gpu_worker_agrees_with_cpu_workers_and_samples_anywhere(tmp_path):
    def costs(name, **workers):
        study = {"datasets": "eight_gaussians", "methods": ["exact_ot", "reflow"], "steps": 1000}
        table = rb.run(**study, evaluation=EVALUATION, out=tmp_path / name, **workers)
        assert table["device"].str.startswith(name).all()
        return table.query("metric == 'transport_cost'").groupby("method")["value"].mean().tolist()

    assert costs("cuda", cpus=0, gpus=[0]) == pytest.approx(costs("cpu", cpus=2, gpus=[]), rel=0.03)
    flow = rb.load(tmp_path / "cuda", "reflow")
    x0 = flow.source(256, seed=0)
    expected = flow.sample(x0, nfe=4)
    found = flow.cuda().sample(x0.cuda(), nfe=4)
    torch.testing.assert_close(found.cpu(), expected, atol=1e-3, rtol=1e-3)


def test_a_model_on_the_gpu_is_measured_and_fitted_there(make):
    data = make("gaussian(dim=4)")
    source, target = data.source(4096, stream(0)), data.target(4096, stream(1))
    field = data.ideal_field()

    def velocity(x, t):
        return field(x, float(t.flatten()[0]))

    def cost(device):
        found = rb.measure(velocity, source.to(device), target.to(device))
        return found.query("metric == 'transport_cost'")["value"].item()

    assert cost("cuda") == pytest.approx(cost("cpu"), rel=0.01)
    x1 = rb.fit_sampler(velocity, source.cuda(), target.cuda(), nfe=4)(source.cuda())
    torch.testing.assert_close(x1.std(0).cpu(), target.std(0), rtol=0.1, atol=0)
