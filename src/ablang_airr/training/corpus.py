"""Training chains, streamed from Parquet to a memory-mapped file of tokens."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ablang_airr.errors import InputError
from ablang_airr.model.tokens import checked_letters, encode

_LABELS = ("species", "source", "donor", "v_call", "cdr3_aa")
_VALIDATION_SHARE = 0.02


@dataclass(frozen=True)
class Corpus:
    """Residues stay on disk; memory holds a few numbers per chain."""

    tokens: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray
    species: np.ndarray
    donor: np.ndarray
    clone: np.ndarray
    gene: np.ndarray
    """Numbered from 0; -1 where unknown."""
    identity: np.ndarray
    held_out: np.ndarray
    digest: str

    def residues(self, rows: np.ndarray) -> np.ndarray:
        """Return those chains' tokens, end to end."""
        spans = zip(self.starts[rows], self.lengths[rows], strict=True)
        return np.concatenate([self.tokens[start : start + length] for start, length in spans])


def _key(*columns: pa.Array) -> np.ndarray:
    joined = pc.binary_join_element_wise(*columns, "/").to_pylist()
    return np.frombuffer(b"".join(hashlib.blake2b(text.encode(), digest_size=8).digest() for text in joined), np.uint64)


def _batches(paths: Sequence[Path], chain: str, max_residues: int) -> Iterator[pa.RecordBatch]:
    for path in paths:
        file = pq.ParquetFile(path)
        wanted = [name for name in ("sequence_aa", "chain", "v_identity_aa", *_LABELS) if name in file.schema.names]
        for batch in file.iter_batches(columns=wanted):
            length = pc.utf8_length(batch["sequence_aa"])
            fits = pc.and_(pc.greater(length, 0), pc.less_equal(length, max_residues))
            batch = batch.filter(pc.and_(pc.equal(batch["chain"], chain), fits))
            if len(batch):
                yield batch


def _column(batch: pa.RecordBatch, name: str, kind: pa.DataType) -> pa.Array:
    return batch[name].cast(kind) if name in batch.schema.names else pa.nulls(len(batch), kind)


def read_corpus(
    paths: Sequence[Path], chain: str, max_residues: int, validation_donors: Sequence[str], spill: IO[bytes]
) -> Corpus:
    """Read Parquet files that have `sequence_aa` and `chain`, writing their tokens to `spill`.

    Validation takes the named donors (`donor` or `source/donor`), or else a share of the clones.
    """
    parts: list[dict[str, np.ndarray]] = []
    digest, unseen_donors = hashlib.sha256(), set(validation_donors)
    for batch in _batches(paths, chain, max_residues):
        tokens = encode([checked_letters(text) for text in batch["sequence_aa"].to_pylist()]).tobytes()
        spill.write(tokens)
        digest.update(tokens)
        species, source, donor, gene, cdr3 = (_column(batch, name, pa.string()).fill_null("") for name in _LABELS)
        cdr3 = pc.if_else(pc.equal(cdr3, ""), batch["sequence_aa"].cast(pa.string()), cdr3)
        held_out = np.zeros(len(batch), bool)
        for names in (donor, pc.binary_join_element_wise(source, donor, "/")):
            held_out |= pc.is_in(names, pa.array(validation_donors, pa.string())).to_numpy(zero_copy_only=False)
            unseen_donors -= set(names.unique().to_pylist())
        part = {
            "lengths": pc.utf8_length(batch["sequence_aa"]).to_numpy().astype(np.int16),
            "species": _key(species),
            "donor": _key(species, source, donor),
            "clone": _key(species, source, donor, gene, cdr3),
            "gene": _key(species, gene) * pc.not_equal(gene, "").to_numpy(zero_copy_only=False),
            "identity": _column(batch, "v_identity_aa", pa.float32()).to_numpy(zero_copy_only=False),
            "held_out": held_out,
        }
        parts.append(part)
    if not parts:
        raise InputError(f"the training files hold no whole {chain} chain of at most {max_residues} residues")
    if unseen_donors:
        raise InputError(f"validation donor {min(unseen_donors)!r} has no {chain} chain in the training files")

    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    columns["gene"] = np.unique(np.append(columns["gene"], np.uint64(0)), return_inverse=True)[1][:-1] - 1
    if not validation_donors:
        clones = np.unique(columns["clone"])
        columns["held_out"] = columns["clone"] <= clones[int(len(clones) * _VALIDATION_SHARE)]
    if columns["held_out"].all():
        raise InputError(f"no {chain} chain is left to train on once validation has its share; give more data")
    digest.update(columns["held_out"].tobytes())
    spill.flush()
    starts = np.cumsum(columns["lengths"], dtype=np.int64) - columns["lengths"]
    return Corpus(tokens=np.memmap(spill, np.uint8, "r"), starts=starts, digest=digest.hexdigest(), **columns)
