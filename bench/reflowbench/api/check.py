"""`check`: a file's plugins against their contract."""

import ast
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from reflowbench.api.contract.checks import checks_of
from reflowbench.api.contract.uses import use
from reflowbench.errors import InputError, blamed_on
from reflowbench.plugins.base import Plugin
from reflowbench.plugins.network import Module
from reflowbench.plugins.registry import Registry, load_entry
from reflowbench.plugins.specs import build
from reflowbench.study.workers.hardware import Slot
from reflowbench.study.workers.local import LocalWorkers, Workers
from reflowbench.study.workers.packing import Packer
from reflowbench.study.workers.work import Failure


@dataclass(frozen=True)
class Outcome:
    check: str
    problem: str | None
    """What went wrong and how to mend it; None for a pass."""


def check_file(path: Path) -> Iterator[tuple[str, Outcome]]:
    """The name and outcomes of each plugin in the file."""
    plugins = plugins_in(path)
    with closing(LocalWorkers([Slot()])) as workers:
        for name, plugin in plugins.items():
            yield from ((name, outcome) for outcome in check_plugin(plugin, workers))


def plugins_in(path: Path) -> dict[str, Plugin]:
    """At their default fields."""
    registry, plugins = Registry([path]), {}
    if problem := registry.broken.get(path.resolve()):
        raise InputError(f"Cannot use {path}: {problem}.")
    for entry in (entry for entry in registry.entries if entry.path == path.resolve()):
        if issubclass(cls := load_entry(entry), Plugin):
            plugins[entry.name] = build(cls, {})
        elif entry.class_name not in _names_within_classes(path):
            plugins[entry.name] = build(Module, {"cls": cls})
    return plugins


def check_plugin(plugin: Plugin, workers: Workers) -> Iterator[Outcome]:
    try:
        with blamed_on("It"):
            use(plugin)
    except InputError as error:
        # Every other check would fail for the same reason.
        plain = " A plain nn.Module is built as cls(dim) and called as module(x, t)."
        yield Outcome("runs", f"{error}{plain * isinstance(plugin, Module)}")
        return
    for name, (check, remedy) in checks_of(plugin).items():
        yield _outcome(name, partial(check, plugin), remedy)
    yield _outcome(
        "a trip through a worker",
        partial(_survives_worker, plugin, workers),
        "Keep fields and cached values picklable, and rely on no state of this process.",
    )


def _outcome(name: str, check: Callable[[], bool], remedy: str) -> Outcome:
    try:
        return Outcome(name, None if check() else remedy)
    except Exception as error:
        return Outcome(name, f"{Failure.of(error).error}. {remedy}")


def _names_within_classes(path: Path) -> set[str]:
    """An nn.Module that another class builds is a part of a network, and not one itself."""
    classes = (n for n in ast.parse(path.read_bytes()).body if isinstance(n, ast.ClassDef))
    names = ((cls, node) for cls in classes for node in ast.walk(cls))
    return {node.id for cls, node in names if isinstance(node, ast.Name) and node.id != cls.name}


def _outputs(plugin: Plugin, device: torch.device, threads: int) -> list[Any]:
    return [x.detach().numpy() for x in use(plugin).outputs]


def _survives_worker(plugin: Plugin, workers: Workers) -> bool:
    workers.submit(None, Packer().pack(partial(_outputs, plugin)))
    while not (ended := workers.collect()):
        pass
    if isinstance(theirs := ended[0][1], Failure):
        raise RuntimeError(theirs.error)
    ours = _outputs(plugin, torch.device("cpu"), 1)
    return all(np.allclose(a, b, atol=1e-4) for a, b in zip(theirs, ours, strict=True))
