"""The ways to restore a damaged chain that are compared, and how their answers are scored."""

from collections.abc import Iterable, Mapping
from typing import Protocol

import numpy as np
import polars as pl
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cpdist

from ablang_airr.domain.reference import load_reference
from ablang_airr.domain.template import V_SLOTS
from ablang_airr.evaluation.chains import domains_of, with_gap_marked
from ablang_airr.letters import ALPHABET, BLANK, UNKNOWN, from_codes, to_codes
from ablang_airr.model.engine import Model
from ablang_airr.pipeline import Restoration
from ablang_airr.restore.options import Options
from ablang_airr.restore.readback import filled_places

GERMLINE = "nearest germline"


class LanguageModel(Protocol):
    """What is needed of a model to compare it."""

    def likelihoods(self, sequences: Iterable[str], chain: str) -> list[np.ndarray]: ...

    def seq_codings(self, sequences: Iterable[str], chain: str) -> np.ndarray: ...


Models = Mapping[str, LanguageModel]


def errors(answers: Iterable[str | None], damaged: pl.DataFrame) -> np.ndarray:
    """Return each answer's edit distance to the true chain. A skipped chain counts as left as it was."""
    texts = [answer or left for answer, left in zip(answers, damaged["damaged"], strict=True)]
    return cpdist(texts, damaged["sequence_aa"].to_list(), scorer=Levenshtein.distance).astype(np.int64)


def model_alone(model: LanguageModel, damaged: pl.DataFrame) -> list[str]:
    """Tell a model the gap's length, and take its best residue for each `X`, as the `ablang` package does."""
    marked = with_gap_marked(damaged).to_list()
    return [
        "".join(ALPHABET[best] if letter == "X" else letter for letter, best in zip(text, rows.argmax(1), strict=True))
        for text, rows in zip(marked, model.likelihoods(marked, damaged["chain"][0]), strict=True)
    ]


def nearest_germline(damaged: pl.DataFrame) -> list[str]:
    """Fill from the V allele that is most identical over the residues left, told the species and true numbering.

    Ties go to the first name. After Cys104, the genes are those that fit the whole chain; `X` stays where none covers.
    """
    reference, truth = load_reference(), domains_of(damaged)
    genes = reference.v.table.sort("allele", "species")
    gapped = to_codes(genes["protein"].to_list(), V_SLOTS)
    candidates = {key: rows["row"].to_numpy() for key, rows in genes.with_row_index("row").group_by("species", "locus")}
    loci = reference.v.table["locus"].gather(truth.v_alleles[:, 0])
    marked = to_codes(with_gap_marked(damaged).to_list(), truth.residues.shape[1])
    filled = np.where(marked == UNKNOWN, truth.germline(reference), marked)
    cuts = damaged.select(pl.col("sequence_aa").str.len_bytes() - pl.col("damaged").str.len_bytes()).to_series()
    answers = []
    for row, (key, imgt, cut) in enumerate(
        zip(zip(damaged["species"], loci, strict=True), damaged["imgt"], cuts, strict=True)
    ):
        positions = imgt.to_numpy()
        places = np.flatnonzero((positions <= V_SLOTS) & (positions % 1 == 0))
        columns, seen = positions[places].astype(int) - 1, marked[row, places]
        options = gapped[candidates.get(key, slice(None))]
        best = options[(options[:, columns] == seen).sum(1).argmax()]
        filled[row, places] = np.where(seen == UNKNOWN, best[columns].clip(max=UNKNOWN), seen)
        start = best[: int(positions[cut]) - 1] if cut else best[:0]
        answers.append(from_codes(np.concatenate([start[start != BLANK], filled[row, cut:]])[None])[0])
    return answers


def pipeline(model: Model, table: pl.DataFrame, evidence: Iterable[str]) -> pl.DataFrame:
    """Restore as users do. Each row is its own donor, unless the table has `subject_id`."""
    if "subject_id" not in table.columns:
        table = table.with_columns(subject_id=pl.int_range(pl.len()))
    return Restoration(model, Options(evidence)).added_columns(table)


def calibration_error(probabilities: np.ndarray, right: np.ndarray) -> float:
    """Return the expected calibration error, over ten bins of equal width."""
    bins = (probabilities * 10).astype(int).clip(0, 9)
    return float(np.abs(np.bincount(bins, probabilities - right)).sum() / len(right))


def residue_outcomes(restored: pl.DataFrame, truth: pl.Series) -> pl.DataFrame:
    """Return each filled residue's `evidence`, `probability`, and whether it is `right` (lined up at the end)."""
    filled = filled_places(restored.with_columns(truth=truth))
    from_end = pl.col("position") - 1 - pl.col("sequence_aa_restored").str.len_bytes().cast(pl.Int64)
    right = pl.col("sequence_aa_restored").str.slice(from_end, 1) == pl.col("truth").str.slice(from_end, 1)
    return filled.select("evidence", "probability", right=right)
