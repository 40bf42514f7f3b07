"""The rules that make a comparison trustworthy. The gate and the probe are tested beside their callers."""

import itertools
import json

import numpy as np
import pytest
from conftest import random_circuit
from scipy import stats

import fly_gym
from benchmarks import Arm, results
from benchmarks.comparisons import compare
from benchmarks.options import Options, plan
from benchmarks.run import main
from benchmarks.statistics import holm, interval, seeds_needed, sign_flip_p
from fly_gym.connectome import WIRINGS
from fly_gym.connectome.rewiring import RANDOM_GRAPHS


def made_up(frozen, shuffled, floor=0.1, teacher=1.0, synthetic=False, failed=None, **others):
    shown = {"columns": {"success": "points won"}, "margin": 0.03, "has_floors": True}
    arms = {"frozen": frozen, "shuffled": shuffled, **others, "random": [floor], "teacher": [teacher]}
    return {
        arm: {
            seed: {
                "metrics": {"success": value, "curve_area": value / 2},
                "gate_failures": ["silent"] * (arm == failed),
                "connectome": {"synthetic": synthetic},
                "presentation": shown,
            }
            for seed, value in enumerate(values)
        }
        for arm, values in arms.items()
    }


def simulate(effect, noise, seeds, draw="standard_normal", count=600):
    rng = np.random.default_rng(0)
    for _ in range(count):
        shared = 0.5 + 0.1 * rng.standard_normal(seeds)  # what pairing removes
        first, second = shared + noise * getattr(rng, draw)(size=(2, seeds))
        yield compare(made_up(first + effect, second))[0]


@pytest.mark.parametrize(("seeds", "draw"), [(6, "standard_normal"), (12, "standard_normal"), (8, "exponential")])
def test_false_positives_are_rare_and_intervals_cover(seeds, draw):
    found = list(simulate(0, 0.1, seeds, draw))
    assert np.mean([one.verdict in ("better", "worse") for one in found]) <= 0.065
    assert 0.93 <= np.mean([one.low <= 0 <= one.high for one in found]) <= 0.98


def test_a_planted_effect_is_found_and_one_at_the_margin_is_seldom_called_equivalent():
    assert np.mean([one.verdict == "better" for one in simulate(0.1, 0.02, 6, count=200)]) > 0.95
    assert np.mean([one.verdict == "worse" for one in simulate(-0.1, 0.02, 6, count=200)]) > 0.95
    assert np.mean([one.verdict == "equivalent" for one in simulate(0, 0.008, 6, count=200)]) > 0.95
    assert np.mean([one.verdict == "equivalent" for one in simulate(0.03, 0.008, 6)]) < 0.05


def test_an_equivalence_does_not_hide_a_small_steady_lead():
    scores, wobble = np.linspace(0.4, 0.6, 6), np.array([1, -1] * 3) / 1000
    led, tied = (compare(made_up(scores, scores + lead + wobble))[0] for lead in (0.01, 0))
    assert led.verdict == tied.verdict == "equivalent"
    assert led.sentence("SPL") == tied.sentence("SPL") + " Within that, shuffled is ahead by 0.01 (p = 0.031)."


@pytest.mark.parametrize("count", [1, 2, 5, 6, 9])
def test_the_permutation_test_is_exact(count):
    differences = np.random.default_rng(count).integers(-2, 5, count) / 10  # with ties and zeros
    sums = np.abs(np.array(list(itertools.product((1, -1), repeat=count))) @ differences)
    assert sign_flip_p(differences) == np.mean(sums >= abs(differences.sum()) - 1e-9)


def test_corrections():
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])
    assert (seeds_needed(1), seeds_needed(4)) == (6, 8)
    values = np.array([1.0, 2, 4, 7])
    assert interval(values) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    good, bad = 0.8 + np.arange(6) / 100, [0.5] * 6
    runs = made_up(good, bad, gru=bad)
    assert [(one.verdict, one.tested) for one in compare(runs)] == [("better", True), (None, False)]
    for one in compare(runs, [["frozen", "gru"]]):
        assert (one.p, one.reasons) == (2 * 2 / 64, ["it needs 7 paired seeds and has 6"])


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"failed": "shuffled"}, "shuffled failed the causal gate"),
        ({"shuffled": [0.5] * 5}, "it needs 6 paired seeds and has 5"),
        ({"floor": 0.79}, "neither arm beats the floor"),
        ({"teacher": 0.52}, "both sit at the ceiling"),
        ({"synthetic": True}, "the connectome is synthetic"),
    ],
)
def test_each_objection_forbids_a_conclusion(changes, reason):
    sound = {"frozen": [0.8] * 6, "shuffled": [0.5] * 6}
    assert compare(made_up(**sound))[0].conclusion_permitted is True
    one = compare(made_up(**sound | changes))[0]
    assert (one.conclusion_permitted, one.verdict, one.reasons) == (False, None, [reason])
    assert one.curve[0] == pytest.approx(0.15)
    assert reason in one.sentence("points won")


