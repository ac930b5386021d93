"""Fill domains, and write the fields of the data contract."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ablang_airr.domain.domains import Domains, Outcome
from ablang_airr.domain.reference import Reference
from ablang_airr.domain.translate import UNREAD_CODON
from ablang_airr.letters import UNKNOWN, from_codes
from ablang_airr.restore import rule
from ablang_airr.restore.codon import codon_likelihoods
from ablang_airr.restore.gaps import Gaps
from ablang_airr.restore.germline import germline_probabilities, looks_unmutated, mutation_load
from ablang_airr.restore.language_model import model_probabilities
from ablang_airr.restore.lineage import inherited_probabilities
from ablang_airr.restore.links import Links
from ablang_airr.restore.options import Options

if TYPE_CHECKING:
    from ablang_airr.model.engine import Model

_DIGITS = 4


def gather_evidence(gaps: Gaps, reference: Reference, model: "Model", links: Links, options: Options) -> rule.Evidence:
    """Ask each kind of evidence that the options allow."""
    silent = np.full((len(gaps), UNKNOWN), np.nan, np.float32)
    codon = codon_likelihoods(gaps, reference) if "codon" in options.evidence else silent
    undecided = (codon > 0).sum(1) != 1
    return rule.Evidence(
        model=model_probabilities(gaps, model, undecided, links) if "model" in options.evidence else silent,
        germline=germline_probabilities(gaps, reference) if "germline" in options.evidence else silent,
        codon=codon,
        lineage=inherited_probabilities(gaps, links.relatives, links.observed),
        mutation_load=mutation_load(gaps),
        unmutated=looks_unmutated(gaps, reference),
    )


def fill(domains: Domains, reference: Reference, model: "Model", links: Links, options: Options) -> pl.DataFrame:
    """Return the added fields of each row."""
    usable = np.flatnonzero(domains.outcome <= Outcome.from_calls)
    outcomes = pl.DataFrame({"outcome": np.array([outcome.name for outcome in Outcome])[domains.outcome]})
    domains = domains[usable]
    if "read" not in options.evidence:
        domains.residues, domains.codons[domains.clipped] = domains.observed, UNREAD_CODON
        domains.clipped[:] = False
    germline = domains.germline(reference)
    gaps = Gaps.of(domains, germline)
    evidence = gather_evidence(gaps, reference, model, links[usable], options)
    weights = rule.fitted_weights()
    probabilities = rule.combine(evidence, weights)
    from_calls = domains.outcome == Outcome.from_calls
    # The call is all that is known of such a row, so it gets the called allele, not a blend of likely ones.
    called = from_calls[gaps.rows] & (gaps.at(germline) < UNKNOWN)
    chosen = np.where(called, gaps.at(germline), probabilities.argmax(1))
    probability = probabilities[np.arange(len(gaps)), chosen].astype(np.float64)
    letter = np.where(called, np.uint8(ord("g")), rule.deciding_letters(evidence, chosen))
    filled = (letter > 0) & (probability >= options.min_confidence)

    restored = domains.residues.copy()
    restored[gaps.rows[filled], gaps.places[filled]] = chosen[filled]
    read_rows, read_places = np.nonzero(domains.clipped)
    fills = pl.DataFrame(
        {
            "row": usable[np.concatenate([gaps.rows[filled], read_rows])],
            "position": np.concatenate([gaps.places[filled], read_places]) + 1,
            "letter": np.concatenate([letter[filled], np.full(len(read_rows), ord("r"), np.uint8)]),
            "probability": np.concatenate([probability[filled], np.ones(len(read_rows))]),
        }
    )
    own = domains.observed
    confidence = rule.whole_domain(evidence, gaps.rows, probability, len(domains), weights) * domains.length_probability
    answers = pl.DataFrame(
        {
            "row": usable,
            "sequence_aa_restored": pl.Series(from_codes(restored), dtype=pl.String),
            "whole": ~(own == UNKNOWN).any(1),
            "restore_confidence": np.where(from_calls, np.nan, confidence),
            "germline_fill_aa": pl.Series(from_codes(np.where(own == UNKNOWN, germline, own)), dtype=pl.String),
            "germline_fill_v_call": reference.v.table["allele"].gather(domains.v_alleles[:, 0]),
            "germline_fill_j_call": reference.j.table["allele"].gather(domains.j_alleles[:, 0]),
            "germline_fill_identity": np.where(from_calls, np.nan, gaps.comparison.identity),
        }
    )
    return _fields(outcomes, answers, fills)


def _fields(outcomes: pl.DataFrame, answers: pl.DataFrame, fills: pl.DataFrame) -> pl.DataFrame:
    letters = {ord(letter): letter for letter in "rclmg"}
    lists = (
        fills.sort("row", "position")
        .group_by("row")
        .agg(
            pl.col("position").cast(pl.String).str.join(","),
            pl.col("letter").replace_strict(letters, return_dtype=pl.String).str.join(""),
            pl.col("probability").round(_DIGITS).cast(pl.String).str.join(","),
        )
    )
    table = outcomes.with_columns(row=pl.int_range(pl.len(), dtype=pl.Int64))
    table = table.join(answers.join(lists, on="row", how="left"), on="row", how="left", maintain_order="left")
    has_domain = pl.col("sequence_aa_restored").is_not_null()
    found = pl.when("whole").then(pl.lit("complete")).otherwise(pl.lit("restored"))
    return table.select(
        "sequence_aa_restored",
        pl.when(outcome=Outcome.found.name).then(found).otherwise("outcome").alias("restore_status"),
        pl.when(has_domain).then("[" + pl.col("position").fill_null("") + "]").alias("restore_positions"),
        pl.col("letter").alias("restore_evidence"),
        pl.when(has_domain).then("[" + pl.col("probability").fill_null("") + "]").alias("restore_probabilities"),
        pl.col("restore_confidence").fill_nan(None).round(_DIGITS),
        pl.col("germline_fill_aa", "germline_fill_v_call", "germline_fill_j_call"),
        pl.col("germline_fill_identity").fill_nan(None).round(_DIGITS),
    )
