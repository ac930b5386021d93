"""Measure restoration and clustering on real repertoires that `evaluate` cannot take.

    python benchmarks/real_files.py FOLDER

FOLDER holds the public files named below and in `docs/evaluation.md`.
"""

import argparse
import warnings
from collections import Counter
from pathlib import Path

import anndata
import numpy as np
import polars as pl
import scanpy as sc
import scirpy as ir
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.neighbors import NearestNeighbors

import ablang_airr as ab
from ablang_airr.cells.convert import to_table
from ablang_airr.cells.repertoire import Repertoire
from ablang_airr.evaluation.chains import cut_through, some, whole_chains
from ablang_airr.evaluation.methods import errors, nearest_germline, pipeline
from ablang_airr.restore.options import EVIDENCE
from ablang_airr.tables.chains import chain_table
from ablang_airr.tables.read import read_blocks

MODEL = ab.load_model()
QUICK = ["read", "codon", "germline"]
ROUNDS, LARGE_CLONE = 6, 10


def table(path: Path) -> pl.DataFrame:
    """Read a whole table."""
    return pl.concat(read_blocks(path))


def coverage(folder: Path) -> None:
    """Count the productive antibody rows that get a domain."""
    total: Counter[str] = Counter()
    for path in sorted(path for path in folder.iterdir() if {".tsv", ".csv", ".tab"} & set(path.suffixes)):
        if path.stem != "MANIFEST":
            rows = table(path)
            chains = chain_table(rows).hstack(ab.restore_table(rows, evidence=QUICK).select("restore_status"))
            statuses = Counter(chains.filter("productive", pl.col("locus").str.starts_with("IG"))["restore_status"])
            total += statuses
            if skipped := {
                name: n for name, n in statuses.items() if name not in ("complete", "restored", "from_calls")
            }:
                print(f"{path.name}: of {statuses.total()} productive IG rows, skipped {skipped}")
    print(f"all files: {dict(total)} of {total.total()}")


def clones(path: Path) -> None:
    """Cut one member of each clone and leave the others as read. Only residues that the read held are scored."""
    rows = ab.restore_table(table(path), evidence=QUICK)
    donor = pl.col("subject") if "subject" in rows.columns else pl.lit("one")
    rows = rows.filter(pl.col("germline_fill_v_call").str.starts_with("IGH")).select(
        "clone_id",
        subject_id=donor,
        sequence_aa="sequence_aa_restored",
        unread=pl.col("restore_positions").str.json_decode(pl.List(pl.Int64)),
        species=pl.lit("human"),
    )
    # Keep the chains that lack at most a start, of up to 10 residues.
    rows = rows.filter(pl.col("unread").list.max().fill_null(0) == pl.col("unread").list.len())
    rows = rows.with_columns(unread=pl.col("unread").list.len()).filter(pl.col("unread") <= 10)
    distinct = some(whole_chains(rows), len(rows)).unique(["subject_id", "sequence_aa"], maintain_order=True)
    clone, rng, scores = ["subject_id", "clone_id"], np.random.default_rng(0), []
    members = distinct.with_columns(size=pl.len().over(clone), turn=pl.int_range(pl.len()).over(clone)).filter(
        pl.col("size") > 1
    )
    for turn in range(ROUNDS):
        chosen, rest = members.filter(turn=turn), members.filter(pl.col("turn") != turn)
        damaged = cut_through(chosen, rng.integers(chosen["unread"].to_numpy() + 2, 31))
        as_read = rest.with_columns(damaged=pl.col("sequence_aa").str.slice("unread"))
        given = pl.concat([part.select(*clone, sequence_aa="damaged") for part in (damaged, as_read)])
        answers = {"germline": pl.Series(nearest_germline(damaged))}
        answers["ours"] = pipeline(MODEL, given, EVIDENCE)["sequence_aa_restored"].head(len(damaged))
        truth = damaged.with_columns(pl.col("sequence_aa").str.slice("unread"))
        counts = {
            name: errors(truth.select(pl.lit(texts).str.slice("unread")).to_series(), truth)
            for name, texts in answers.items()
        }
        scores.append(damaged.select("size", missing=pl.col("n_missing") - pl.col("unread"), **counts))
    for smallest in (2, LARGE_CLONE):
        part = pl.concat(scores).filter(pl.col("size") >= smallest)
        _, missing, germline, ours = part.sum().row(0)
        print(
            f"{path.name}, clones of {smallest} or more: {len(part)} chains; errors per 100 residues: germline "
            f"{100 * germline / missing:.2f}, ours {100 * ours / missing:.2f}; ratio {ours / germline:.2f}"
        )


