"""Decoders, trainable connectomes and baselines, with their trainers and checkpoints."""

from policies.agent import Agent, MismatchError
from policies.baselines import Baseline, GRUBody
from policies.checkpoint import load, save
from policies.dagger import DAgger
from policies.decoder import Architecture
from policies.evaluation import Episode, evaluate, play
from policies.network import StackedExtractor
from policies.plastic import ConnectomeBody, Plastic
from policies.rows import MaskableRowPolicy, RowPolicy
from policies.seeds import held_out_seeds
from policies.trainable import TrainableConnectome
from policies.training import Training, train
from policies.vec_env import make_vec_env
from policies.windows import Windows

__all__ = [
    "Agent",
    "Architecture",
    "Baseline",
    "ConnectomeBody",
    "DAgger",
    "Episode",
    "GRUBody",
    "MaskableRowPolicy",
    "MismatchError",
    "Plastic",
    "RowPolicy",
    "StackedExtractor",
    "TrainableConnectome",
    "Training",
    "Windows",
    "evaluate",
    "held_out_seeds",
    "load",
    "make_vec_env",
    "play",
    "save",
    "train",
]
