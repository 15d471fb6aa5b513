"""Working files for `reflowbench new`."""

import keyword
import re
from pathlib import Path

from reflowbench.errors import InputError, unknown
from reflowbench.plugins.catalogue import KINDS, read_catalogue, snake_case

FOLDERS = {kind: f"{kind}s" for kind in ("method", "sampler", "dataset", "network")}
FOLDERS["objective"] = "methods"
TEMPLATES = {
    "method": '''\
from torch import Tensor

from reflowbench import Context, Method


class {name}(Method):
    """Pair by rank along the first coordinate."""

    batch: int = 256  # points coupled together; every field can be a grid axis

    def pair(self, x0: Tensor, x1: Tensor, ctx: Context) -> tuple[Tensor, Tensor]:
        # Two (batch, d) tensors in, two out; row i is paired with row i.
        # Draw randomness from ctx.rng, and keep diagnostics with ctx.record(name, value).
        return x0[x0[:, 0].argsort()], x1[x1[:, 0].argsort()]

    # A method may also define what is minimised, and how it is sampled:
    #     def loss(self, model, pairs, ctx): ...
    #     def generate(self, model, x0, nfe): ...
    # `reflowbench new objective NAME` writes both.
''',
    "objective": '''\
from typing import ClassVar

from torch import Tensor

from reflowbench import Context, Method, Model, Pairs
from reflowbench.methods.exact_ot import ExactOT


class {name}(Method):
    """Regress the whole step from each source point to its partner."""

    base: Method = ExactOT()  # with no `pair` of its own, it trains on this method's pairs

    takes_step: ClassVar[bool] = True  # the model is told the length of its step

    def loss(self, model: Model, pairs: Pairs, ctx: Context) -> Tensor:
        # pairs has x0, x1, t and xt. Draw randomness from ctx.rng.
        return (pairs.x0 + model(pairs.x0, 0.0, step=1.0) - pairs.x1).square().mean()

    def generate(self, model: Model, x0: Tensor, nfe: int) -> Tensor:
        # Call the model at most nfe times; the calls are counted.
        return x0 + model(x0, 0.0, step=1.0)
''',
    "dataset": '''\
import torch
from torch import Tensor

from reflowbench import Dataset


class {name}(Dataset):
    """Points near a sphere of radius 3."""

    dim: int = 2  # every field can be a grid axis

    def target(self, n: int, rng: torch.Generator) -> Tensor:
        # The source is N(0, I) unless you also define source(self, n, rng).
        x, noise = torch.randn(2, n, self.dim, generator=rng)
        return 3 * x / x.norm(dim=1, keepdim=True) + 0.1 * noise
''',
    "sampler": '''\
from collections.abc import Callable

from torch import Tensor

from reflowbench import Sampler


class {name}(Sampler):
    """Euler's rule, on times that are a power of even ones."""

    power: float = 2.0

    def sample(
        self, velocity: Callable[[Tensor, float], Tensor], x0: Tensor, nfe: int, fitted: object
    ) -> Tensor:
        # Call velocity(x, t) at most nfe times, each time on all of the points.
        x = x0
        for i in range(nfe):
            start, end = (i / nfe) ** self.power, ((i + 1) / nfe) ** self.power
            x = x + (end - start) * velocity(x, start)
        return x

    def variants(self, nfe: int) -> list[Sampler]:
        # Each of these is tried on validation rows, beside the other samplers.
        return [{name}(power=power) for power in (0.5, 2.0)]
''',
    "cost": '''\
from torch import Tensor

from reflowbench import Cost


class {name}(Cost):
    """Squared distance in units of each coordinate's sd. Give it to exact_ot as its cost."""

    def fit(self, x1: Tensor) -> dict[str, Tensor]:
        # x1 holds training targets.
        return {{"sd": x1.std(0).clamp_min(1e-6)}}

    def features(self, x: Tensor, fitted: dict[str, Tensor]) -> Tensor:
        # (n, d) in, (n, any) out; the cost is the squared distance between features.
        return x / fitted["sd"]
''',
    "network": '''\
import torch
from torch import Tensor, nn

from reflowbench import Inputs, Network


class {name}(Network):
    """Two hidden layers."""

    width: int = 128  # every field can be a grid axis

    def build(self, inputs: Inputs) -> nn.Module:
        return _Layers(
            nn.Linear(inputs.dim + 1 + inputs.step + inputs.conditions, self.width),
            nn.SiLU(),
            nn.Linear(self.width, self.width),
            nn.SiLU(),
            nn.Linear(self.width, inputs.dim),
        )

    def learning_rate(self, inputs: Inputs) -> float:
        return 0.005


class _Layers(nn.Sequential):
    def forward(self, x: Tensor, t: Tensor, **extras: Tensor) -> Tensor:
        # x is (n, d) and t is (n, 1). The extras are step and condition, where they are used.
        return super().forward(torch.cat([x, t, *extras.values()], 1))
''',
    "metric": '''\
from collections.abc import Iterator

from reflowbench import Measurement, Metric
from reflowbench.evaluation.trial import Trial


class {name}(Metric):
    """How far the mean of the samples lies from that of held-out points."""

    def measure(self, trial: Trial) -> Iterator[Measurement]:
        # A trial also has samples(nfe) and, if `needs` names them, trajectories and pairs.
        gap = trial.converged.points.mean(0) - trial.real.mean(0)
        yield Measurement(self.name, float(gap.norm()))
''',
}


def write_plugin(kind: str, name: str) -> Path:
    """Write NAME.py: into its kind's folder at the root of a checkout, otherwise here."""
    if kind not in TEMPLATES:
        raise unknown("kind of plugin", kind, TEMPLATES)
    class_name = "".join(word.capitalize() for word in re.split(r"[-_]", snake_case(name)))
    # The class must not hide a name that its file imports.
    imported = re.findall(r"\w+", TEMPLATES[kind].partition("\nclass ")[0])
    reserved = (*KINDS, *imported, *keyword.kwlist)
    if not re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII) or class_name in reserved:
        raise InputError(
            f"{name!r} cannot name a plugin. Use letters, digits and _, as in my_{kind}."
        )
    name = snake_case(class_name)
    if keyword.iskeyword(name) or any(entry.name == name for entry in read_catalogue().entries):
        raise InputError(f"The name {name} is taken. Choose another.")
    path = Path(FOLDERS.get(kind, "") if Path("bench/reflowbench").is_dir() else "", f"{name}.py")
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(TEMPLATES[kind].format(name=class_name))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    return path