def leiden(adata: anndata.AnnData) -> np.ndarray:
    """Cluster with scanpy's defaults."""
    sc.pp.neighbors(adata, use_rep="X_ablang")
    sc.tl.leiden(adata, flavor="igraph", n_iterations=2)
    return adata.obs["leiden"].to_numpy()


def clusters(path: Path) -> None:
    """See what neighbours share, and whether truncating half the cells shows in the clusters."""
    adata = anndata.read_h5ad(path)
    ab.tl.embed(adata, model=MODEL)
    paired = (adata.obs["ablang_chains"] == "paired").to_numpy()
    genes = ir.get.airr(adata, "v_call", "VDJ_1")[paired].astype(str).str.split("*").str[0].to_numpy()
    heavy = adata.obsm["X_ablang"][paired, : MODEL.shape("heavy").hidden_size]
    nearest = NearestNeighbors(n_neighbors=1).fit(heavy).kneighbors()[1][:, 0]
    sc.pp.neighbors(adata, use_rep="X_ablang")
    print(f"nearest neighbour by heavy block shares the V gene: {(genes[nearest] == genes).mean():.1%}")
    print(
        f"paired cells' neighbours that lack a chain: {np.mean(~paired[adata.obsp['distances'][paired].indices]):.2%}"
    )

    rows, rng = to_table(Repertoire(adata[paired])).drop_nulls("sequence_aa_restored"), np.random.default_rng(0)
    chains = whole_chains(rows.select("cell_id", "duplicate_count", sequence_aa="sequence_aa_restored"))
    cut_cells = rng.permutation(adata.obs_names[paired].to_numpy())[::2].tolist()
    damaged = cut_through(chains, rng.integers(1, 31, len(chains)) * chains["cell_id"].is_in(cut_cells).to_numpy())
    cells = ab.io.read_airr(damaged.select("cell_id", "duplicate_count", sequence_aa="damaged"))
    ab.tl.embed(cells, model=MODEL)
    score = adjusted_mutual_info_score(cells.obs_names.isin(cut_cells), leiden(cells))
    print(f"adjusted mutual information of Leiden and truncation: {score:.4f}")


def cost_of_calls(contigs: Path, full: Path) -> None:
    """Compare chains made from gene calls with the same contigs in full."""
    guessed = ab.restore_table(table(contigs)).select(sequence_id="contig_id", damaged="sequence_aa_restored")
    truth = ab.restore_table(table(full)).select("sequence_id", sequence_aa="sequence_aa_restored")
    both = guessed.join(truth, on="sequence_id")
    wrong = errors(both["damaged"], both)
    print(
        f"from_calls: {len(both)} chains, {wrong.mean():.1f} residues wrong on average, {(wrong == 0).mean():.0%} exact"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    warnings.simplefilter("ignore", anndata.ExperimentalFeatureWarning)
    coverage(folder)
    cost_of_calls(folder / "10x_human_pbmc1k_contigs.csv", folder / "10x_human_pbmc1k.tsv.gz")
    clones(folder / "changeo_bulk_dengue_d13.tsv.gz")
    clones(folder / "immcantation_flu_sc.tsv.gz")
    clusters(folder / "cyclo2_celltypes.h5ad")
