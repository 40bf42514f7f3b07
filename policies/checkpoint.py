"""Saving and loading agents: one safetensors file with a JSON header. Loading never runs code from it."""

import dataclasses
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
import torch

import fly_gym
from fly_gym.digest import digest
from fly_gym.settings import plain, split_settings
from policies.agent import Agent, ConstantAgent, DecoderAgent, Environment, RandomAgent, TeacherAgent
from policies.decoder import Architecture, Decoder
from policies.scaling import Scaling

FORMAT_VERSION = 1
FILE_NAME = "agent.safetensors"


def save(agent: Agent, folder: str | os.PathLike[str]) -> Path:
    """Write `folder/agent.safetensors`, whole or not at all."""
    environment = agent.environment
    header: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "written_by": fly_gym.__version__,
        "environment": {name: getattr(environment, name) for name in ("env_id", "world", "settings", "fingerprint")},
    }
    arrays: dict[str, np.ndarray] = {}
    match agent:
        case DecoderAgent(decoder=decoder):
            header |= {"kind": "decoder", "algorithm": decoder.algorithm, "architecture": vars(decoder.architecture)}
            arrays = {f"scaling.{name}": array for name, array in vars(decoder.scaling).items() if array is not None}
            arrays |= {f"policy.{name}": tensor.numpy() for name, tensor in decoder.policy.state_dict().items()}
        case ConstantAgent(action=action):
            header |= {"kind": "constant", "action": action}
        case RandomAgent(seed=seed):
            header |= {"kind": "random", "seed": seed}
        case TeacherAgent():
            header |= {"kind": "teacher"}
        case _:
            raise TypeError(f"There is no checkpoint format for a {type(agent).__name__}.")
    arrays = {name: np.array(array, order="C") for name, array in arrays.items()}
    text = json.dumps(plain(header))
    path = Path(folder) / FILE_NAME
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_bytes(safetensors.numpy.save(arrays, {"header": text, "checksum": _checksum(text, arrays)}))
    return partial.replace(path)


def load(folder: str | os.PathLike[str], **settings: Any) -> Agent:
    """Open a run's folder, or its checkpoint file.

    Pass `connectome=` if the data has moved, and `encoder=` or `brain=` if it was your own class. Whatever they are,
    the graph and the encoder must hash as they did in training; otherwise `MismatchError` says what differs.
    """
    path = Path(folder) if Path(folder).is_file() else Path(folder) / FILE_NAME
    header, arrays = _read(path)
    supplied, world = split_settings(settings)
    stored = Environment(**header["environment"])
    environment = dataclasses.replace(stored, world=stored.world | world, supplied=supplied)
    # Gymnasium imports whatever module an id names before a colon.
    if ":" in environment.env_id:
        environment = dataclasses.replace(environment, env_id=environment.env_id.rpartition(":")[2])
    source = environment.keywords({}).get("connectome")
    if "connectome" not in supplied and source not in (None, "synthetic") and not Path(str(source)).is_dir():
        raise FileNotFoundError(f"{path} was trained on {source}, which is gone. Pass its new place as connectome=...")

    match header["kind"]:
        case "teacher":
            return TeacherAgent(environment)
        case "constant":
            return ConstantAgent(environment, header["action"])
        case "random":
            return RandomAgent(environment, header["seed"])
    scaling = Scaling(**_section(arrays, "scaling."))
    architecture = Architecture(**header["architecture"] | {"hidden": tuple(header["architecture"]["hidden"])})
    actions = environment.make_flock(1).action_space
    with torch.random.fork_rng(devices=[]):  # loading must not move the caller's random numbers
        decoder = Decoder.untrained(scaling, actions, header["algorithm"], architecture)
    decoder.policy.load_state_dict({name: torch.from_numpy(a) for name, a in _section(arrays, "policy.").items()})
    return DecoderAgent(environment, decoder)


def _read(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    if not path.is_file():
        raise FileNotFoundError(f"There is no {path}. Pass the folder of one finished run, such as runs/pong/frozen/0.")
    remedy = "Restore it from a copy, or train again."
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        header = json.loads(metadata["header"])
        version = header["format_version"]
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise ValueError(f"{path} is damaged, or is not a connectome-gym checkpoint ({error}). {remedy}") from None
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format {version}, and this version reads {FORMAT_VERSION}. Upgrade connectome-gym."
        )
    if metadata.get("checksum") != _checksum(metadata["header"], arrays):
        raise ValueError(f"{path} is damaged: its contents do not match its checksum. {remedy}")
    return header, arrays


def _checksum(header: str, arrays: dict[str, np.ndarray]) -> str:
    return digest(header, sorted(arrays), *(arrays[name] for name in sorted(arrays)))


def _section(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
