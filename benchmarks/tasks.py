"""The built-in tasks, and finding the one that a user names."""

import functools
import pkgutil
from dataclasses import replace

import gymnasium

from benchmarks.mushroom_body import CODE_DETAILS, measure_code
from benchmarks.reflex import measure_reflexes
from benchmarks.scores import score_balanced, score_nav, score_pong, score_return, score_roam, score_scrabble
from benchmarks.task import Task, Variant
from benchmarks.winner import measure_winner
from fly_gym.names import did_you_mean
from policies import Architecture, DAgger, Training, Windows
from policies.agent import Environment

_CARTPOLE = Task(
    "CartPole-v1",
    functools.partial(score_return, threshold=475),
    margin=25.0,
    trainer="dopamine",
    episodes=50,
    training=Training(flies=8),
    settings={"brain": "mushroom_body"},
    arms=("frozen", "shuffled"),
    ablated_episodes=10,
    measure=measure_code,
    details=CODE_DETAILS,
)
_SCRABBLE_PPO = {
    "n_steps": 16,
    "batch_size": 128,
    "learning_rate": 1e-3,
    "anneal": True,
    "gamma": 0.8,
    "gae_lambda": 0.6,
}

_STEER = Task(
    "FlyDrone-v0",
    score_balanced,
    columns={"success": "balanced success", "bearing_error_rad": "median error, rad"},
    margin=0.05,
    trainer="dagger+ppo",
    steps={"dagger": 45_000, "dagger+ppo": 60_000, "*": 300_000},
    episodes=100,
    training=Training(
        architecture=Architecture(components=64),
        dagger=DAgger(rounds=6, hold_steps=10),
        algorithms={
            "ppo": {"learning_rate": 5e-4, "anneal": True, "gamma": 0.98, "policy_kwargs": {"log_std_init": -0.7}},
            "sac": {"gamma": 0.98, "gradient_steps": 8},
        },
    ),
    world={"task": "steer"},
    blind={"eye_shape": (1, 1)},
)

TASKS = {
    "drone": _STEER,
    "drone-dodge": replace(_STEER, world={"task": "dodge"}, columns={"success": "balanced success"}),
    "drone-both": replace(
        _STEER,
        world={"task": "both"},
        conditions=({"task": "steer"}, {"task": "dodge"}),
        columns={"success": "balanced success", "success_steer": "steer", "success_dodge": "dodge"},
    ),
    "drone-roam": replace(
        _STEER,
        world={"task": "roam"},
        score=score_roam,
        ablated_episodes=20,
        columns={"success": "survived", "beacons_per_minute": "beacons a minute", "dodged": "balls dodged"},
        trainer="dagger",
        steps={"dagger": 150_000, "dagger+ppo": 280_000, "*": 600_000},
        training=replace(
            _STEER.training, architecture=Architecture(), dagger=DAgger(rounds=8, hold_steps=10), warm_start_share=0.9
        ),
    ),
    "pong": Task(
        "FlyPong-v0",
        score_pong,
        columns={"success": "points won", "returned": "balls returned"},
        margin=0.03,
        trainer="dagger",
        steps={"dagger": 100_000, "*": 600_000},
        episodes=300,
        training=Training(
            algorithms={
                "ppo": {
                    "n_steps": 128,
                    "batch_size": 256,
                    "n_epochs": 4,
                    "learning_rate": 1e-3,
                    "anneal": True,
                    "gamma": 0.96,
                    "gae_lambda": 0.9,
                    "ent_coef": 0.003,
                }
            },
        ),
    ),
    "nav": Task(
        "TwoCamNav-v0",
        score_nav,
        columns={"spl": "SPL", "success": "success", "collisions": "collisions", "speed_m_s": "speed, m/s"},
        margin=0.03,
        trainer="dagger",
        steps={"dagger": 400_000, "*": 600_000},
        episodes=300,
        training=Training(
            architecture=Architecture(components=192),
            dagger=DAgger(rounds=8, noise=0.1, hold_steps=15, epochs=4, jitter=(0, 0.1), balanced=True),
            algorithms={
                "ppo": {"n_steps": 128, "learning_rate": 5e-4, "anneal": True, "policy_kwargs": {"log_std_init": -0.7}}
            },
            world={"eye_dropout": 0.35},
        ),
        networks={
            "plastic": {"epochs": 0.2, "every": 4, "windows": Windows(16, 16, 32)},
            "gru": {"epochs": 0.7, "windows": Windows(4, 8, 32)},
            "cnn": {"epochs": 0.4, "windows": Windows(8, 16, 16)},
        },
        ablated_episodes=16,
        variants={
            "left eye": Variant({"eyes": "left"}),
            "right eye": Variant({"eyes": "right"}),
            "blind": Variant({"eyes": "none"}),
            "natural": Variant({"textures": "natural"}),
        },
        blind={"eyes": "none"},
    ),
    "scrabble": Task(
        "Scrabble-v0",
        score_scrabble,
        columns={"success": "games won", "spread": "mean spread"},
        margin=0.05,
        trainer="dagger",
        steps={"dagger": 8_000, "*": 40_000},
        episodes=2000,
        training=Training(
            dagger=DAgger(rounds=3, noise=0.05, hold_steps=1, epochs=15, batch_size=64),
            algorithms={"ppo": _SCRABBLE_PPO, "maskable-ppo": _SCRABBLE_PPO},
        ),
        networks={"plastic": {"epochs": 0.1, "every": 2}},
        ablated_episodes=48,
        variants={"against random": Variant({"opponent": "random"}, 0.1)},
    ),
    "cartpole": _CARTPOLE,
    "lunarlander": replace(_CARTPOLE, env_id="LunarLander-v3", score=functools.partial(score_return, threshold=200)),
    "reflex": Task(
        None,
        columns={
            "success": "reflexes that hold",
            "escape": "DNp01, same less other side",
            "turning": "DNa02, likewise",
        },
        margin=0.25,
        settings={"brain": "lif"},
        arms=("frozen", "shuffled", "shuffled-again"),
        measure=measure_reflexes,
        details={"driven": "trace of the driven cells"},
    ),
    "winner": Task(
        None,
        columns={"success": "accuracy, our encoding", "earlier": "accuracy, earlier encoding"},
        margin=0.015,
        world={"records": "selfplay"},
        settings={"brain": "mushroom_body"},
        measure=measure_winner,
        details={"games": "games", "positions": "positions", "majority": "always the commoner outcome"},
    ),
}


def find_task(name: str) -> Task:
    """A built-in task, `module:NAME` for a `Task` of your own, or any Gymnasium id, as in `module:Env-v0`."""
    if name in TASKS:
        return TASKS[name]
    module, _, last = name.rpartition(":")
    try:
        if module and isinstance(found := getattr(pkgutil.resolve_name(module), last, None), Task):
            return found
        threshold = gymnasium.spec(last).reward_threshold
    except (ImportError, gymnasium.error.Error) as error:
        raise ValueError(
            f"Unknown task {name!r}. Choose from: {', '.join(sorted(TASKS))}; or give a Gymnasium id."
            f"{did_you_mean(name, TASKS)} ({error})"
        ) from None
    return Task(name, functools.partial(score_return, threshold=threshold))


def task_of(environment: Environment) -> Task:
    """The task that scores a trained agent. Nothing that a file names is imported."""
    for task in TASKS.values():
        own = task.world.get("task") == environment.world.get("task", "steer" if "task" in task.world else None)
        if task.env_id == environment.env_id and own:
            return task
    return find_task(environment.env_id)
