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
from fly_gym import RNN, TrainedRNN
from fly_gym.connectome.load import can_be_found
from fly_gym.digest import digest
from fly_gym.settings import plain, split_settings
from policies.agent import Agent, ConstantAgent, DecoderAgent, Environment, NetworkAgent, RandomAgent, TeacherAgent
from policies.baselines import Baseline
from policies.decoder import Architecture, Decoder
from policies.network import Network
from policies.plastic import Plastic
from policies.scaling import Scaling
from policies.windows import Windows

FORMAT_VERSION = 2  # 1 is the same without trained brains, networks and rows
FILE_NAME = "agent.safetensors"


def save(agent: Agent, folder: str | os.PathLike[str]) -> Path:
    """Write `folder/agent.safetensors`, whole or not at all."""
    header: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "written_by": fly_gym.__version__,
        "environment": _described(agent.environment),
    }
    arrays: dict[str, Any] = {}
    if isinstance(trained := agent.environment.supplied.get("brain"), TrainedRNN):
        header["trained_brain"] = {"base": vars(trained.base), "graph_hash": trained.graph_hash}
        arrays |= {f"brain.{name}": part for name, part in vars(trained).items() if isinstance(part, np.ndarray)}
    match agent:
        case DecoderAgent(decoder=decoder):
            header |= {"kind": "decoder", "algorithm": decoder.algorithm, "architecture": vars(decoder.architecture)}
            header |= {"rows": decoder.scaling.rows, "brain_parameters": agent.brain_parameters}
            arrays |= {
                f"scaling.{name}": part for name, part in vars(decoder.scaling).items() if isinstance(part, np.ndarray)
            }
            arrays |= {f"policy.{name}": tensor.numpy() for name, tensor in decoder.policy.state_dict().items()}
        case NetworkAgent(network=network, brain=brain):
            header |= {"kind": "network", "architecture": vars(network.architecture), "stacked": network.stacked}
            header |= {"network": dataclasses.asdict(network.settings), "brain": brain and _described(brain)}
            arrays |= {f"policy.{name}": tensor.numpy() for name, tensor in network.state_dict().items()}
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


def _described(environment: Environment) -> dict[str, Any]:
    return {name: getattr(environment, name) for name in ("env_id", "world", "settings", "fingerprint")}


def load(folder: str | os.PathLike[str], **settings: Any) -> Agent:
    """Open a run's folder, or its checkpoint file.

    Pass `connectome=` if the data has moved, and `encoder=` or `brain=` if it was your own class. Whatever they are,
    the graph and the encoder must hash as they did in training; otherwise `MismatchError` says what differs.
    """
    path = Path(folder) if Path(folder).is_file() else Path(folder) / FILE_NAME
    header, arrays = _read(path)
    if trained := header.get("trained_brain"):
        settings.setdefault(
            "brain", TrainedRNN(RNN(**trained["base"]), trained["graph_hash"], **_section(arrays, "brain."))
        )
    environment = _environment(header["environment"], settings, path)
    match header["kind"]:
        case "teacher":
            return TeacherAgent(environment)
        case "constant":
            return ConstantAgent(environment, header["action"])
        case "random":
            return RandomAgent(environment, header["seed"])
    architecture = Architecture(**header["architecture"] | {"hidden": tuple(header["architecture"]["hidden"])})
    weights = {name: torch.from_numpy(array) for name, array in _section(arrays, "policy.").items()}
    flock = environment.make_flock(1)
    with torch.random.fork_rng(devices=[]):  # loading must not move the caller's random numbers
        if header["kind"] == "decoder":
            scaling = Scaling(**_section(arrays, "scaling."), rows=header.get("rows"))
            decoder = Decoder.untrained(scaling, flock.action_space, header["algorithm"], architecture)
            decoder.policy.load_state_dict(weights)
            return DecoderAgent(environment, decoder, header.get("brain_parameters", 0))
        brain = _environment(header["brain"], settings, path) if header["brain"] else None
        fields = header["network"] | {"windows": Windows(**header["network"]["windows"])}
        kind = Plastic(**fields) if brain else Baseline(**fields | {"pretrained": False})  # its weights are here
        network = Network(flock, kind, architecture, header["stacked"], brain.make_flock(1).pipeline if brain else None)
        network.load_state_dict(weights)
        return NetworkAgent(environment, network, brain)


def _environment(stored: dict[str, Any], settings: dict[str, Any], path: Path) -> Environment:
    supplied, world = split_settings(settings)
    # Gymnasium imports whatever module an id names before a colon.
    env_id = stored["env_id"].rpartition(":")[2]
    environment = Environment(env_id, stored["world"] | world, stored["settings"], stored["fingerprint"], supplied)
    source = environment.keywords({}).get("connectome")
    if "connectome" not in supplied and source is not None and not can_be_found(source):
        raise FileNotFoundError(f"{path} was trained on {source}, which is gone. Pass its new place as connectome=...")
    return environment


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
