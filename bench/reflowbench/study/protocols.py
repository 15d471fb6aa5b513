"""A study's [training] table, expanded along its lists and resolved to networks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from reflowbench.errors import InputError
from reflowbench.plugins.catalogue import snake_case
from reflowbench.plugins.network import Module, Network
from reflowbench.plugins.registry import Registry
from reflowbench.plugins.specs import build, parse, resolve, spec_of
from reflowbench.study.study import trainings
from reflowbench.training.protocol import Training

SHORTHAND = ("width", "depth")


@dataclass(frozen=True)
class Protocol:
    training: Training
    network: Network
    label: str
    """The settings that are swept, or that an extra block changes."""


def protocols(
    shared: Mapping[str, Any], own: Mapping[str, Any], registry: Registry, default: str
) -> list[Protocol]:
    settings, found = {**shared, **own}, []
    swept = [
        key for key, value in settings.items() if isinstance(value, list | tuple) or key in own
    ]
    for training in trainings(settings):
        networks = resolve_networks(training.network or default, registry)
        for network in networks:
            values = dict(training) | {"network": network_spec(network)}
            shown = dict.fromkeys([*swept, *["network"] * (len(networks) > 1)])
            label = ", ".join(f"{key}={values[key]}" for key in shown)
            found.append(
                Protocol(training.suited_to(network), _with_shorthand(network, training), label)
            )
    return found


def resolve_networks(spec: Any, registry: Registry) -> list[Network]:
    cls: Any = registry.find("network", parse(spec).name) if isinstance(spec, str) else spec
    if isinstance(cls, type) and not issubclass(cls, Network):
        return [Module(cls=cast(Any, cls))]
    return resolve(spec, "network", registry)


def network_spec(network: Any, complete: bool = False) -> str:
    """The text for a network in any of the forms that a study may give it."""
    network = network.cls if isinstance(network, Module) else network
    if isinstance(network, type):
        return snake_case(network.__name__)
    return network if isinstance(network, str) else spec_of(network, complete=complete)


def _with_shorthand(network: Network, training: Training) -> Network:
    given = {key: value for key in SHORTHAND if (value := getattr(training, key))}
    if not given or isinstance(network, Module):
        return network
    if missing := given.keys() - network.values().keys():
        raise InputError(f"training.{min(missing)} is set, but {network.name} has no such field.")
    return build(type(network), network.values() | given)
