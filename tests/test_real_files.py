"""Real repertoires, where the shared folder is present. Expected values are read from its README, not kept here."""

import re

import anndata
import awkward as ak
import mudata
import numpy as np
import polars as pl
import pytest
import scanpy as sc
import scirpy as ir
from helpers import SHARED, needs_shared, read_text, restore
from sklearn.neighbors import NearestNeighbors

import ablang_airr as ab
from ablang_airr.tables.chains import chain_table
from ablang_airr.tables.read import read_blocks

pytestmark = needs_shared
FOLDER = SHARED / "repertoires"
TABLES = sorted(path.name for path in FOLDER.glob("*") if re.search(r"[a-z0-9]\.(tsv|csv|tab)", path.name))


def table(name):
    return pl.concat(read_blocks(FOLDER / name))


@pytest.mark.parametrize(
    ("letter", "name", "predicted"),
    [
        ("A", "changeo_bulk_dengue_d13.tsv.gz", 8),
        ("B", "10x_human_pbmc1k.tsv.gz", 0),
        ("C", "oas_paired_woodruff_asc.csv.gz", 0),
    ],
)
def test_expected_values(letter, name, predicted):
    pattern = rf"^{letter}\. `[^`]+`, [a-z ]*`([^`]+)`.*\n`([A-Z]+)`"
    sequence_id, residues = re.search(pattern, (FOLDER / "README.md").read_text(), re.MULTILINE).groups()
    row = restore(table(name).filter(sequence_id=sequence_id)).row(0, named=True)
    assert row["sequence_aa_restored"] == "EVQLVESG"[:predicted] + residues
    assert len((row["restore_evidence"] or "").replace("r", "")) == predicted


@pytest.mark.parametrize("name", TABLES)
def test_every_table(cli, tmp_path, name):
    given = table(name)
    status, printed = cli("restore", FOLDER / name, "-o", tmp_path / "out.tsv", "--evidence", "read,codon,germline")
    assert status == 0, printed
    rows = pl.concat(read_blocks(tmp_path / "out.tsv"))
    assert rows[given.columns].equals(given)
    chains = chain_table(given).hstack(rows.select("restore_status"))
    assert set(chains.filter(pl.col("locus").str.starts_with("TR"))["restore_status"]) <= {"not_antibody"}
    statuses = chains.filter(
        "productive", pl.col("locus").str.starts_with("IG"), pl.col("restore_status") != "too_short"
    )["restore_status"]
    assert (~statuses.is_in(["complete", "restored", "from_calls"])).sum() <= max(1, 0.02 * len(statuses))


def test_the_same_contigs_by_every_route():
    contigs = table("10x_human_pbmc1k.tsv.gz")
    domains = [restore(contigs.select(name))["sequence_aa_restored"].to_list() for name in ("sequence", "sequence_aa")]
    adata = ab.pp.restore(ir.io.read_airr(FOLDER / "10x_human_pbmc1k.tsv.gz"), inplace=False)
    assert domains[0] == domains[1] == ak.flatten(adata.obsm["airr"]["sequence_aa_restored"]).to_list()

    regions = ab.pp.restore(ir.io.read_10x_vdj(FOLDER / "10x_mouse_regions_contigs.csv.gz"), inplace=False)
    from_table = restore(table("10x_mouse_regions_contigs.csv.gz"))["sequence_aa_restored"]
    assert sorted(ak.flatten(regions.obsm["airr"]["sequence_aa_restored"]).to_list()) == sorted(from_table)


def test_clipped_starts_are_read_and_adapters_are_not():
    clipped = restore(table("oas_paired_woodruff_asc.csv.gz").filter(pl.col("v_germline_start").cast(pl.Float64) > 1))
    assert clipped["restore_evidence"].str.contains("^r+$").mean() > 0.9
    amplicons = restore(table("oas_unpaired_parameswaran.csv.gz"))["sequence_aa_restored"].drop_nulls()
    assert amplicons.str.contains("^[EQ][VILM][QTH]L").mean() > 0.99


def test_clusters_in_cyclo2(cli, tmp_path):
    assert cli("embed", FOLDER / "cyclo2_celltypes.h5ad", "-o", tmp_path / "out.h5ad")[0] == 0
    adata = anndata.read_h5ad(tmp_path / "out.h5ad")
    paired = (adata.obs["ablang_chains"] == "paired").to_numpy()
    heavy = adata.obsm["X_ablang"][paired, : adata.obsm["X_ablang"].shape[1] // 2]
    genes = ir.get.airr(adata, "v_call", "VDJ_1")[paired].str.split("*").str[0].to_numpy()
    assert (genes[NearestNeighbors(n_neighbors=1).fit(heavy).kneighbors()[1][:, 0]] == genes).mean() >= 0.85
    sc.pp.neighbors(adata, use_rep="X_ablang")
    sc.tl.leiden(adata, flavor="igraph", n_iterations=2)
    assert np.mean(~paired[adata.obsp["distances"][paired].indices]) < 0.01


def test_a_real_mudata(cli, tmp_path):
    assert cli("embed", FOLDER / "mouse_bl6_gex_airr.h5mu", "-o", tmp_path / "out.h5mu")[0] == 0
    mdata = mudata.read_h5mu(tmp_path / "out.h5mu")
    assert mdata["gex"].n_obs == 269 and (mdata.obs["airr:ablang_chains"] == "light").sum() == 102


def test_barcodes_repeated_across_samples(tmp_path):
    adata = ab.io.read_airr(FOLDER / "immcantation_flu_sc.tsv.gz")
    ir.pp.index_chains(adata)
    assert adata.n_obs == 3000 and ir.get.airr(adata, "locus", "VDJ_1").notna().all()
    ab.io.write_airr(adata, tmp_path / "out.tsv")
    columns = ["sequence_id", "cell_id", "sequence"]
    assert read_text(tmp_path / "out.tsv")[columns].equals(table("immcantation_flu_sc.tsv.gz")[columns])
