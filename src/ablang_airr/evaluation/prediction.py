"""Claims 2 and 3: how well, and how fast, models predict residues on their own, beside the germline."""

import time
from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from ablang_airr.domain.template import REGION_STARTS
from ablang_airr.evaluation.chains import cut_residues, cut_through, hide_residues
from ablang_airr.evaluation.methods import GERMLINE, Models, errors, model_alone, nearest_germline, pipeline
from ablang_airr.evaluation.results import Result
from ablang_airr.letters import to_codes
from ablang_airr.model.engine import Model

LONGEST_CUT = 30


def perplexity(models: Models, chains: pl.DataFrame, rng: np.random.Generator) -> Iterator[Result]:
    """Mask 15% of the residues at random, the same for each model, and time the pass."""
    places = [np.flatnonzero(rng.random(length) < 0.15) for length in chains["sequence_aa"].str.len_bytes()]
    masked, truth = hide_residues(chains, places)["damaged"].to_list(), to_codes(chains["sequence_aa"].to_list())
    for name, model in models.items():
        model.likelihoods(masked[:2], chains["chain"][0])  # Loads the weights.
        started = time.perf_counter()
        likelihoods = model.likelihoods(masked, chains["chain"][0])
        rate = len(chains) / (time.perf_counter() - started)
        true = np.concatenate([rows[at, codes[at]] for rows, at, codes in zip(likelihoods, places, truth, strict=True)])
        yield Result("models", name, "perplexity, 15% masked", float(np.exp(-np.log(true).mean())), len(chains))
        yield Result("models", name, "chains per second", rate, len(chains))


def _answers(models: Models, damaged: pl.DataFrame) -> dict[str, list[str]]:
    return {name: model_alone(model, damaged) for name, model in models.items()} | {GERMLINE: nearest_germline(damaged)}


def _percentages(table: str, answers: Mapping[str, list[str]], damaged: pl.DataFrame) -> Iterator[Result]:
    for method, texts in answers.items():
        wrong = 100 * pl.col("errors").sum() / pl.col("n_missing").sum()
        scores = damaged.with_columns(errors=errors(texts, damaged)).group_by("setting", maintain_order=True)
        for setting, value, count in scores.agg(wrong, pl.len()).iter_rows():
            yield Result(table, method, setting, value, count)


def first_fifteen(models: Models, chains: pl.DataFrame) -> Iterator[Result]:
    """The paper's main case: IMGT 1-15 missing."""
    damaged = cut_through(chains, 15).with_columns(setting=pl.lit("% wrong, IMGT 1-15 missing"))
    yield from _percentages("models", _answers(models, damaged), damaged)


def by_number_missing(models: Models, name: str, model: Model, chains: pl.DataFrame) -> Iterator[Result]:
    """Cut 1 to 30 residues. Models are told how many; `model` also goes through restoration, which is not."""
    counts = np.sort(np.arange(len(chains)) % LONGEST_CUT + 1)
    damaged = cut_residues(chains, counts).with_columns(setting=pl.col("n_missing").cast(pl.String))
    found = pipeline(model, damaged.select(sequence_aa="damaged"), ["model"])["sequence_aa_restored"].to_list()
    yield from _percentages("missing", _answers(models, damaged) | {f"{name}, length unknown": found}, damaged)


def by_region(models: Models, chains: pl.DataFrame, rng: np.random.Generator) -> Iterator[Result]:
    """Hide one residue in each region of each chain."""
    hidden, edges = [], [*REGION_STARTS.values(), 129]
    for imgt in chains["imgt"].to_list():
        bounds = np.searchsorted(np.floor(imgt), edges)
        hidden.append(rng.integers(bounds[:-1], np.maximum(bounds[1:], bounds[:-1] + 1)))
    damaged, places = hide_residues(chains, hidden), np.array(hidden)
    truth = np.take_along_axis(to_codes(chains["sequence_aa"].to_list()), places, 1)
    for method, texts in _answers(models, damaged).items():
        wrong = (np.take_along_axis(to_codes(texts), places, 1) != truth).mean(0)
        yield from (
            Result("regions", method, region, 100 * share, len(chains))
            for region, share in zip(REGION_STARTS, wrong, strict=True)
        )
