"""Fit the restoration rule's weights to the bundled model, on donors that the model was not trained on.

    python scripts/fit_rule.py train.parquet oas_paired_woodruff_naive.csv.gz oas_paired_woodruff_asc.csv.gz

The files after the corpus are a training donor's reads with their duplicates, for the whole-domain probability.
Mouse is left out, so that calibration can be tested on a species that the fit never saw.
"""

import argparse
import json
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import polars as pl
from scipy.optimize import minimize

from ablang_airr.domain.find import search
from ablang_airr.domain.reference import RELEASE, Reference, bundled_genes, load_reference
from ablang_airr.domain.sources import STATED
from ablang_airr.evaluation.chains import cut_through, hide_residues, some, whole_chains
from ablang_airr.letters import to_codes
from ablang_airr.model.engine import Model
from ablang_airr.model.loading import load_model
from ablang_airr.restore import rule
from ablang_airr.restore.clones import Members, describe_members
from ablang_airr.restore.fill import gather_evidence
from ablang_airr.restore.gaps import Gaps
from ablang_airr.restore.links import link
from ablang_airr.restore.options import Options
from ablang_airr.tables.corpus import corpus_rows
from ablang_airr.tables.read import read_blocks
from ablang_airr.training.recipes import COMPACT_VALIDATION_DONORS

START = rule.Weights(0.6, 0.4, 1, 1, 0, 1, 0, 1, 1)
Sample = tuple[rule.Evidence, np.ndarray, np.ndarray]


