"""Run every measurement on each species and chain, and write tables and figures."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import polars as pl

from ablang_airr.errors import InputError
from ablang_airr.evaluation import evidence, figures, prediction, representation
from ablang_airr.evaluation.chains import some, whole_chains
from ablang_airr.evaluation.methods import LanguageModel
from ablang_airr.evaluation.results import Result
from ablang_airr.model.engine import Model
from ablang_airr.progress import Progress

FEWEST_CHAINS = 30
_TITLES = {
    "models": "Models alone",
    "probes": "Probes of the seq-coding",
    "regions": "Ambiguous residues by region: % wrong",
    "evidence": "Restoration by evidence: errors per 100 missing residues",
    "calibration": "Expected calibration error",
    "embedding": "Truncated chains in the embedding",
}


def _measure(model: Model, others: Mapping[str, LanguageModel], group: pl.DataFrame, size: int) -> Iterator[Result]:
    models, rng = {model.name: model, **others}, np.random.default_rng(0)
    distinct = group.unique("sequence_aa", maintain_order=True)
    yield from prediction.perplexity(models, distinct.head(size), rng)
    yield from prediction.first_fifteen(models, distinct.head(2 * size))
    yield from prediction.by_number_missing(models, model.name, model, distinct.head(size))
    yield from prediction.by_region(models, distinct.head(size), rng)
    yield from evidence.missing_start(model, distinct.head(4 * size), rng)
    yield from evidence.back_in_place(model, distinct.head(size), rng)
    if len(reads := distinct.drop_nulls("sequence_nt").head(2 * size)):
        yield from evidence.unread_bases(model, others, reads, rng)
    if group["chain"][0] == "heavy":
        yield from evidence.with_relatives(model, group, rng)


def evaluate(
    corpus: pl.DataFrame, model: Model, others: Mapping[str, LanguageModel], size: int, folder: Path, progress: Progress
) -> pl.DataFrame:
    """Write `results.tsv`, `report.md` and the figures to a folder, and return the results."""
    chains = whole_chains(corpus.filter(pl.col("chain").is_in(list(model.weights))))
    groups = [
        group for group in some(chains, len(chains)).partition_by("species", "chain") if len(group) >= FEWEST_CHAINS
    ]
    if not groups:
        raise InputError(f"evaluation needs {FEWEST_CHAINS} whole chains of one species and kind; the input has fewer")
    groups.sort(key=lambda group: (group["species"][0], group["chain"][0]))
    advance, tables = progress("Evaluating", len(groups)), []
    for group in groups:
        species, chain = group["species"][0], group["chain"][0]
        probed = group.unique("sequence_aa", maintain_order=True).head(3 * size)
        vectors = {
            name: each.seq_codings(probed["sequence_aa"], chain) for name, each in {model.name: model, **others}.items()
        }
        vectors[representation.KMERS] = representation.kmer_counts(probed)
        rows = [result for name, matrix in vectors.items() for result in representation.probes(name, matrix, probed)]
        rows += _measure(model, others, group, size)
        tables.append(
            pl.DataFrame(rows, Result._fields, orient="row").select(
                pl.lit(species).alias("species"), pl.lit(chain).alias("chain"), pl.all()
            )
        )
        if group is groups[0]:
            shown = {name: vectors[name] for name in (model.name, representation.KMERS)}
            figures.draw_umaps(shown, probed, folder / "umap.png")
        advance(1)
    results = pl.concat(tables)
    results.write_csv(folder / "results.tsv", separator="\t", float_precision=4)
    figures.draw_errors(results, folder / "errors.png")
    pictured = f"{groups[0]['species'][0]} {groups[0]['chain'][0]} chains"
    pictures = f"## Figures\n\n![Errors](errors.png)\n\nUMAP of {pictured}:\n\n![UMAP](umap.png)\n"
    (folder / "report.md").write_text(
        f"# Evaluation of {model.name}\n\n{as_markdown(results)}{pictures}", encoding="utf-8"
    )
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
        rows = rows.sort(pl.col("order").min().over("setting"), "order")
        wide = rows.pivot("group", index=["setting", "method"], values="value").fill_null("")
        lines = [wide.columns, ["---"] * wide.width, *wide.rows()]
        text += f"## {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines) + "\n"
    return text