def test_a_wide_interval_is_undecided_and_not_a_tie():
    assert compare(made_up([0.5, 0.7] * 3, [0.7, 0.5] * 3))[0].verdict == "undecided"


@pytest.mark.parametrize("task", ["pong", "drone", "nav", "scrabble", "cartpole"])
def test_every_wiring_gets_the_real_graphs_interface(task):
    experiment = plan(Options(task))
    prints = [
        experiment.flock("frozen" if wiring == "real" else wiring, 1, 1).pipeline.fingerprint for wiring in WIRINGS
    ]
    assert len({(one["encoder"], one["readout"]) for one in prints}) == 1
    assert len({one["wired graph"] for one in prints}) >= len(WIRINGS) - 1


def test_an_arm_cannot_bring_its_own_interface():
    with pytest.raises(ValueError, match="share one interface"):
        Arm(wiring="shuffled", settings={"readout": "DNa02"})


def test_arms_share_budget_and_seeds_and_nothing_is_chosen_on_evaluation_seeds(tmp_path, monkeypatch):
    import policies
    from fly_gym.envs.pong import PongWorld

    trained, seeds, train, reset = [], [], policies.train, PongWorld.reset

    def watched(*arguments, **keywords):
        seeds.clear()
        agent = train(*arguments, **keywords)
        trained.append((arguments[:4], arguments[5], list(seeds)))
        return agent

    monkeypatch.setattr(policies, "train", watched)
    monkeypatch.setattr(
        PongWorld, "reset", lambda self, seed=None, options=None: seeds.append(seed) or reset(self, seed=seed)
    )
    main(
        [
            "--arms",
            "frozen",
            "shuffled",
            "gru",
            "--steps",
            "320",
            "--episodes",
            "3",
            "--workers",
            "1",
            "--out",
            str(tmp_path),
        ]
    )
    assert trained[0][:2] == trained[1][:2] == trained[2][:2]
    assert trained[0][2][:32] == trained[1][2][:32] == trained[2][2][:32] == list(range(32))
    assert max(seed for *_, used in trained for seed in used if seed is not None) < policies.held_out_seeds(1)[0]
    frozen = results.read_run(tmp_path / "pong" / "frozen" / "0")["metrics"]
    assert {f"success_{name}" for name in ("zeroed", "silenced", "permuted", "untrained")} < set(frozen)


@pytest.mark.parametrize("wiring", RANDOM_GRAPHS)
@pytest.mark.parametrize("seed", range(6))
def test_random_graphs_keep_size_signs_and_senders(wiring, seed):
    graph = random_circuit(seed)
    null = fly_gym.rewire(graph, wiring, seed)
    np.testing.assert_array_equal(null.indptr, graph.indptr)
    np.testing.assert_array_equal(null.matrix().sum(axis=1), graph.matrix().sum(axis=1))
    assert not null.matrix().diagonal().any()
    assert null == fly_gym.rewire(graph, wiring, seed) != fly_gym.rewire(graph, wiring, seed + 1)


def test_the_small_world_is_clustered_and_the_uniform_graph_is_not(synthetic):
    def closed_triangles(wiring):
        linked = (fly_gym.rewire(synthetic, wiring).matrix() > 0).astype(int)
        return (linked @ linked).multiply(linked).sum()

    assert closed_triangles("smallworld") > 30 * closed_triangles("erdos-renyi")


def reflex_comparisons(folder, *more):
    main(["--task", "reflex", "--seeds", "6", "--workers", "1", "--out", str(folder), *more])
    return {one["second"]: one for one in json.loads((folder / "comparisons.json").read_text())}


def test_the_positive_control_finds_the_reflexes_and_nothing_between_shuffles(tmp_path):
    found = reflex_comparisons(tmp_path)
    assert found["shuffled"]["p"] < 0.05 < found["shuffled-again"]["p"]
    assert found["shuffled"]["difference"] > 0.5
    assert found["shuffled"]["reasons"] == ["the connectome is synthetic"]


def test_on_real_wiring_it_gives_a_verdict(tmp_path, flywire):
    found = reflex_comparisons(tmp_path, "--connectome", flywire.source, "--arms", "frozen", "shuffled")
    assert found["shuffled"]["verdict"] == "better"
