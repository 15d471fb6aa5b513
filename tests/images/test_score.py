"""The default score of pictures must agree with the eye, and with pretrained features."""

from itertools import pairwise

import pytest
import torch

import reflowbench as rb
from reflowbench.core.randomness import stream
from reflowbench.errors import InputError
from reflowbench.estimators.draw import Draw
from reflowbench.methods.independent import Independent
from reflowbench.networks.preconditioned import Preconditioned
from reflowbench.networks.unet import Unet
from reflowbench.plugins.features import PatchFeatures, Pretrained, default_features
from reflowbench.samplers.runge_kutta import Midpoint
from reflowbench.training.protocol import Training
from reflowbench.training.stage import Stage
from reflowbench.training.validation import make_scorer
from tests.images.judges import blurred, classifier, mmd, noisy, shuffled

CPU = torch.device("cpu")


def scorer_of(data):
    scorer = make_scorer(data, default_features(data), CPU)
    real = scorer.summarise(Draw(data.splits[1].heldout[:4096]))
    return scorer, lambda x: scorer.score(Draw(x), real)


def assert_spoiling_costs(score, real, without_classes):
    """`score` takes pictures (n, C, H, W) in [-1, 1]."""
    best = score(real)
    ladders = {
        "noise": [noisy(real, sd) for sd in (0.1, 0.2, 0.4, 0.8)],
        "blur": [blurred(real, sd) for sd in (1, 1.5, 2.5)],
        "blocks": [shuffled(real, swaps) for swaps in (3, 6, 24)],
        "classes": without_classes,
    }
    assert abs(best.value) < 4 * best.stderr
    for name, ladder in ladders.items():
        scores = [score(pictures) for pictures in ladder]
        assert scores[0].value > best.value + 3 * scores[0].stderr, name
        assert all(a.value < b.value for a, b in pairwise(scores)), name


def test_spoiled_clothes_score_steadily_worse(fashion):
    score, rows = scorer_of(fashion.data)[1], fashion.labelled[30000:34000]
    pictures = rows.points.view(-1, 1, 28, 28)
    lost = [pictures[rows.condition >= k][:2048] for k in (1, 3, 5)]
    assert_spoiling_costs(lambda x: score(x.flatten(1)), pictures[:1024], lost)


def test_spoiled_colour_patches_score_steadily_worse(colour_patches):
    pixels, photograph = colour_patches
    order = torch.randperm(len(pixels), generator=stream("order")).numpy()
    data, rest = rb.data(pixels[order[:4000]], heldout=0.4), order[4000:]
    score = scorer_of(data)[1]

    def as_the_user_has_them(x):
        raw = (127.5 * (x.movedim(1, 3) + 1)).numpy()
        return score(torch.from_numpy(data.codec().encode(raw)))

    pictures = torch.from_numpy(pixels[rest]).movedim(3, 1) / 127.5 - 1
    flower = torch.from_numpy(photograph[rest]) == 1
    lost = [pictures[~flower | (torch.arange(len(rest)) % 4 == 0)], pictures[~flower]]
    assert_spoiling_costs(as_the_user_has_them, pictures, lost)


def test_features_of_pictures_refuse_other_data(make):
    with pytest.raises(InputError, match="patch_features takes pictures"):
        make_scorer(make("moons"), PatchFeatures(), CPU)


@pytest.fixture(scope="module")
def samples(fashion, trained):
    """From best to worst by eye: real clothes, a U-Net's, an MLP's and a fitted Gaussian's."""
    data, found = fashion.data, {"real": fashion.labelled[30000:31024].points}
    for name, network, steps in (("unet", Unet(), 3000), ("mlp", Preconditioned(), 500)):
        training = Training().suited_to(network)
        stage = Stage(Independent(), data, network, training, steps, refit_steps=steps)
        with torch.no_grad():
            flow = stage.flow(torch.enable_grad()(trained)(stage), CPU)
            noise = data.source(1024, stream("noise"))
            found[name] = Midpoint(grid="clustered").sample(flow.field(None), noise, 32, {})
    found["gaussian"] = scorer_of(data)[0].gaussian(1024, stream("fit")).points
    return {name: data.snap(x) for name, x in found.items()}


@pytest.mark.slow
def test_the_unet_draws_clothes_and_the_score_ranks_as_other_judges_do(fashion, samples):
    data, rows = fashion.data, fashion.labelled[:20000]
    real, model = data.splits[1].heldout[:2048], classifier(rows.points, rows.condition)
    fresh = fashion.labelled[40000:42000]
    assert (model(fresh.points).argmax(1) == fresh.condition).float().mean() > 0.85
    gaps = {name: mmd(model[:-1](x), model[:-1](real)) for name, x in samples.items()}
    assert (gaps["gaussian"] - gaps["unet"]) / (gaps["gaussian"] - gaps["real"]) > 0.85

    score = scorer_of(data)[1]
    assert sorted(samples, key=lambda name: score(samples[name]).value) == list(samples)
    pytest.importorskip("transformers")
    try:
        fitted = Pretrained().fitted_to(real, data)
    except InputError as error:
        pytest.skip(str(error))
    theirs = Pretrained().features(real[:1024], fitted)
    ranks = {
        name: mmd(Pretrained().features(x[:512], fitted), theirs) for name, x in samples.items()
    }
    assert sorted(samples, key=ranks.get) == list(samples)


@pytest.mark.slow
def test_a_pretrained_model_runs_in_float32_and_needs_all_its_weights(tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "image_size": 16, "patch_size": 8}
    config = transformers.ViTConfig(num_hidden_layers=1, num_attention_heads=1, **sizes)
    transformers.ViTModel(config).half().save_pretrained(tmp_path / "half")
    transformers.ViTForImageClassification(config).save_pretrained(tmp_path / "classifier")
    images = torch.rand(2, 3, 16, 16)
    features = Pretrained(model=str(tmp_path / "half"), size=16).of_images(images, {})
    assert (features.shape, features.dtype) == ((2, 8), torch.float32)
    with pytest.raises(InputError, match="no weights for pooler"):
        Pretrained(model=str(tmp_path / "classifier"), size=16).fit_images(images)
