"""The U-Net, users' own picture networks, and what comes out of a flow of pictures."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import reflowbench as rb
from reflowbench.core.precision import allow_bfloat16, full_precision
from reflowbench.core.randomness import random_rotation, seeded, stream
from reflowbench.core.terms import SAMPLING
from reflowbench.errors import InputError
from reflowbench.networks._leading_fit import LeadingFit
from reflowbench.networks.unet import Unet
from reflowbench.plugins.network import Examples
from reflowbench.training.compute.meter import Meter
from reflowbench.training.flow import NetworkModel
from reflowbench.training.muon import orthogonalised
from tests.conftest import TINY


def stirred(inputs):
    """A U-Net with no weight at zero."""
    with seeded(stream("stirred")):
        module = Unet(width=8).build(inputs)
        for weight in module.parameters():
            weight.data += 0.05 * torch.randn_like(weight)
    return NetworkModel(module, inputs, takes_images=True)


@pytest.mark.parametrize("shape", [(3, 2), (9, 9), (28, 28), (17, 50, 3), (4, 30, 30), (64, 64, 3)])
def test_the_unet_takes_any_size_and_treats_pictures_apart(shape):
    dim = int(np.prod(shape))
    model = stirred(rb.Inputs(dim, conditions=3, step=True, image_shape=shape))
    x, classes = torch.randn(3, dim, generator=stream(0)), torch.arange(3)
    velocity = model(x, 0.3, 0.5, classes)
    torch.testing.assert_close(model(x[:1], 0.3, 0.5, classes[:1]), velocity[:1], atol=1e-4, rtol=0)
    for other in (model(x, 0.3, 0.0, classes), model(x, 0.3, 0.5, classes.roll(1))):
        assert (other - velocity).abs().max() > 1e-3
    assert max(x.numel() for x in model.state_dict().values()) <= max(64 * dim, 4096)


def test_the_unets_blocks_do_not_compound_a_far_point():
    """Only the last gain multiplies the point, so the velocity grows as its square at most."""
    model = stirred(rb.Inputs(784, image_shape=(28, 28)))
    x = torch.randn(4, 784, generator=stream(0))
    near, far = (model(distance * x, 0.0).abs().max() for distance in (100, 1000))
    assert far < 150 * near


def test_the_leading_fit_has_the_closed_form_field():
    sds = torch.tensor([5.0, 3.0, *[0.5] * 10])
    root = random_rotation(12, stream("axes")).float() * sds

    def source(n, rng):
        return torch.randn(n, 12, generator=rng)

    def target(n, rng):
        return source(n, rng) @ root.T + 1

    fit, rng, t = LeadingFit(12, 4), stream("fit"), 0.6
    fit.fit(Examples(source, target, source(2048, rng), target(2048, rng), 0.0, rng))
    x = source(500, rng).lerp(target(500, rng), t)
    cov, eye = root @ root.T, torch.eye(12)
    exact = 1 + (x - t) @ torch.linalg.solve(
        (1 - t) ** 2 * eye + t**2 * cov, t * cov - (1 - t) * eye
    )
    error = fit(x, torch.full((500, 1), t), None).velocity - exact
    assert error.norm() < 0.05 * exact.norm()


def test_bfloat16_reaches_no_metric_no_target_and_no_price():
    model = stirred(rb.Inputs(256, image_shape=(16, 16)))
    x = torch.randn(4, 256, generator=stream(0))
    exact, price = model(x, 0.5), Meter.of(lambda: model(x, 0.5)).counted
    with allow_bfloat16(True):
        assert (model(x, 0.5) - exact).norm() < 0.02 * exact.norm()
        assert Meter.of(lambda: model(x, 0.5)).counted == price
        with torch.no_grad():
            assert torch.equal(model(x, 0.5), exact)
        with full_precision():
            assert torch.equal(model(x, 0.5), exact)


@pytest.mark.parametrize("shape", [(2, 16, 64), (2, 64, 16)])
def test_muons_step_is_near_the_polar_factor(shape):
    matrices = 1e-6 * torch.randn(shape, generator=stream(0))
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalised(matrices) - left @ right, 2).max() < 0.35


def test_a_clipped_step_is_no_longer_than_its_limit(stage, trained):
    plain = {"network": "plain", "optimiser": "sgd", "schedule": "constant", "average": 0.0}
    one = replace(stage(steps=1, learning_rate=1.0, clip=0.01, **plain), refit_steps=1)
    before, after = one.model().module.state_dict(), trained(one).weights
    moved = torch.cat([(after[name] - before[name]).flatten() for name in before])
    assert float(moved.norm()) == pytest.approx(0.01, rel=1e-3)


class Shaped(rb.Network):
    takes_images = True

    def build(self, inputs):
        return Convolution(inputs.image.channels)


class Convolution(nn.Conv2d):
    def __init__(self, channels):
        super().__init__(channels, channels, 3, padding=1)

    def forward(self, x, t):
        assert x.shape[1:] == (3, 16, 16)
        return super().forward(x)


def test_a_users_network_gets_pictures_in_their_shape(colour_patches, run_here):
    datasets = [rb.data(colour_patches[0][::40]), "moons"]
    results = run_here(datasets=datasets, training={"network": Shaped, "batch": 8})
    assert results.metrics["dim"].unique().tolist() == [768]
    assert "shaped takes pictures" in results.manifest["skipped"][0]["reason"]
    assert rb.sample(results.out, 3, plugins=[Shaped]).shape == (3, 16, 16, 3)


def test_pictures_get_their_defaults_and_come_back_as_they_came(colour_patches, run_here, tmp_path):
    pixels, labels = colour_patches[0][::30].transpose(0, 3, 1, 2), colour_patches[1][::30]
    methods = ["exact_ot(batch=32, cost=patch_features)", "distil(nfe=2)", "mean_flow"]
    results = run_here(
        datasets=[rb.data(pixels, condition=labels)],
        methods=methods,
        steps=6,
        training={"width": 8},
        evaluation=TINY | {"probes": 4},
    )
    (protocol,) = results.manifest["datasets"][0]["protocol"].values()
    expected = {"network": "unet", "features": "patch_features", "batch": 32, "optimiser": "muon"}
    assert expected.items() <= protocol.items()
    assert results.metrics["method"].nunique() == 3
    assert "solver_error" not in set(results.metrics["metric"])

    training = pixels.transpose(0, 2, 3, 1).astype(float)
    training = (training - training.min()) / np.ptp(training)
    for arrays in results.pictures.values():
        assert arrays["images"].shape == (len(SAMPLING), 12, 16, 16, 3)
        assert max(abs(training - x).max((1, 2, 3)).min() for x in arrays["nearest"]) < 0.02

    def sample(out):
        return rb.sample(results.out, 5, method=methods[0], nfe=2, out=tmp_path / out)

    array = sample("new.npy")
    assert (array.shape, array.dtype) == ((5, 3, 16, 16), np.uint8)
    sample("folder"), sample("sheet.png")
    files = [np.asarray(Image.open(path)) for path in sorted((tmp_path / "folder").glob("*.png"))]
    assert np.array_equal(files, array.transpose(0, 2, 3, 1))
    assert np.array_equal(
        np.asarray(Image.open(tmp_path / "sheet.png"))[2:66:4, 68:132:4], files[1]
    )
    with pytest.raises(InputError, match="exists already"):
        sample("folder")


def test_samples_that_are_no_pictures_are_not_written_as_png(run_here, tmp_path):
    with pytest.raises(InputError, match="no grey or colour pictures"):
        rb.sample(run_here().out, out=tmp_path / "sheet.png")
    assert not (tmp_path / "sheet.png").exists()


def test_a_flow_between_folders_moves_new_pictures_of_any_size(run_here, tmp_path):
    rng = np.random.default_rng(0)
    for name, count, side in (("dark", 60, 24), ("light", 60, 30), ("new", 3, 40)):
        (tmp_path / name).mkdir()
        for i in range(count):
            pixels = rng.integers(0, 60, (side, side), np.uint8) + 180 * (name == "light")
            Image.fromarray(pixels).save(tmp_path / name / f"{i}.png")
    data = rb.data(tmp_path / "light", tmp_path / "dark", size=12)
    results = run_here(datasets=[data], steps=5, training={"width": 8})
    moved = rb.sample(results.out, source=tmp_path / "new")
    assert moved.shape == (3, 12, 12)
    assert moved.mean() == pytest.approx(209.5, abs=3)


def test_measure_sees_noise_on_pictures(colour_patches):
    target = torch.from_numpy(colour_patches[0][::6]) / 127.5 - 1
    source = target[torch.randperm(len(target), generator=stream(0))]
    noise = 0.1 * torch.randn(source.shape, generator=stream(1))

    def score(source):
        table = rb.measure(lambda x, t: 0 * x, source, target, nfe=1, points=256)
        return table.query("metric == 'score' and nfe == 1 and solver == 'euler'")["value"].item()

    assert abs(score(source)) < 0.1
    assert score(source + noise) > 0.5
