"""A loaded model: a heavy and a light network, or one paired network, behind one set of methods."""

import hashlib
import logging
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

import numpy as np

from ablang_airr.errors import InputError
from ablang_airr.letters import ALPHABET
from ablang_airr.model.checkpoint import PAIRED, weights_digest
from ablang_airr.model.hardware import choose_device, has_bfloat16
from ablang_airr.model.kernels import has_int8
from ablang_airr.model.network import Shape
from ablang_airr.model.paired import PairedShape
from ablang_airr.model.runner import Runner
from ablang_airr.model.stepwise import log_probabilities, stepwise_likelihoods
from ablang_airr.model.tokens import checked_letters
from ablang_airr.progress import Advance
from ablang_airr.terms import CHAINS

PRECISIONS = ("auto", "float32", "bfloat16", "int8")

Pair = tuple[str, str]
Sequences = Iterable[str] | Iterable[tuple[str | None, str | None]]
logger = logging.getLogger("ablang_airr")


class Model:
    """A loaded model; get one from :func:`ablang_airr.load_model`.

    Its methods take whole V domains as strings, in which `*` and `X` mean an unknown residue. `chain` is `"heavy"` or
    `"light"`; or `"paired"` for `(heavy, light)` tuples, in which a missing chain is `""` or `None`, and whose residues
    come back heavy first. `advance` is called with the number of items that each batch finished.
    """

    alphabet = ALPHABET
    """The 20 letters, in the order of the likelihoods' columns."""

    def __init__(self, name: str, weights: dict[str, Path], device: str, precision: str) -> None:
        if precision not in PRECISIONS:
            raise InputError(f"precision {precision!r} is not one of {', '.join(PRECISIONS)}")
        self.name, self.weights, self.device = name, weights, choose_device(device)
        best = "bfloat16" if has_bfloat16(self.device) else "float32"
        if precision == "int8" and not has_int8(self.device):
            logger.warning("int8 needs an x86 processor with VNNI; using %s", best)
            precision = best
        self.precision = best if precision == "auto" else precision
        self._runners = {kind: Runner(path, self.device, self.precision) for kind, path in weights.items()}

    def __repr__(self) -> str:
        return (
            f"Model({self.name!r}, chains={list(self.weights)}, device='{self.device}', precision={self.precision!r})"
        )

    @property
    def is_paired(self) -> bool:
        """Whether one network reads both chains together."""
        return PAIRED in self.weights

    @property
    def chains(self) -> tuple[str, ...]:
        """The kinds of chain that the model can read."""
        return CHAINS if self.is_paired else tuple(self.weights)

    @cached_property
    def digest(self) -> str:
        """SHA-256 over the weights files' own SHA-256 digests."""
        listing = "".join(f"{chain} {weights_digest(path)}\n" for chain, path in self.weights.items())
        return hashlib.sha256(listing.encode()).hexdigest()

    def describe(self) -> dict[str, str]:
        """Return what a result records of the model that made it."""
        return {"name": self.name, "digest": self.digest, "precision": self.precision}

    def shape(self, chain: str) -> Shape | PairedShape:
        """Return the sizes of the network that reads a heavy or a light chain."""
        return self._runner(chain).shape

    def seq_codings(self, sequences: Sequences, chain: str = "heavy", *, advance: Advance | None = None) -> np.ndarray:
        """Return one float32 row per item: the mean of its res-codings.

        For a pair, a model with two networks gives the heavy chain's and then the light chain's, zero if it is missing.
        """
        pairs, blocks = self._pairs(sequences, chain), []
        for runner, rows, texts in self._inputs(pairs, chain):
            codings = runner.seq_codings(texts, advance)
            if len(rows) < len(pairs):
                codings, present = np.zeros((len(pairs), codings.shape[1]), np.float32), codings
                codings[rows] = present
            blocks.append(codings)
        return np.hstack(blocks) if len(blocks) > 1 else blocks[0]

    def res_codings(
        self, sequences: Sequences, chain: str = "heavy", *, advance: Advance | None = None
    ) -> list[np.ndarray]:
        """Return one (length, width) float32 array per item."""
        return self._by_residue(sequences, chain, lambda runner, texts: runner.res_codings(texts, advance))

    def likelihoods(
        self, sequences: Sequences, chain: str = "heavy", *, stepwise: bool = False, advance: Advance | None = None
    ) -> list[np.ndarray]:
        """Return one (length, 20) array of probabilities per item; see :attr:`alphabet`.

        They come from one pass, in which the model sees the residue that it predicts. With `stepwise`, each row comes
        from a pass of its own, with that residue masked.
        """
        return self.predictions(sequences, chain, None if stepwise else 0, advance)

    def pseudo_log_likelihood(self, sequences: Sequences, chain: str = "heavy") -> np.ndarray:
        """Return each item's mean log-probability of a known residue, masking each in turn."""
        return self._scores(sequences, chain, None)

    def confidence(self, sequences: Sequences, chain: str = "heavy") -> np.ndarray:
        """Return each item's mean log-probability of a known residue, from one unmasked pass."""
        return self._scores(sequences, chain, 0)

    def predictions(
        self, sequences: Sequences, chain: str, masked_passes: int | None, advance: Advance | None = None
    ) -> list[np.ndarray]:
        """Return likelihoods with the residues masked over this many passes: 0 for none, `None` for one each."""
        if masked_passes == 0:
            return self._by_residue(sequences, chain, lambda runner, texts: runner.likelihoods(texts, advance))
        return self._by_residue(
            sequences, chain, lambda runner, texts: stepwise_likelihoods(runner, texts, masked_passes, advance)
        )

    def gap_likelihoods(self, sequences: Sequences, chain: str = "heavy") -> list[np.ndarray]:
        """Return the rows of :meth:`likelihoods` for the unknown residues alone, which is quicker."""
        return self._by_residue(sequences, chain, Runner.masked_likelihoods)

    def _scores(self, sequences: Sequences, chain: str, masked_passes: int | None) -> np.ndarray:
        given = [sequences] if isinstance(sequences, str) else list(sequences)
        predictions = self.predictions(given, chain, masked_passes)  # type: ignore[arg-type]
        joined = (heavy + light for heavy, light in self._pairs(given, chain))  # type: ignore[arg-type]
        known = map(log_probabilities, joined, predictions)
        return np.array([logs.mean() if len(logs) else np.nan for logs in known])

    def _by_residue(
        self, sequences: Sequences, chain: str, work: Callable[[Runner, list[str]], list[np.ndarray]]
    ) -> list[np.ndarray]:
        pairs = self._pairs(sequences, chain)
        parts: list[list[np.ndarray]] = [[] for _ in pairs]
        for runner, rows, texts in self._inputs(pairs, chain):
            for row, array in zip(rows, work(runner, texts), strict=True):
                parts[row].append(array)
        return [np.concatenate(arrays) if len(arrays) > 1 else arrays[0] for arrays in parts]

    def _runner(self, chain: str) -> Runner:
        if chain not in CHAINS:
            raise InputError(f"chain must be 'heavy', 'light' or 'paired', not {chain!r}")
        if chain not in self.chains:
            raise InputError(
                f"model {self.name!r} has no {chain} network; add a subfolder whose name ends in {chain!r}"
            )
        return self._runners[PAIRED if self.is_paired else chain]

    def _inputs(self, pairs: list[Pair], chain: str) -> list[tuple[Runner, list[int], list[str]]]:
        """Return each network that has work, with the items that it reads and its texts for them."""
        if self.is_paired:
            texts = [f"<{heavy}>|<{light}>".replace("<>", "") for heavy, light in pairs]
            return [(self._runners[PAIRED], list(range(len(pairs))), texts)]
        inputs = []
        for side, kind in enumerate(CHAINS):
            if chain in (kind, PAIRED):
                rows = [row for row, pair in enumerate(pairs) if pair[side]]
                inputs.append((self._runner(kind), rows, [f"<{pairs[row][side]}>" for row in rows]))
        return inputs

    def _pairs(self, sequences: Sequences, chain: str) -> list[Pair]:
        """Check the items, and return each as a heavy and a light chain in upper case, with `*` for the unknown."""
        kinds = CHAINS if chain == PAIRED else (chain,)
        limits = [self.shape(kind).max_residues for kind in kinds]
        pairs = []
        for index, item in enumerate([sequences] if isinstance(sequences, str) else sequences):
            if chain == PAIRED and (isinstance(item, str) or not isinstance(item, Iterable) or len(item) != 2):
                raise InputError(f"item {index} is not a (heavy, light) tuple, which chain='paired' needs a list of")
            given = item if chain == PAIRED else (item,)
            cleaned = {kind: _clean(text, index, limit) for kind, text, limit in zip(kinds, given, limits, strict=True)}
            if not any(cleaned.values()):
                raise InputError(f"sequence {index} is {item!r}: each must be a string of amino acids")
            pairs.append((cleaned.get("heavy", ""), cleaned.get("light", "")))
        return pairs


def _clean(sequence: object, index: int, limit: int) -> str:
    if not isinstance(sequence, str):
        if isinstance(sequence, Iterable):
            raise InputError(f"sequence {index} is not a string of amino acids; tuples need chain='paired'")
        return ""
    if len(sequence) > limit:
        raise InputError(
            f"sequence {index} has {len(sequence)} residues and the model takes {limit}: "
            "restore_table cuts a chain to its V domain"
        )
    return checked_letters(sequence).upper().replace("X", "*")
