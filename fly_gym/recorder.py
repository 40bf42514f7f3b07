"""Writing what a population does during episodes to a Parquet file."""

import os
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium
import numpy as np

from fly_gym.brains import LIFBrain
from fly_gym.connectome import Selector

_ROWS_A_GROUP = 2**20


class ActivityRecorder(gymnasium.Wrapper):
    """Wraps an environment that has a brain. The file is whole once the environment is closed.

    There is a row for each cell and step or, with `spikes=True`, for each spike. Columns are `episode`, `step`,
    `time_s`, `row` (the candidate, where there are several), `id`, `trace` (not for spikes) and the world's state.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        path: str | os.PathLike[str],
        cells: Selector | None = None,
        spikes: bool = False,
        step_s: float | None = None,
    ) -> None:
        """`cells` defaults to the readout, and `step_s` to one over the environment's `render_fps`."""
        super().__init__(env)
        self._pipeline: Any = env.get_wrapper_attr("pipeline") if env.has_wrapper_attr("pipeline") else None
        if self._pipeline is None or self._pipeline.brain is None:
            raise ValueError("This environment has no brain to record from.")
        self._brain = brain = self._pipeline.brain
        if spikes and not isinstance(brain, LIFBrain):
            raise ValueError("Only the LIF has spikes. Record traces, or use brain='lif'.")
        if step_s is None and not env.metadata.get("render_fps"):
            raise ValueError("This environment does not say how long a step is. Pass step_s=...")
        self._step_s = step_s or 1 / env.metadata["render_fps"]
        self._ids = brain.graph.ids[brain.readout] if cells is None else brain.graph.select(cells)
        self._path = Path(path)
        if self._path.exists():
            raise FileExistsError(f"{path} exists. Choose another file, or delete that one.")
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._partial = self._path.with_name(f"{self._path.name}.partial")
        self._spikes, self._episode, self._step = spikes, -1, 0
        self._ticks: list[dict[str, np.ndarray]] = []
        self._waiting: list[dict[str, np.ndarray]] = []
        self._writer: Any = None
        if spikes:
            self._pipeline.on_update = self._note_spikes

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._episode, self._step = self._episode + 1, 0
        result = self.env.reset(seed=seed, options=options)
        self._note_step()
        return result

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        result = self.env.step(action)
        self._note_step()
        return result

    def _note_spikes(self, tick: int) -> None:
        """A step's ticks are spread evenly over the time until the next step."""
        time_s = (self._step + tick / self._pipeline.updates) * self._step_s
        for row in range(self._brain.n_flies):
            ids = np.intersect1d(self._brain.spikes(row), self._ids, assume_unique=True)
            self._ticks.append({"time_s": np.full(len(ids), time_s), "row": np.full(len(ids), row), "id": ids})

    def _note_step(self) -> None:
        if self._spikes:
            columns, self._ticks = _joined(self._ticks), []
        else:
            traces = self._brain.traces(self._ids)
            rows, cells = np.indices(traces.shape).reshape(2, -1)
            time_s = np.full(traces.size, self._step * self._step_s)
            columns = {"time_s": time_s, "row": rows, "id": self._ids[cells], "trace": traces.ravel()}
        count = len(columns["id"])
        state = self.env.get_wrapper_attr("readings")() if self.env.has_wrapper_attr("readings") else {}
        self._waiting.append(
            {"episode": np.full(count, self._episode), "step": np.full(count, self._step)}
            | columns
            | {name: np.full(count, value, np.float32) for name, value in state.items()}
        )
        self._step += 1
        if sum(len(part["id"]) for part in self._waiting) >= _ROWS_A_GROUP:
            self._flush()

    def _flush(self) -> None:
        import pyarrow.parquet  # slow to import

        table, self._waiting = pyarrow.table(_joined(self._waiting)), []
        self._writer = self._writer or pyarrow.parquet.ParquetWriter(self._partial, table.schema, compression="zstd")
        self._writer.write_table(table)

    def close(self) -> None:
        if self._waiting:
            self._flush()
        if self._writer is not None:
            self._writer.close()
            self._partial.replace(self._path)
        self._writer = self._pipeline.on_update = None
        super().close()


def _joined(parts: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
