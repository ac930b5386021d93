"""Run every measurement on each species and chain, and write tables and figures."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from ablang_airr.errors import InputError
from ablang_airr.evaluation import evidence, figures, prediction, representation
from ablang_airr.evaluation.chains import some, whole_chains
from ablang_airr.evaluation.methods import Models
from ablang_airr.evaluation.results import Result
from ablang_airr.model.engine import Model
from ablang_airr.progress import Progress

PARTS = ("claims", "restoration", "all")
FEWEST_CHAINS = 30
_TITLES = {
    "models": "Models alone",
    "probes": "Probes of the seq-coding",
    "regions": "Ambiguous residues by region: % wrong",
    "evidence": "Restoration by evidence: errors per 100 missing residues",
    "calibration": "Expected calibration error",
    "embedding": "Truncated chains in the embedding",
}


def _claims(model: Model, others: Models, group: pl.DataFrame, size: int, umap: Path | None) -> Iterator[Result]:
    models, rng = {model.name: model, **others}, np.random.default_rng(0)
    distinct = group.unique("sequence_aa", maintain_order=True)
    yield from prediction.perplexity(models, distinct.head(size), rng)
    yield from prediction.first_fifteen(models, distinct.head(2 * size))
    yield from prediction.by_number_missing(models, model.name, model, distinct.head(size))
    yield from prediction.by_region(models, distinct.head(size), rng)
    probed = distinct.head(3 * size)
    vectors = {name: each.seq_codings(probed["sequence_aa"], group["chain"][0]) for name, each in models.items()}
    vectors[representation.KMERS] = representation.kmer_counts(probed)
    for name, matrix in vectors.items():
        yield from representation.probes(name, matrix, probed)
    if umap:
        figures.draw_umaps({name: vectors[name] for name in (model.name, representation.KMERS)}, probed, umap)


def _restoration(model: Model, others: Models, group: pl.DataFrame, size: int) -> Iterator[Result]:
    rng = np.random.default_rng(0)
    yield from evidence.missing_start(model, group.head(4 * size), rng)
    yield from evidence.back_in_place(model, group.head(size), rng)
    if len(reads := group.drop_nulls("sequence_nt").head(2 * size)):
        yield from evidence.clipped_start(model, reads.head(size), rng)
        yield from evidence.unread_bases(model, others, reads, rng)
    if group["chain"][0] == "heavy":
        yield from evidence.with_relatives(model, group, rng)


def evaluate(
    corpus: pl.DataFrame, model: Model, others: Models, part: str, size: int, folder: Path, progress: Progress
) -> pl.DataFrame:
    """Write `results.tsv`, `report.md` and the figures to a folder, and return the results. See `PARTS`."""
    chains = whole_chains(corpus.filter(pl.col("chain").is_in(model.chains)))
    by_kind = some(chains, len(chains)).partition_by("species", "chain", as_dict=True)
    groups = {key: by_kind[key] for key in sorted(by_kind) if by_kind[key]["sequence_aa"].n_unique() >= FEWEST_CHAINS}
    if not groups:
        raise InputError(f"evaluation needs {FEWEST_CHAINS} whole chains of one species and kind; the input has fewer")
    advance, rows = progress("Evaluating", len(groups)), []
    pictured = max(groups, key=lambda key: (key[1] == "heavy", len(groups[key])))
    for key, group in groups.items():
        if part != "restoration":
            umap = folder / "umap.png" if key == pictured else None
            rows += [(*key, *result) for result in _claims(model, others, group, size, umap)]
        if part != "claims":
            rows += [(*key, *result) for result in _restoration(model, others, group, size)]
        advance(1)
    results = pl.DataFrame(rows, ["species", "chain", *Result._fields], orient="row")
    results.write_csv(folder / "results.tsv", separator="\t", float_precision=4)
    report = f"# Evaluation of {model.name}\n\n{as_markdown(results)}"
    if part != "restoration":
        figures.draw_errors(results, folder / "errors.png")
        report += f"## Figures\n\n![Errors](errors.png)\n\nUMAP of {' '.join(pictured)} chains:\n\n![UMAP](umap.png)\n"
    (folder / "report.md").write_text(report, encoding="utf-8")
    return results


def as_markdown(results: pl.DataFrame) -> str:
    """Lay results out with a column per species and chain."""
    shown = results.with_columns(
        group=pl.concat_str("species", "chain", separator=" "),
        value=pl.col("value").map_elements(lambda value: f"{value:.{0 if value >= 200 else 3}f}", pl.String),
    )
    text = ""
    for name, title in _TITLES.items():
        rows = shown.filter(table=name).with_columns(order=pl.int_range(pl.len()))
        if rows.is_empty():
            continue
        rows = rows.sort(pl.col("order").min().over("setting"), "order")
        wide = rows.pivot("group", index=["setting", "method"], values="value").fill_null("")
        lines = [wide.columns, ["---"] * wide.width, *wide.rows()]
        text += f"## {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines) + "\n"
    return text
