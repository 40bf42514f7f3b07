"""The settings that put a brain between a world and an agent, and their plain-data form."""

import dataclasses
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import gymnasium
import numpy as np

from fly_gym.brains import MODELS, NeuronModel
from fly_gym.connectome import ConnectomeSource, Selector, load_connectome
from fly_gym.envs.world import World
from fly_gym.names import choose
from fly_gym.senses import Encoder, RandomFeatures, RandomProjection, Screen
from fly_gym.senses.screen import is_picture

DIRECT = "direct"
_ENCODERS = {"random": RandomProjection, "random_features": RandomFeatures, "screen": Screen}
_RETINOTOPIC = ("screen", "retinotopic", "retina")  # a default that needs visual cells to drive
_CUSTOM = "custom "


class Settings(TypedDict, total=False):
    """Keywords of `gymnasium.make`, `make_vec` and the wrappers. Any left out takes the world's default."""

    connectome: ConnectomeSource
    min_synapses: int
    """Edges with fewer synapses are dropped from the connectome."""
    brain: str | Mapping[str, Any] | NeuronModel | None
    """`"lif"`, `"rnn"`, `"mushroom_body"` or a model. `"direct"` shows the encoder's features, `None` the senses."""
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
    lesion: str | Sequence[str]
    """Such as `"silence:Kenyon_Cell"`. See `fly_gym.lesions`."""


def split_settings(keywords: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The `Settings` among some keywords, and the rest, which belong to the world."""
    ours = {name: value for name, value in keywords.items() if name in Settings.__annotations__}
    return ours, {name: value for name, value in keywords.items() if name not in ours}


def with_defaults(world: gymnasium.Env, settings: Settings) -> dict[str, Any]:
    """`settings`, completed, with the connectome loaded and the model built. `None` means the default, but for `brain`.

    From weakest to strongest: ours, what the model `suggests`, the world's, what the model `needs`, and the user's.
    """
    for name in settings:
        choose("setting", name, Settings.__annotations__)
    given = {name: value for name, value in settings.items() if value is not None or name == "brain"}
    inner = world.unwrapped
    ours = isinstance(inner, World) and inner.observation_space == world.observation_space
    worlds: Mapping[str, Any] = getattr(inner, "brain_defaults", {}) if ours else {}
    brain = given.get("brain", worlds.get("brain", "rnn"))
    if brain is not None and not (isinstance(brain, str) and brain == DIRECT):
        brain = build_model(brain)
    for name, changes in getattr(inner, "model_defaults", {}).items() if ours else ():
        worlds = {**worlds, **changes} if isinstance(brain, MODELS[name]) else worlds
    suggested, needed = getattr(brain, "suggests", {}), getattr(brain, "needs", {})
    complete: dict[str, Any] = {
        "connectome": "synthetic",
        "wiring": "real",
        "wiring_seed": 0,
        "circuit": "*",
        "encoder": "screen" if is_picture(world.observation_space) else "random",
        "updates": 4,
        "settle": 0,
        "lesion": (),
        **suggested,
        **worlds,
        **needed,
        **given,
        "brain": brain,
    }
    if brain is not None:
        graph = complete["connectome"] = load_connectome(complete["connectome"], complete.get("min_synapses"))
        superclass = graph.labels["superclass"]
        if graph.inputs:
            complete.setdefault("inputs", graph.inputs)
        motor = "|vnc_motor" * ("vnc_motor" in superclass.names)
        complete.setdefault("readout", graph.readout or f"superclass=descending{motor}")
        if "descending" not in superclass.names and not (graph.readout or "readout" in given or needed):
            raise ValueError(
                f"{graph.name} has no descending neurons, so name its cells with inputs= and readout=. "
                "A folder's connectome.json can hold both."
            )
        encoder = complete["encoder"]
        sighted = "visual_projection" in superclass.names and "inputs" not in needed
        if "encoder" not in given and encoder in _RETINOTOPIC and not sighted:
            encoder = "random_features"
        if isinstance(encoder, str | Mapping):
            named = {"name": encoder} if isinstance(encoder, str) else dict(encoder)
            encoder = suggested.get(named.get("name"), {}) | named if named.get("name") in _ENCODERS else named
        complete["encoder"] = build_encoder(encoder, world)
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
    # A seed of None is left out, since checkpoints hash this and some hold encoders from before they had seeds.
    fields = {name: value for name, value in vars(configured).items() if name != "seed" or value is not None}
    return {"name": names[type(configured)]} | plain(fields)


def plain(value: Any) -> Any:
    """What `value` would be after a trip through a JSON file."""

    def simpler(item: Any) -> Any:
        if isinstance(item, os.PathLike):
            return os.fspath(item)
        if not hasattr(item, "tolist"):
            raise ValueError(f"The setting {item!r} cannot be saved. Use numbers, text, lists and dictionaries.")
        return item.tolist()

    return json.loads(json.dumps(value, default=simpler))
