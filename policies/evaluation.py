"""Playing held-out episodes, with or without an ablation."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fly_gym.names import choose
from fly_gym.vector import take_rows
from policies.agent import Agent

ABLATIONS = {
    "zeroed": "every trace reads 0",
    "silenced": "the input cells are silenced",
    "permuted": "the traces reach the decoder in a shuffled order",
}
_FLIES = 32


@dataclass(frozen=True)
class Episode:
    seed: int
    reward: float
    steps: int
    info: dict[str, Any]
    """That of the last step."""


def evaluate(
    agent: Agent,
    seeds: Iterable[int],
    ablation: str | None = None,
    on_episode: Callable[[], object] = lambda: None,
    **overrides: Any,
) -> list[Episode]:
    """Play one whole episode from each seed, in the seeds' order. Keywords override the world's settings."""
    waiting = list(enumerate(seeds))[::-1]
    if not waiting:
        raise ValueError("There are no seeds to evaluate on. Give at least one.")
    flock = agent.environment.make_flock(min(len(waiting), _FLIES), **overrides)
    brain = flock.pipeline.brain
    if ablation is not None:
        choose("ablation", ablation, ABLATIONS)
        if brain is None:
            raise ValueError("Ablations act on a brain, and this agent has none.")
        if ablation == "silenced":
            brain.silence(brain.graph.ids[brain.inputs])
        order = np.random.default_rng(0).permutation(len(brain.readout))

    episodes: dict[int, Episode] = {}
    playing: dict[int, tuple[int, int]] = {}  # fly to (position, seed)
    rewards, lengths = np.zeros(len(flock)), np.zeros(len(flock), int)
    actions: dict[int, Any] = {}
    while waiting or playing:
        restart = {}
        for fly in range(len(flock)):
            if fly not in playing and waiting:
                playing[fly] = waiting.pop()
                restart[fly], rewards[fly], lengths[fly] = playing[fly][1], 0, -1
        flies = sorted(playing)
        steps = flock.step([actions.get(fly) for fly in flies], restart, flies)
        rewards[flies] += steps.rewards
        lengths[flies] += 1
        ended = steps.terminated | steps.truncated
        for row in np.flatnonzero(ended):
            position, seed = playing.pop(flies[row])
            episodes[position] = Episode(seed, float(rewards[flies[row]]), int(lengths[flies[row]]), steps.infos[row])
            on_episode()
        if playing:
            seen = take_rows(steps.observations, ~ended)
            if ablation == "zeroed":
                seen = np.zeros_like(seen)
            elif ablation == "permuted":
                seen = seen[..., order]
            going = sorted(playing)
            actions = dict(zip(going, agent.act(seen, functools.partial(flock.teacher_actions, going)), strict=True))
    flock.close()
    return [episodes[position] for position in sorted(episodes)]
