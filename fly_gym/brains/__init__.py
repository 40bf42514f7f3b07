"""Neuron models."""

from fly_gym.brains.brain import Brain, NeuronModel
from fly_gym.brains.lif import LIF, LIFBrain
from fly_gym.brains.mushroom_body import MushroomBody
from fly_gym.brains.rnn import RNN, TrainedRNN
from fly_gym.brains.rnn_brain import RNNBrain

MODELS: dict[str, type] = {"lif": LIF, "rnn": RNN, "mushroom_body": MushroomBody}

__all__ = ["LIF", "MODELS", "RNN", "Brain", "LIFBrain", "MushroomBody", "NeuronModel", "RNNBrain", "TrainedRNN"]
