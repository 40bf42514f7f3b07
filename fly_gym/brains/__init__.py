"""Neuron models."""

from fly_gym.brains.brain import Brain, NeuronModel
from fly_gym.brains.lif import LIF, LIFBrain
from fly_gym.brains.rnn import RNN, RNNBrain

MODELS: dict[str, type[LIF] | type[RNN]] = {"lif": LIF, "rnn": RNN}

__all__ = ["LIF", "MODELS", "RNN", "Brain", "LIFBrain", "NeuronModel", "RNNBrain"]
