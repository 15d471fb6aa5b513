"""Opening a stored flow. An older one keeps the network, sampler and decoder that it had."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from reflowbench.errors import StoreError
from reflowbench.plugins.dataset import Dataset
from reflowbench.plugins.method import Method
from reflowbench.plugins.network import Inputs
from reflowbench.plugins.specs import Call, parse
from reflowbench.results.format import FORMAT
from reflowbench.results.migrations import format1_colors, format1_network, format2_samplers
from reflowbench.results.migrations.format1_units import format1_data
from reflowbench.results.migrations.format2_codec import stored_codec
from reflowbench.results.store import Store
from reflowbench.results.units import Units
from reflowbench.training.cell import Cell
from reflowbench.training.flow import NetworkModel

Entry = dict[str, Any]


def state(manifest: Entry, stored: bytes) -> Cell:
    """An older flow has its weights alone, and so no chosen sampler."""
    if manifest["format"] == FORMAT:
        return Cell.from_bytes(stored)
    tensors = safetensors.torch.load(stored)
    return Cell(weights=_group(tensors, "weights"), state=_group(tensors, "frame"))


def model(
    manifest: Entry, flow: Entry, state: Cell, build: Callable[[], NetworkModel]
) -> NetworkModel:
    """`build` makes the network that the flow names, as it is defined today.

    A built-in network that has changed since is put back as it was. The fixtures would show a miss.
    """
    version, inputs = manifest["format"], Inputs(**flow["inputs"])
    name = flow["network"].partition("(")[0]
    if version == 1 and name in ("preconditioned", "plain"):
        return NetworkModel(format1_network.BuiltIn(state.weights, state.state), inputs)
    built = build()
    if name == "unet" and "bound.weight" not in state.weights:
        # Until 0.3.3, its steering had no norm.
        built.module.bound = torch.nn.Identity()
    if version == 1:
        # It stored every buffer, and a tied weight under one of its names.
        for name, tensor in (*built.module.named_parameters(), *built.module.named_buffers()):
            tensor.detach().copy_(state.weights[name])
    else:
        built.module.load_state_dict(state.weights)
    return built


def method(manifest: Entry, flow: Entry, resolve: Callable[[], Method]) -> Method:
    """Of a flow with its own sampler. `resolve` gives the method as it is defined today."""
    frozen = format2_samplers.SAMPLERS if manifest["format"] == 2 else {}
    return frozen.get(parse(flow["spec"]).name) or resolve()


def units(
    manifest: Entry,
    data: Entry,
    store: Store,
    given: Dataset | None,
    dataset: Callable[[], Dataset],
) -> Units:
    """`given` is the data set as the caller passed it, and `dataset` makes it in any case."""
    version, key = manifest["format"], data["fingerprint"]
    if version == 1 and (spec := parse(data["spec"])).name == "file":
        return _format1_units(spec, data, given)
    if version == 1 and spec.name == "colors":
        return replace(Units.of(dataset()), sources=format1_colors.sources())
    if version == 2 and (metadata := store.metadata("data", key)):
        facts = json.loads(metadata["facts"]) | safetensors.torch.load(store.read("data", key))
        return Units(**facts | {"codec": facts["codec"] and stored_codec(facts["codec"])})
    if version == 2 and parse(data["spec"]).name == "file":
        raise StoreError(f"{store.folder} has lost the units of its data. Run the study again.")
    return Units.read(store, key) or Units.of(dataset())


def _format1_units(spec: Call, data: Entry, given: Dataset | None) -> Units:
    options = {
        name: value.name if isinstance(value, Call) else value
        for name, (value,) in spec.fields.items()
    }
    if given:
        options |= {side: given.values().get(side) for side in ("target", "source")}
    codec, rows = format1_data(options, data["dim"], data["data"])
    sources = None if rows is None else torch.from_numpy(rows)
    reading = {name: options[name] for name in ("by", "source_value")}
    return Units(codec, sources is None, sources, reading=reading)


def _group(tensors: dict[str, Tensor], group: str) -> dict[str, Tensor]:
    return {
        path.partition("/")[2]: x for path, x in tensors.items() if path.startswith(f"{group}/")
    }
