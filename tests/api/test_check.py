import os
from contextlib import closing
from dataclasses import fields

import pytest

from reflowbench.api.check import check_plugin, plugins_in
from reflowbench.datasets._published import Published
from reflowbench.errors import InputError
from reflowbench.plugins.catalogue import read_catalogue
from reflowbench.plugins.features import Pretrained
from reflowbench.plugins.registry import Registry, load_entry
from reflowbench.plugins.scaffold import TEMPLATES, write_plugin
from reflowbench.plugins.specs import resolve
from reflowbench.study.workers.hardware import Slot
from reflowbench.study.workers.local import LocalWorkers
from tests.images.stand_ins import write_cifar, write_mnist

ENTRIES = read_catalogue().entries
VARIANTS = [
    "exact_ot(replacement=true)",
    "exact_ot(cost=cosine)",
    "exact_ot(cost=whitened, solver=scipy)",
    "sinkhorn(cost=pca(k=2))",
    "ideal(epsilon=0.5)",
]
# `file` has no default data, published data and pretrained features would be downloaded,
# `diffusers_unet` needs an extra, and the last two are slow at their defaults.
APART = ("file", "diffusers_unet", "semidiscrete", "unet")
KINDS = {entry.name: entry.kind for entry in ENTRIES}
LOCAL = [entry for entry in ENTRIES if not issubclass(load_entry(entry), Published | Pretrained)]
NAMES = [entry.name for entry in LOCAL if entry.name not in APART]
UNET = pytest.param("unet(width=8)", marks=pytest.mark.slow)
REGISTRY = Registry()


@pytest.fixture(scope="module")
def workers():
    with closing(LocalWorkers([Slot()])) as started:
        yield started


def problems(plugin, workers):
    return {one.check: one.problem for one in check_plugin(plugin, workers) if one.problem}


@pytest.mark.parametrize("spec", [*NAMES, *VARIANTS, "semidiscrete(iterations=150)", UNET])
def test_built_in_plugins_keep_the_contract(spec, workers):
    (plugin,) = resolve(spec, KINDS[spec.partition("(")[0]], REGISTRY)
    assert problems(plugin, workers) == {}


@pytest.mark.parametrize(("name", "write"), [("mnist", write_mnist), ("cifar10", write_cifar)])
def test_the_collections_keep_the_contract(name, write, make, workers, tmp_path):
    assert problems(make(f'{name}(folder="{write(tmp_path / name)}")'), workers) == {}


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.name)
def test_the_listing_shows_the_real_fields(entry):
    assert list(entry.defaults) == [field.name.rstrip("_") for field in fields(load_entry(entry))]


@pytest.mark.parametrize(
    ("body", "check"),
    [
        ("return x0[:-1], x1[:-1]", "shapes"),
        ("return x0.double(), x1.double()", "dtype"),
        ("return x0.to('meta'), x1.to('meta')", "device"),
        ("return x0 / 0, x1", "finite"),
        ("return x0, x1.copy_(x1.flip(0))", "inputs untouched"),
        ("return x0, x1[torch.randperm(len(x1))]", "same seed, same output"),
        ("torch.rand(1); return x0, x1", "global random state untouched"),
        ("return x0, x1[torch.cdist(x0, x1).argmin(1)]", "marginals kept"),
        ("return x0.squeeze(), x1.squeeze()", "batch of 1"),
        ("return x0, x1 + (os.getpid() != {pid}) * 1e-2", "a trip through a worker"),
    ],
)
def test_each_check_catches_its_fault(body, check, write, workers):
    source = f"class Bad(rb.Method):\n def pair(self, x0, x1, ctx): {body.format(pid=os.getpid())}"
    (plugin,) = resolve("bad", "method", Registry([write("bad.py", source)]))
    assert check in problems(plugin, workers)


@pytest.mark.parametrize(
    ("body", "check"),
    [
        ("loss(self, model, p, ctx): return 0 * model(p.xt, p.t).sum()", "loss has a gradient"),
        (
            "loss(self, model, p, ctx): return (model(p.xt, p.t) * torch.rand(1)).sum()",
            "same seed, same loss",
        ),
        (
            "loss(self, model, p, ctx): return model(p.x0.add_(1), p.t).sum()",
            "loss leaves its pairs",
        ),
        (
            "generate(self, model, x0, nfe): return model(model(x0, 0.0), 0.5)",
            "generate keeps to its NFE",
        ),
    ],
)
def test_each_check_of_an_objective_catches_its_fault(body, check, write, workers):
    (plugin,) = resolve(
        "bad", "method", Registry([write("bad.py", f"class Bad(rb.Method):\n def {body}")])
    )
    assert list(problems(plugin, workers)) == [check]


NETWORK = """
class Bad(rb.Network):
    stackable = {stackable}
    def build(self, inputs): return _Net(inputs.dim, inputs.dim)
    def fit(self, module, examples): {fit}
class _Net(torch.nn.Linear):
    scale = 1
    def forward(self, x, t{extras}): return self.scale * super().forward(x){end}
"""


def network(stackable=False, fit="pass", extras=", **extras", end=""):
    return NETWORK.format(**locals())


@pytest.mark.parametrize(
    ("source", "failed"),
    [
        ("class Fine(rb.Method):\n def schedule(self): return rb.Schedule(reuse=2)", []),
        ("class Bad(rb.Method):\n def schedule(self): return 2", ["schedule"]),
        ("class Bad(rb.Method): ...", ["runs"]),
        (network(extras=""), ["conditions and step lengths"]),
        (network(fit="module.scale = 2"), ["fit is stored"]),
        (network(stackable=True, end=" * float(t[0])"), ["stacks if it says so"]),
        (
            "class Layer(torch.nn.Module):\n def forward(self, x): return x.tanh()\n"
            "class Fine(torch.nn.Module):\n"
            " def __init__(self, d): super().__init__(); self.f = torch.nn.Linear(d, d)\n"
            " def forward(self, x, t): return Layer()(self.f(x)) * t",
            [],
        ),
        (
            "class Bad(rb.Sampler):\n def sample(self, v, x0, nfe, _): return v(v(x0, 0.0), 0.5)",
            ["keeps to its NFE"],
        ),
        (
            "class Bad(rb.Cost):\n def features(self, x, _): return x - x.mean(0)",
            ["each row alone"],
        ),
        (
            "class Bad(rb.Metric):\n"
            " def measure(self, trial): yield rb.Measurement('m', trial.real.zero_().sum())",
            ["inputs untouched"],
        ),
        ("class Bad(rb.Metric):\n def measure(self, trial): return []", ["measures something"]),
    ],
)
def test_each_kind_fails_just_the_check_that_it_should(source, failed, write, workers):
    (plugin,) = plugins_in(write("mine.py", source)).values()
    assert list(problems(plugin, workers)) == failed


@pytest.mark.parametrize("kind", TEMPLATES)
def test_a_new_plugin_works_as_written(kind, tmp_path, monkeypatch, workers):
    monkeypatch.chdir(tmp_path)
    path = write_plugin(kind, "my-idea")
    assert problems(plugins_in(path)["my_idea"], workers) == {}
    path.write_text("mine")
    with pytest.raises(InputError, match="exists"):
        write_plugin(kind, "my_idea")
    assert path.read_text() == "mine"


@pytest.mark.parametrize("name", ["../up", "2fast", "exact_ot", "class", "method", "a b"])
def test_a_name_that_cannot_work_is_refused(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError):
        write_plugin("method", name)
