"""Decoders, their trainers and their checkpoints."""

from policies.agent import Agent, MismatchError
from policies.checkpoint import load, save
from policies.dagger import DAgger
from policies.decoder import Architecture
from policies.evaluation import Episode, evaluate
from policies.seeds import held_out_seeds
from policies.training import Training, train
from policies.vec_env import make_vec_env

__all__ = [
    "Agent",
    "Architecture",
    "DAgger",
    "Episode",
    "MismatchError",
    "Training",
    "evaluate",
    "held_out_seeds",
    "load",
    "make_vec_env",
    "save",
    "train",
]
