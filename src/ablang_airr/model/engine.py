"""Batched inference with a heavy and a light network."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from ablang_airr.errors import InputError
from ablang_airr.letters import ALPHABET
from ablang_airr.model.checkpoint import CHAINS, read_network, read_shape, weights_digest
from ablang_airr.model.hardware import choose_device, has_bfloat16
from ablang_airr.model.kernels import tune
from ablang_airr.model.network import AbLang, Shape
from ablang_airr.model.tokens import RESIDUES, Batch, encode
from ablang_airr.progress import Advance

PRECISIONS = ("auto", "float32", "bfloat16")
# On a CPU a batch should stay in cache; a GPU needs enough work to fill it.
_CPU_TOKENS, _GPU_TOKENS = 2048, 65536

_Readout = Callable[[AbLang, Batch, torch.Tensor], torch.Tensor]


def _pooled(network: AbLang, batch: Batch, codings: torch.Tensor) -> torch.Tensor:
    return batch.mean_over_residues(codings)


def _per_residue(network: AbLang, batch: Batch, codings: torch.Tensor) -> torch.Tensor:
    return codings[batch.residue_rows]


def _probabilities(network: AbLang, batch: Batch, codings: torch.Tensor) -> torch.Tensor:
    return network.head(codings[batch.residue_rows])[:, RESIDUES].softmax(1)


class Model:
    """A loaded model; get one from :func:`ablang_airr.load_model`.

    Its methods take whole V domains as strings, in which `*` and `X` mean an unknown residue. Each chain's network is
    read when first used.
    """

    alphabet = ALPHABET
    """The 20 letters, in the order of the likelihoods' columns."""

    def __init__(self, name: str, weights: dict[str, Path], device: str, precision: str) -> None:
        if precision not in PRECISIONS:
            raise InputError(f"precision {precision!r} is not one of {', '.join(PRECISIONS)}")
        self.name, self.weights, self.device = name, weights, choose_device(device)
        best = "bfloat16" if has_bfloat16(self.device) else "float32"
        self.precision = best if precision == "auto" else precision
        self._shapes = {chain: read_shape(path) for chain, path in weights.items()}
        self._networks: dict[str, AbLang] = {}
        self._batch_tokens = _CPU_TOKENS if self.device.type == "cpu" else _GPU_TOKENS

    def __repr__(self) -> str:
        return (
            f"Model({self.name!r}, chains={list(self.weights)}, device='{self.device}', precision={self.precision!r})"
        )

    @cached_property
    def digest(self) -> str:
        """SHA-256 over the weights files' own SHA-256 digests."""
        listing = "".join(f"{chain} {weights_digest(path)}\n" for chain, path in self.weights.items())
        return hashlib.sha256(listing.encode()).hexdigest()

    def describe(self) -> dict[str, str]:
        """What a result records of the model that made it."""
        return {"name": self.name, "digest": self.digest, "precision": self.precision}

    def shape(self, chain: str) -> Shape:
        """Return the sizes of a chain's network."""
        if chain not in CHAINS:
            raise InputError(f"chain must be 'heavy' or 'light', not {chain!r}")
        if chain not in self._shapes:
            raise InputError(
                f"model {self.name!r} has no {chain} network; add a subfolder whose name ends in {chain!r}"
            )
        return self._shapes[chain]

    def seq_codings(
        self, sequences: Iterable[str], chain: str = "heavy", *, advance: Advance | None = None
    ) -> np.ndarray:
        """Return one float32 row per sequence: the mean of its res-codings.

        `advance` is called with the number of sequences that each batch finished.
        """
        distinct, copies, repeats = self._distinct(sequences, chain)
        codings = np.empty((len(distinct), self.shape(chain).hidden_size), np.float32)
        for part, rows in self._run(distinct, repeats, chain, _pooled, advance):
            codings[part] = rows
        return codings[copies]

    def res_codings(self, sequences: Iterable[str], chain: str = "heavy") -> list[np.ndarray]:
        """Return one (length, width) float32 array per sequence."""
        return self._by_residue(sequences, chain, _per_residue, None)

    def likelihoods(
        self, sequences: Iterable[str], chain: str = "heavy", *, advance: Advance | None = None
    ) -> list[np.ndarray]:
        """Return one (length, 20) array of probabilities per sequence, from one pass; see :attr:`alphabet`."""
        return self._by_residue(sequences, chain, _probabilities, advance)

    def _by_residue(
        self, sequences: Iterable[str], chain: str, readout: _Readout, advance: Advance | None
    ) -> list[np.ndarray]:
        distinct, copies, repeats = self._distinct(sequences, chain)
        arrays: list[np.ndarray] = []
        for part, rows in self._run(distinct, repeats, chain, readout, advance):
            arrays += np.split(rows, np.cumsum([len(sequence) for sequence in distinct[part]])[:-1])
        return [arrays[index].copy() if repeats[index] > 1 else arrays[index] for index in copies]

    def _distinct(self, sequences: Iterable[str], chain: str) -> tuple[list[str], np.ndarray, np.ndarray]:
        """Return the distinct sequences by length, each input's place among them, and how often each occurs."""
        limit = self.shape(chain).max_residues
        given = [sequences] if isinstance(sequences, str) else list(sequences)
        for index, sequence in enumerate(given):
            if not isinstance(sequence, str) or not sequence:
                raise InputError(f"sequence {index} is {sequence!r}: each must be a string of amino acids")
            if len(sequence) > limit:
                raise InputError(
                    f"sequence {index} has {len(sequence)} residues and the model takes {limit}: "
                    "restore_table cuts a chain to its V domain"
                )
        distinct = sorted(sorted(set(given)), key=len)
        place = {sequence: index for index, sequence in enumerate(distinct)}
        copies = np.fromiter(map(place.__getitem__, given), np.intp, len(given))
        return distinct, copies, np.bincount(copies)

    def _run(
        self, distinct: list[str], repeats: np.ndarray, chain: str, readout: _Readout, advance: Advance | None
    ) -> Iterator[tuple[slice, np.ndarray]]:
        residues = encode(distinct)
        lengths = np.array([len(sequence) for sequence in distinct], np.int64)
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        first = 0
        while first < len(distinct):
            last = int(np.searchsorted(offsets, offsets[first] + self._batch_tokens, side="right")) - 1
            part = slice(first, max(last, first + 1))
            network = self._network(chain)
            try:
                with torch.inference_mode():
                    batch = Batch.pack(residues[offsets[part.start] : offsets[part.stop]], lengths[part], self.device)
                    rows = readout(network, batch, network.rep(batch)).cpu().numpy()
            except torch.OutOfMemoryError:
                if part.stop == first + 1:
                    raise
                self._batch_tokens //= 2
                continue
            yield part, rows
            if advance:
                advance(int(repeats[part].sum()))
            first = part.stop

    def _network(self, chain: str) -> AbLang:
        if chain not in self._networks:
            network = read_network(self.weights[chain])
            self._networks[chain] = tune(network, self.device, self.precision, self._batch_tokens)
        return self._networks[chain]