def damage(chains: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Cut most chains at IMGT 1-30, some at 31-60, and scatter unknown residues in the rest."""
    short, long, scattered = np.split(np.arange(len(chains)), [len(chains) * 5 // 10, len(chains) * 7 // 10])
    places = [rng.choice(length, 3, replace=False) for length in chains[scattered]["sequence_aa"].str.len_bytes()]
    parts = [
        cut_through(chains[short], rng.integers(1, 31, len(short))),
        cut_through(chains[long], rng.integers(31, 61, len(long))),
        hide_residues(chains[scattered], places),
    ]
    return pl.concat(parts, how="diagonal_relaxed")


def sample(damaged: pl.DataFrame, whole: pl.DataFrame, reference: Reference, model: Model) -> Sample:
    """Return the evidence, true residue and chain of each gap. `whole` chains may serve as relatives."""
    table = pl.concat([damaged.select("donor", text="damaged"), whole.select("donor", text="sequence_aa")])
    domains = search(reference, table, pl.col("text"), pl.lit(STATED))
    labels = describe_members(domains).with_columns(table["donor"], clone=None, cell=None)
    labels = labels.with_columns(pl.lit(None, pl.String).alias(name) for name in ("v_call", "j_call", "junction"))
    links = link(Members(labels, domains.observed), reference, lineage=True, paired=False)
    rows = np.flatnonzero(domains.lengths[: len(damaged)] == damaged["sequence_aa"].str.len_bytes().to_numpy())
    gaps = Gaps.of(domains[rows], domains[rows].germline(reference))
    evidence = gather_evidence(gaps, reference, model, links[rows], Options())
    return evidence, gaps.at(to_codes(damaged["sequence_aa"][rows].to_list())), gaps.rows


def loss(samples: list[Sample], weights: rule.Weights) -> float:
    """The mean negative log-probability of the true residues."""
    true = [rule.combine(evidence, weights)[np.arange(len(truth)), truth] for evidence, truth, _ in samples]
    return float(-np.log(np.concatenate(true).astype(np.float64) + 1e-5).mean())


def fit(samples: list[Sample], weights: rule.Weights, names: list[str]) -> rule.Weights:
    """Adjust the named weights."""

    def adjusted(values: np.ndarray) -> rule.Weights:
        return replace(weights, **dict(zip(names, map(float, values), strict=True)))

    first = [getattr(weights, name) for name in names]
    best = minimize(
        lambda values: loss(samples, adjusted(values)), first, method="L-BFGS-B", options={"eps": 1e-3, "ftol": 1e-6}
    )
    print(f"{names}: loss {loss(samples, weights):.5f} to {best.fun:.5f}")
    return adjusted(best.x)


def without(samples: list[Sample], source: str) -> list[Sample]:
    """Silence one source."""
    silent = [replace(evidence, **{source: getattr(evidence, source) * np.nan}) for evidence, _, _ in samples]
    return [(evidence, *rest) for evidence, (_, *rest) in zip(silent, samples, strict=True)]


def fit_dependence(samples: list[Sample], weights: rule.Weights) -> rule.Weights:
    """Fit the whole-domain probability to whether whole domains came out right."""
    chosen = [(evidence, rule.combine(evidence, weights), truth, rows) for evidence, truth, rows in samples]

    def adjusted(values: np.ndarray) -> rule.Weights:
        return replace(weights, dependence=float(values[0]), dependence_if_unmutated=float(values[1]))

    def domain_loss(values: np.ndarray) -> float:
        total = 0.0
        for evidence, probabilities, truth, rows in chosen:
            count = rows.max() + 1
            confidence = rule.whole_domain(evidence, rows, probabilities.max(1), count, adjusted(values))
            right = np.bincount(rows, probabilities.argmax(1) != truth, count) == 0
            total -= np.log(np.where(right, confidence, 1 - confidence) + 1e-4).sum()
        return total

    return adjusted(minimize(domain_loss, [0.8, 0.5], bounds=[(0.05, 1.5)] * 2, options={"eps": 1e-3}).x)


def main() -> None:
    """Rewrite the bundled weights."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("reads", type=Path, nargs="+")
    arguments = parser.parse_args()
    corpus = pl.read_parquet(arguments.corpus).with_columns(donor=pl.concat_str("source", "donor", separator="/"))
    chains = whole_chains(corpus.filter(pl.col("donor").is_in(COMPACT_VALIDATION_DONORS), pl.col("species") != "mouse"))
    rng, model, reference = np.random.default_rng(0), load_model(), load_reference()
    # Without its own germlines, the rhesus stands for a species that the table lacks.
    others = bundled_genes().filter(pl.col("species") != "rhesus")
    unlisted = Reference(others, others.filter("guide"), reference.statistics, RELEASE)
    alone = [
        sample(damage(part, rng).with_columns(donor=pl.lit(None, pl.String)), chains.clear(), genes, model)
        for part, genes in ((some(chains, 8000), reference), (some(chains.filter(species="rhesus"), 300), unlisted))
    ]
    heavy = some(chains.filter(chain="heavy"), len(chains))
    clonal = (
        heavy.select(pl.len().over("donor", "v_call", pl.col("cdr3_aa").str.slice(2, 6)) > 1).to_series().arg_true()
    )
    related = [
        sample(damage(heavy[clonal[start::2]], rng), heavy[clonal[1 - start :: 2]], reference, model)
        for start in (0, 1)
    ]

    weights = fit(alone, START, ["model", "germline", "model_alone", "load"])
    weights = fit(without(alone, "germline"), weights, ["model_alone"])
    weights = fit(without(alone, "model"), weights, ["germline_alone"])
    weights = fit(related, weights, ["lineage_gain", "lineage_shift"])
    reads = pl.concat(corpus_rows(block, path.name) for path in arguments.reads for block in read_blocks(path))
    lone_reads = damage(whole_chains(some(reads, 3000)), rng).with_columns(donor=pl.lit(None, pl.String))
    weights = fit_dependence([*alone, *related, sample(lone_reads, chains.clear(), reference, model)], weights)
    rounded = {name: round(value, 3) for name, value in asdict(weights).items()}
    rule.WEIGHTS_FILE.write_text(json.dumps(rounded, indent=1) + "\n")
    print(rounded)


if __name__ == "__main__":
    main()
