"""Working files for `reflowbench new`."""

import keyword
import re
from pathlib import Path

from reflowbench.errors import InputError, unknown
from reflowbench.plugins.catalogue import KINDS, read_catalogue, snake_case

FOLDERS = {"method": "methods", "objective": "methods", "dataset": "datasets"}
RESERVED = ("Context", "Model", "Pairs", "Tensor", "True", "False", "None")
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
}


def write_plugin(kind: str, name: str) -> Path:
    """Write NAME.py: into methods/ or datasets/ at the root of a checkout, otherwise here."""
    if kind not in TEMPLATES:
        raise unknown("kind of plugin", kind, TEMPLATES)
    class_name = "".join(word.capitalize() for word in re.split(r"[-_]", snake_case(name)))
    if not re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII) or class_name in (*KINDS, *RESERVED):
        raise InputError(
            f"{name!r} cannot name a plugin. Use letters, digits and _, as in my_{kind}."
        )
    name = snake_case(class_name)
    if keyword.iskeyword(name) or any(entry.name == name for entry in read_catalogue().entries):
        raise InputError(f"The name {name} is taken. Choose another.")
    path = Path(FOLDERS[kind] if Path("bench/reflowbench").is_dir() else "", f"{name}.py")
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(TEMPLATES[kind].format(name=class_name))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    return path
