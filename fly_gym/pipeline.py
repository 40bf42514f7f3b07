"""From senses to observations: an encoder, then a brain, for a batch of flies."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector.utils import concatenate, create_empty_array

from fly_gym.brains import MODELS, Brain, NeuronModel
from fly_gym.connectome import WIRINGS, Connectome, rewire
from fly_gym.connectome.cells import selector_to_json
from fly_gym.digest import digest
from fly_gym.lesions import parse_lesions
from fly_gym.names import choose
from fly_gym.senses import Pathway
from fly_gym.settings import DIRECT, Settings, describe, encoders_for, with_defaults
from fly_gym.threads import get_threads

_ROWS_A_THREAD = 64


class Pipeline:
    """Turns what flies sense into what their agents see. With a brain, that is its traces and nothing else.

    Input cells, receptive fields, gains and readout cells come from the whole real graph, before any cut or rewiring,
    so that every wiring gets the same ones.
    """

    def __init__(self, world: gymnasium.Env, flies: int, settings: Settings) -> None:
        chosen = with_defaults(world, settings)
        choose("wiring", chosen["wiring"], WIRINGS)
        self.n_flies = flies
        self.observation_space = world.observation_space
        self.graph: Connectome | None = None
        """The whole real graph. The one that runs is `brain.graph`."""
        self.pathway: Pathway | None = None
        self.brain: Brain | None = None
        self.updates, self.settle = int(chosen["updates"]), int(chosen["settle"])
        self.settings: dict[str, Any] = {"brain": None}
        """Every setting, as the JSON that builds this pipeline again."""
        self.fingerprint: dict[str, str] = {}
        """Hashes of each part that a trained decoder depends on."""
        self._memory: list[Any] = [None] * flies
        self._noise = [np.random.default_rng() for _ in range(flies)]
        self.features: np.ndarray = np.empty(0, np.float32)
        """(flies, rows, features) from the last `observe`."""
        self.on_update: Callable[[int], object] | None = None
        """If set, it is called after each update of a step, with that update's number."""
        lesions = parse_lesions(chosen["lesion"])
        if lesions and (chosen["brain"] is None or isinstance(chosen["brain"], str)):
            raise ValueError("A lesion acts on a brain, and there is none here.")
        if chosen["brain"] is None:
            return

        self.graph = graph = chosen["connectome"]
        encoder = chosen["encoder"]
        model = None if isinstance(chosen["brain"], str) else chosen["brain"]
        inputs = chosen.get("inputs", encoder.default_inputs)
        cells = graph.indices(inputs)
        self.pathway = pathway = encoder.wire(graph, cells, world)
        if pathway.projection.shape[0] != len(cells):
            raise ValueError(f"The encoder's projection needs a row for each of the {len(cells)} input cells.")
        self.settings = {
            "connectome": graph.source,
            "brain": DIRECT,
            "inputs": selector_to_json(inputs),
            "encoder": describe(pathway.encoder, encoders_for(world)),
        }
        if "min_synapses" in chosen:
            self.settings["min_synapses"] = int(chosen["min_synapses"])
        weights = pathway.projection.tocoo()
        entries = np.column_stack([weights.row, weights.col, np.round(weights.data * 2**16)]).astype(np.int64)
        self.fingerprint = {
            "connectome": graph.content_hash,
            "encoder": digest(self.settings["encoder"], graph.ids[cells], entries[np.lexsort(entries.T)]),
        }
        size, bounds = pathway.n_features, pathway.feature_range
        if model is not None:
            input_ids, readout_ids = graph.ids[cells], graph.select(chosen["readout"])
            if not np.isin(np.union1d(input_ids, readout_ids), graph.select(chosen["circuit"])).all():
                if settings.get("circuit") is not None:
                    raise ValueError(
                        "Some input or readout cells lie outside the circuit. Widen it, or pass circuit='*'."
                    )
                chosen["circuit"] = "*"
            parts = (graph.select(chosen["circuit"]), input_ids, readout_ids)
            null = (chosen["wiring"], chosen["wiring_seed"], getattr(model, "layers", None))
            wired = _wired(graph, *null, *(ids.tobytes() for ids in parts))
            # Flies whose brains keep no state take turns in one small batch, which saves memory and stays in the cache.
            turn = max(_ROWS_A_THREAD * get_threads() // (pathway.rows or 1), 4)
            self._places = flies if pathway.carries_state else min(flies, turn)
            self.brain = model.build(wired, self._places * (pathway.rows or 1), input_ids, readout_ids)
            self.brain.lifetime = None if pathway.carries_state or self.settle else self.updates
            self._fresh = np.ones(self.brain.n_flies, bool)
            self.settings |= {
                "brain": describe(self.brain.model, MODELS),
                "wiring": chosen["wiring"],
                "wiring_seed": int(chosen["wiring_seed"]),
                "readout": selector_to_json(chosen["readout"]),
                "circuit": selector_to_json(chosen["circuit"]),
                "updates": self.updates,
                "settle": self.settle,
            }
            self.fingerprint |= {"wired graph": wired.content_hash, "readout": digest(readout_ids)}
            if hasattr(model, "content_hash"):
                self.fingerprint["trained brain"] = model.content_hash
            if lesions:
                self.settings["lesion"] = [str(lesion) for lesion in lesions]
                for lesion in lesions:
                    lesion.apply(self.brain)
                self.brain.reset()
            size, bounds = len(readout_ids), self.brain.trace_range
        self._shape = (size,) if pathway.rows is None else (pathway.rows, size)
        self.observation_space = Box(bounds[0], bounds[1], self._shape, np.float32)

    @property
    def reach(self) -> np.ndarray | None:
        """The pathway's, if observations are its features."""
        return self.pathway.reach if self.pathway is not None and self.brain is None else None

    def restart(self, fly: int, seed: int | None) -> None:
        """Begin an episode. The noise has a stream of its own, so a world plays the same with any brain or none."""
        if seed is not None:
            self._noise[fly] = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(1,)))
        self._memory[fly] = None
        self.rest([fly])

    def observe(self, flies: Sequence[int], senses: Sequence[Any]) -> Any:
        """Advance these flies by one step, and return their observations as a batch."""
        if self.pathway is None:
            batch: Any = create_empty_array(self.observation_space, len(senses))
            return concatenate(self.observation_space, senses, batch)
        features = np.empty((len(flies), self.pathway.rows or 1, self.pathway.n_features), np.float32)
        for row, (fly, sensed) in enumerate(zip(flies, senses, strict=True)):
            features[row], self._memory[fly] = self.pathway.sense(sensed, self._memory[fly])
        self.features = features
        return features.reshape(len(flies), *self._shape) if self.brain is None else self.respond(flies, features)

    def respond(self, flies: Sequence[int], features: np.ndarray) -> np.ndarray:
        """The second half of `observe`: from features to traces."""
        assert self.brain is not None and self.pathway is not None
        if self.pathway.carries_state:
            return self._drive(self._rows_of(flies), features)
        traces = []
        for first in range(0, len(flies), self._places):
            some = slice(first, first + self._places)
            rows = self._rows_of(flies if self._places == self.n_flies else range(len(flies[some])))
            self._put_at_rest(flies[some], rows)
            traces.append(self._drive(rows, features[some]))
        return np.concatenate(traces)

    def _drive(self, rows: list[int], features: np.ndarray) -> np.ndarray:
        assert self.brain is not None and self.pathway is not None
        currents = self.pathway.currents(features.reshape(-1, self.pathway.n_features))
        if self.settle and (fresh := self._fresh[rows]).any():
            self.brain.step(currents[fresh], self.settle, np.compress(fresh, rows))
        self._fresh[rows] = False
        if self.on_update is None:
            traces = self.brain.step(currents, self.updates, rows)
        else:
            for update in range(self.updates):
                traces = self.brain.step(currents, 1, rows)
                self.on_update(update)
        return traces.reshape(len(features), *self._shape)

    def replace_model(self, model: NeuronModel) -> None:
        """Put other neurons, without lesions, on the same graph. Every fly is then at rest."""
        old = self.brain
        assert old is not None
        self.brain = model.build(old.graph, old.n_flies, old.graph.ids[old.inputs], old.graph.ids[old.readout])
        self.brain.lifetime = old.lifetime
        self.rest(range(self.n_flies))

    def _rows_of(self, flies: Sequence[int]) -> list[int]:
        rows = (self.pathway and self.pathway.rows) or 1
        return [fly * rows + row for fly in flies for row in range(rows)]

    def rest(self, flies: Sequence[int]) -> None:
        if self.pathway is not None and self.pathway.carries_state:
            self._put_at_rest(flies, self._rows_of(flies))

    def _put_at_rest(self, flies: Sequence[int], rows: list[int]) -> None:
        if self.brain is not None and rows:
            firsts = [self._noise[fly].integers(2**62) for fly in flies]
            self.brain.reset(np.add.outer(firsts, np.arange(len(rows) // len(flies))).ravel(), rows)
            self._fresh[rows] = True


@functools.lru_cache(maxsize=4)
def _wired(graph: Connectome, wiring: str, seed: int, layers: str | None, *populations: bytes) -> Connectome:
    circuit, inputs, readout = (np.frombuffer(ids, np.int64) for ids in populations)
    return rewire(graph.subcircuit(circuit), wiring, seed, inputs=inputs, readout=readout, layers=layers)
