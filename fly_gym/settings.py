"""The settings that put a brain between a world and an agent, and their plain-data form."""

import dataclasses
import json
import os
from collections.abc import Mapping
from typing import Any, TypedDict

import gymnasium
import numpy as np

from fly_gym.brains import LIF, MODELS, NeuronModel
from fly_gym.connectome import ConnectomeSource, Selector
from fly_gym.envs.world import World
from fly_gym.names import choose
from fly_gym.senses import Encoder, RandomProjection, Screen
from fly_gym.senses.screen import is_picture

DIRECT = "direct"
_ENCODERS = {"random": RandomProjection, "screen": Screen}
_CUSTOM = "custom "


class Settings(TypedDict, total=False):
    """Keywords of `gymnasium.make`, `make_vec` and the wrappers. Any left out takes the world's default."""

    connectome: ConnectomeSource
    brain: str | Mapping[str, Any] | NeuronModel | None
    """`"lif"`, `"rnn"` or a configured model. `"direct"` shows the encoder's features, and `None` the senses."""
    wiring: str
    """`"real"`, or a null model such as `"shuffled"`."""
    wiring_seed: int
    inputs: Selector
    readout: Selector
    circuit: Selector
    """The cells to simulate; `"*"` is all of them. It is cut before any rewiring."""
    encoder: str | Mapping[str, Any] | Encoder
    updates: int
    """Brain updates (ticks, for the LIF) in each step of the world."""
    settle: int
    """Further updates on the first senses of an episode, before the agent sees anything."""


def split_settings(keywords: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The `Settings` among some keywords, and the rest, which belong to the world."""
    ours = {name: value for name, value in keywords.items() if name in Settings.__annotations__}
    return ours, {name: value for name, value in keywords.items() if name not in ours}


def with_defaults(world: gymnasium.Env, settings: Settings) -> dict[str, Any]:
    """`settings`, completed. `None` means the default, except for `brain`."""
    for name in settings:
        choose("setting", name, Settings.__annotations__)
    defaults: dict[str, Any] = {
        "connectome": "synthetic",
        "brain": "rnn",
        "wiring": "real",
        "wiring_seed": 0,
        "readout": "superclass=descending",
        "circuit": "*",
        "encoder": "screen" if is_picture(world.observation_space) else "random",
        "updates": 4,
        "settle": 0,
    }
    brain = settings.get("brain")
    if isinstance(brain, LIF) or (brain.get("name") if isinstance(brain, Mapping) else brain) == "lif":
        # Spikes need more current to start, and their traces more time to follow.
        defaults |= {"updates": 16} | ({"encoder": Screen(gain=24.0)} if defaults["encoder"] == "screen" else {})
    inner = world.unwrapped
    if isinstance(inner, World) and inner.observation_space == world.observation_space:
        defaults |= inner.brain_defaults
    complete: dict[str, Any] = defaults | {
        name: value for name, value in settings.items() if value is not None or name == "brain"
    }
    for name, least in (("updates", 1), ("settle", 0)):
        if not isinstance(complete[name], int | np.integer) or complete[name] < least:
            raise ValueError(f"{name} must be a whole number from {least}, not {complete[name]!r}.")
    return complete


def encoders_for(world: gymnasium.Env) -> dict[str, Any]:
    return _ENCODERS | dict(getattr(world.unwrapped, "encoders", {}))


def build_model(spec: Any) -> NeuronModel:
    return _build("brain", spec, {**MODELS, DIRECT: None}, "build")


def build_encoder(spec: Any, world: gymnasium.Env) -> Encoder:
    return _build("encoder", spec, encoders_for(world), "wire")


def _build(kind: str, spec: Any, classes: Mapping[str, Any], method: str) -> Any:
    """An object from its name, from `{"name": ..., **its settings}`, or itself."""
    if hasattr(spec, method) and not isinstance(spec, type):
        return spec
    fields = dict(spec) if isinstance(spec, Mapping) else {"name": spec}
    name = fields.pop("name", None)
    if str(name).startswith(_CUSTOM):
        raise ValueError(f"This run used a {name} as its {kind}, which only code can rebuild. Pass it as {kind}=...")
    cls = choose(kind, name, classes)
    for field in fields:
        choose(f"{name} setting", field, {known.name: None for known in dataclasses.fields(cls)})
    return cls(**fields)


def describe(configured: Any, classes: Mapping[str, Any]) -> dict[str, Any]:
    """A model or an encoder as the JSON that builds it again."""
    names = {cls: name for name, cls in classes.items()}
    if type(configured) not in names:
        return {"name": _CUSTOM + type(configured).__qualname__}
    return {"name": names[type(configured)]} | plain(vars(configured))


def plain(value: Any) -> Any:
    """What `value` would be after a trip through a JSON file."""

    def simpler(item: Any) -> Any:
        if isinstance(item, os.PathLike):
            return os.fspath(item)
        if not hasattr(item, "tolist"):
            raise ValueError(f"The setting {item!r} cannot be saved. Use numbers, text, lists and dictionaries.")
        return item.tolist()

    return json.loads(json.dumps(value, default=simpler))
