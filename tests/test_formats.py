"""Files that a released version stored must open whole in every later one. Never regenerate these."""

import shutil
from pathlib import Path

import pytest
from conftest import write_codex
from rich.console import Console

import fly_gym
import policies
from benchmarks.report import write_report

STORED = Path(__file__).parent / "data" / "format-1"


@pytest.mark.parametrize(("run", "least"), [("pong-shuffled", 0.35), ("drone-frozen", 0.8)])
def test_a_stored_checkpoint_still_plays(run, least):
    episodes = policies.evaluate(policies.load(STORED / run), range(16))
    assert sum(episode.info["is_success"] for episode in episodes) >= least * 16


def test_a_stored_result_still_reports(tmp_path):
    shutil.copytree(STORED / "runs", tmp_path, dirs_exist_ok=True)
    write_report(tmp_path, Console())
    assert "| frozen | 1 |" in (tmp_path / "report.md").read_text()
    assert "pong,frozen,0,success," in (tmp_path / "results.csv").read_text()


def test_the_codex_reader_gives_the_hash_that_checkpoints_hold(tmp_path):
    assert fly_gym.load_connectome(write_codex(tmp_path)).content_hash.startswith("c1beb6e03439993e")
