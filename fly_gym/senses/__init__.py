"""Encoders: how what a body senses becomes current in named cells."""

from fly_gym.senses.encoder import Encoder, Pathway
from fly_gym.senses.random_features import RandomFeatures
from fly_gym.senses.random_projection import RandomProjection
from fly_gym.senses.screen import Screen

__all__ = ["Encoder", "Pathway", "RandomFeatures", "RandomProjection", "Screen"]
