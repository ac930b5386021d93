"""Restoration as users run it, with each kind of evidence apart. Gene calls are withheld, except with relatives."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl
from sklearn.metrics import pairwise_distances_argmin

from ablang_airr.evaluation.chains import cut_through, hide_bases, some
from ablang_airr.evaluation.methods import (
    GERMLINE,
    Models,
    calibration_error,
    errors,
    model_alone,
    nearest_germline,
    pipeline,
    residue_outcomes,
)
from ablang_airr.evaluation.results import Result
from ablang_airr.model.engine import Model
from ablang_airr.restore.options import EVIDENCE

ALL = "all evidence"
_ROUNDS = 6


def _scores(setting: str, answers: Mapping[str, list[str]], damaged: pl.DataFrame) -> Iterator[Result]:
    for method, texts in answers.items():
        yield Result(
            "evidence", method, setting, 100 * errors(texts, damaged).sum() / damaged["n_missing"].sum(), len(damaged)
        )


def _calibration(setting: str, restored: pl.DataFrame, damaged: pl.DataFrame) -> Iterator[Result]:
    residues = residue_outcomes(restored, damaged["sequence_aa"])
    error = calibration_error(residues["probability"].to_numpy(), residues["right"].to_numpy())
    yield Result("calibration", "per residue", setting, error, len(damaged))
    right = errors(restored["sequence_aa_restored"], damaged) == 0
    error = calibration_error(restored["restore_confidence"].fill_null(0).to_numpy(), right)
    yield Result("calibration", "whole domain", setting, error, len(damaged))


def _by_evidence(model: Model, table: pl.DataFrame, subsets: list[tuple[str, ...]]) -> dict[str, list[str]]:
    return {" + ".join(kinds): pipeline(model, table, kinds)["sequence_aa_restored"].to_list() for kinds in subsets}


def missing_start(model: Model, chains: pl.DataFrame, rng: np.random.Generator) -> Iterator[Result]:
    """Cut proteins after a random IMGT position, each chain its own donor."""
    for low, high in ((1, 30), (31, 60)):
        damaged, setting = cut_through(chains, rng.integers(low, high + 1, len(chains))), f"cut at {low}-{high}"
        table = damaged.select(sequence_aa="damaged")
        restored = pipeline(model, table, EVIDENCE)
        answers = {GERMLINE: nearest_germline(damaged), **_by_evidence(model, table, [("germline",), ("model",)])}
        yield from _scores(setting, answers | {ALL: restored["sequence_aa_restored"].to_list()}, damaged)
        yield from _calibration(setting, restored, damaged)


def clipped_start(model: Model, chains: pl.DataFrame, rng: np.random.Generator) -> Iterator[Result]:
    """Clip the alignment but leave the read whole. What `read` gets right here is reading, not predicting."""
    damaged = cut_through(chains, rng.integers(1, 16, len(chains)))
    table = damaged.select(
        sequence="sequence_nt", sequence_alignment=pl.col("sequence_nt").str.slice(3 * pl.col("n_missing"))
    )
    answers = _by_evidence(model, table, [("model", "germline"), ("read",)])
    answers[ALL] = pipeline(model, table, EVIDENCE)["sequence_aa_restored"].to_list()
    yield from _scores("alignment clipped at 1-15, read whole", answers, damaged)


def unread_bases(model: Model, others: Models, chains: pl.DataFrame, rng: np.random.Generator) -> Iterator[Result]:
    """Set three bases to N. Other models get the translation, as the `ablang` package would."""
    damaged, setting = hide_bases(chains, 3, rng), "3 bases set to N"
    table = damaged.select(sequence="damaged_nt")
    restored = pipeline(model, table, EVIDENCE)
    answers = {name: model_alone(other, damaged) for name, other in others.items()}
    answers |= _by_evidence(model, table, [("model",), ("codon",), ("codon", "model")])
    yield from _scores(setting, answers | {ALL: restored["sequence_aa_restored"].to_list()}, damaged)
    yield from _calibration(setting, restored, damaged)


def with_relatives(model: Model, chains: pl.DataFrame, rng: np.random.Generator) -> Iterator[Result]:
    """Cut one member of each clone at IMGT 1-30, and leave its relatives whole. No two chains are identical.

    A clone is the heavy chains that share donor, V gene, J gene and CDR3.
    """
    calls = [name for name in ("v_call", "j_call") if name in chains.columns]
    clone = ["donor", *calls, "cdr3_aa"]
    distinct = some(chains, len(chains)).unique(["donor", "sequence_aa"], maintain_order=True).drop_nulls("cdr3_aa")
    members = distinct.filter(pl.len().over(clone) > 1).with_columns(turn=pl.int_range(pl.len()).over(clone))
    parts, answers, wholes = [], [], []
    for turn in range(min(_ROUNDS, members["turn"].n_unique())):
        chosen, rest = members.filter(turn=turn), members.filter(pl.col("turn") != turn)
        parts.append(cut_through(chosen, rng.integers(1, 31, len(chosen))))
        table = pl.concat([parts[-1].with_columns(sequence_aa="damaged"), rest], how="diagonal_relaxed")
        table = table.select("sequence_aa", *calls, subject_id=pl.col("donor").fill_null("unnamed"))
        subsets = _by_evidence(model, table, [("model", "germline"), ("lineage", "germline")])
        answers.append(pl.DataFrame(subsets).head(len(chosen)))
        wholes.append(pipeline(model, table, EVIDENCE).head(len(chosen)))
    if parts:
        damaged, restored, setting = pl.concat(parts), pl.concat(wholes), "cut at 1-30, relatives whole"
        found = {GERMLINE: nearest_germline(damaged), **pl.concat(answers).to_dict(as_series=False)}
        yield from _scores(setting, found | {ALL: restored["sequence_aa_restored"].to_list()}, damaged)
        yield from _calibration(setting, restored, damaged)


def back_in_place(model: Model, chains: pl.DataFrame, rng: np.random.Generator) -> Iterator[Result]:
    """Count the chains that, once cut at IMGT 1-30, are nearer to their own whole chain than to any other."""
    chains = chains.unique("sequence_aa", maintain_order=True)
    damaged, chain = cut_through(chains, rng.integers(1, 31, len(chains))), chains["chain"][0]
    restored = pipeline(model, damaged.select(sequence_aa="damaged"), EVIDENCE)["sequence_aa_restored"]
    whole = model.seq_codings(chains["sequence_aa"], chain)
    longest = model.shape(chain).max_residues
    for method, texts in (("as cut", damaged["damaged"]), ("restored", restored.fill_null(damaged["damaged"]))):
        nearest = pairwise_distances_argmin(model.seq_codings(texts.str.head(longest), chain), whole)
        yield Result(
            "embedding",
            method,
            "% nearest to own whole chain",
            100 * (nearest == np.arange(len(chains))).mean(),
            len(chains),
        )
