"""Run one network over many texts: each distinct one once, in batches that fit."""

import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from ablang_airr.model.checkpoint import Network, read_network, read_shape
from ablang_airr.model.kernels import tune
from ablang_airr.model.tokens import MASK, RESIDUES, Batch, encode
from ablang_airr.progress import Advance

# On a CPU a batch should stay in cache; a GPU needs enough work to fill it.
_CPU_TOKENS, _GPU_TOKENS = 2048, 65536
# For a wide network that is too many tokens; most of all in int8, which passes over its activations several times.
_CPU_FEATURES = {"float32": 800_000, "bfloat16": 1_600_000, "int8": 500_000}
# A Dask worker's threads share one model.
_LOADING = threading.Lock()

_Readout = Callable[[Network, Batch], torch.Tensor]


def _n_residues(text: str) -> int:
    return len(text) - 2 * text.count("<") - text.count("|")


def _probabilities(network: Network, batch: Batch, rows: torch.Tensor) -> torch.Tensor:
    return network.head(network.rep(batch, rows))[:, RESIDUES].softmax(1)


class Runner:
    """Takes texts as its network reads them: `<EVQL...>`, or `<EVQL...>|<DIQM...>`, with `*` for the mask."""

    def __init__(self, weights: Path, device: torch.device, precision: str) -> None:
        self.weights, self.device, self.precision = weights, device, precision
        self.shape = read_shape(weights)
        in_cache = min(_CPU_TOKENS, _CPU_FEATURES[precision] // self.shape.hidden_size)
        self._batch_tokens = in_cache if device.type == "cpu" else _GPU_TOKENS
        self._loaded: Network | None = None

    def seq_codings(self, texts: Sequence[str], advance: Advance | None = None) -> np.ndarray:
        """Return one row per text."""
        distinct, copies, repeats = _distinct(texts)
        codings = np.empty((len(distinct), self.shape.hidden_size), np.float32)
        for part, rows in self._run(distinct, repeats, lambda network, batch: network.seq_codings(batch), advance):
            codings[part] = rows
        return codings[copies]

    def res_codings(self, texts: Sequence[str], advance: Advance | None = None) -> list[np.ndarray]:
        """Return one row per residue of each text."""
        return self._ragged(texts, lambda network, batch: network.rep(batch)[batch.residue_rows], _n_residues, advance)

    def likelihoods(self, texts: Sequence[str], advance: Advance | None = None) -> list[np.ndarray]:
        """Return 20 probabilities per residue of each text."""
        return self._ragged(
            texts, lambda network, batch: _probabilities(network, batch, batch.residue_rows), _n_residues, advance
        )

    def masked_likelihoods(self, texts: Sequence[str], advance: Advance | None = None) -> list[np.ndarray]:
        """Return 20 probabilities per mask of each text. Most of the last block's work is spared."""
        return self._ragged(
            texts,
            lambda network, batch: _probabilities(network, batch, (batch.tokens == MASK).nonzero()[:, 0]),
            lambda text: text.count("*"),
            advance,
        )

    def _ragged(
        self, texts: Sequence[str], readout: _Readout, n_rows: Callable[[str], int], advance: Advance | None
    ) -> list[np.ndarray]:
        distinct, copies, repeats = _distinct(texts)
        arrays: list[np.ndarray] = []
        for part, rows in self._run(distinct, repeats, readout, advance):
            arrays += np.split(rows, np.cumsum([n_rows(text) for text in distinct[part]])[:-1])
        return [arrays[index].copy() if repeats[index] > 1 else arrays[index] for index in copies]

    def _run(
        self, distinct: list[str], repeats: np.ndarray, readout: _Readout, advance: Advance | None
    ) -> Iterator[tuple[slice, np.ndarray]]:
        tokens, sizes = encode(distinct), np.array([len(text) for text in distinct], np.int64)
        offsets = np.concatenate([[0], np.cumsum(sizes)])
        first = 0
        while first < len(distinct):
            last = int(np.searchsorted(offsets, offsets[first] + self._batch_tokens, side="right")) - 1
            part = slice(first, max(last, first + 1))
            network = self._network()
            try:
                with torch.inference_mode():
                    batch = Batch.of(tokens[offsets[part.start] : offsets[part.stop]], sizes[part], self.device)
                    rows = readout(network, batch).cpu().numpy()
            except torch.OutOfMemoryError:
                if part.stop == first + 1:
                    raise
                self._batch_tokens //= 2
                continue
            yield part, rows
            if advance:
                advance(int(repeats[part].sum()))
            first = part.stop

    def _network(self) -> Network:
        with _LOADING:
            if self._loaded is None:
                network = read_network(self.weights)
                tune(network, self.device, self.precision, self._batch_tokens)
                self._loaded = network
            return self._loaded


def _distinct(texts: Sequence[str]) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return the distinct texts by length, each input's place among them, and how often each occurs."""
    distinct = sorted(sorted(set(texts)), key=len)
    place = {text: index for index, text in enumerate(distinct)}
    copies = np.fromiter(map(place.__getitem__, texts), np.intp, len(texts))
    return distinct, copies, np.bincount(copies)
