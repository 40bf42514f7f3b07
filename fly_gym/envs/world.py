"""What our worlds have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from fly_gym.names import choose


class World(gymnasium.Env, ABC):
    """Rules or physics, with a teacher. It observes what the body senses, and knows nothing of neurons."""

    brain_defaults: Mapping[str, Any]
    """The `ConnectomeObservationWrapper` settings that suit this world."""
    model_defaults: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """Changes to those for a neuron model, by its name."""
    encoders: ClassVar[Mapping[str, type]] = {}
    """Encoders of its own, by name."""
    steps_in_parallel: ClassVar[bool] = False
    """Whether a step spends long enough outside the GIL for a batch to gain from threads."""

    def __init__(self, render_mode: str | None) -> None:
        if render_mode is not None:
            choose("render_mode", render_mode, dict.fromkeys(self.metadata["render_modes"]))
        self.render_mode = render_mode

    @abstractmethod
    def teacher_action(self) -> Any:
        """What an expert with privileged state would do now."""

    @abstractmethod
    def readings(self) -> dict[str, float]:
        """The true state, by name, for recordings. No agent sees it."""

    def eye_pictures(self) -> np.ndarray | None:
        """(height, width, channels) what the left eye sees, and the right eye beside it, if the body has eyes."""
        return None


def checked_action(space: gymnasium.Space, action: Any) -> Any:
    """An action as an int for a Discrete space or an array for a Box, or an error that says what is wrong with it."""
    if isinstance(space, Discrete):
        number = action
        if not isinstance(action, int | np.integer):
            array = np.asarray(action)
            number = array.item() if array.shape == () and array.dtype.kind in "iuf" else None
        if number not in range(space.start, space.start + space.n):
            last = space.start + space.n - 1
            raise ValueError(f"The action is {action!r}. Give one whole number from {space.start} to {last}.")
        return int(number)
    if isinstance(space, Box):
        array = np.asarray(action)
        if array.shape != space.shape or array.dtype.kind not in "iuf":
            raise ValueError(f"The action {action!r} has the shape {array.shape}. Give numbers of shape {space.shape}.")
        if np.count_nonzero(np.isfinite(array)) < array.size:
            raise ValueError(f"The action {array} is NaN or infinite. Check the policy, which may have diverged.")
        return array
    return action
