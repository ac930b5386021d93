"""scirpy's objects, in and out."""

from functools import partial

import airr
import anndata
import awkward as ak
import mudata
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scanpy as sc
import scirpy as ir
from helpers import (
    BETA,
    CYS,
    FIELDS,
    HEAVY,
    HEAVY_NT,
    HEAVY_READ,
    JUNCTION_NT,
    KAPPA,
    change,
    read_text,
    restore,
    translate,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from simulate import simulate
from sklearn.metrics import homogeneity_score

import ablang_airr as ab

MODEL = ab.load_model(precision="float32")
WIDTH = MODEL.shape("heavy").hidden_size


def field(adata, name):
    return ak.flatten(adata.obsm["airr"][name]).to_list()


def cells(**columns):
    return ab.io.read_airr(pl.DataFrame(columns))


def test_the_main_job(tmp_path):
    table = simulate(150, seed=2)
    adata = ab.io.read_airr(table)
    ab.tl.embed(adata)
    sc.pp.neighbors(adata, n_neighbors=6, use_rep="X_ablang")
    sc.tl.leiden(adata, flavor="igraph", n_iterations=2, resolution=2)
    genes = [table.filter(heavy)["v_call"] for heavy in (pl.col("locus") == "IGH", pl.col("locus") != "IGH")]
    assert max(homogeneity_score(calls, adata.obs["leiden"]) for calls in genes) > 0.7

    adata.write_h5ad(tmp_path / "cells.h5ad")
    again = anndata.read_h5ad(tmp_path / "cells.h5ad")
    assert again.obsm["X_ablang"].dtype == np.float32 and again.obsm["X_ablang"].shape == (150, 2 * WIDTH)
    assert again.uns["ablang"]["X_ablang"]["model"]["digest"] == MODEL.digest
    assert again.uns["ablang"]["restore"]["donor_from"] == "subject_id"
    assert field(again, "sequence_aa_restored") == field(adata, "sequence_aa_restored")


def test_what_we_read_works_in_scirpy(simulated, tmp_path):
    adata = ab.io.read_airr(simulated.select("cell_id", "sequence_id", "sequence", "umi_count"))
    ab.pp.restore(adata)
    ir.pp.index_chains(adata)
    ir.tl.chain_qc(adata)
    ir.pp.ir_dist(adata)
    ir.tl.define_clonotypes(adata)
    assert field(adata, "junction") == simulated["junction"].to_list()
    assert set(adata.obs["chain_pairing"]) == {"single pair"}
    assert field(adata, "junction_aa") == simulated["junction_aa"].to_list()
    ir.io.write_airr(adata, tmp_path / "theirs.tsv")
    assert read_text(tmp_path / "theirs.tsv")["sequence_aa_restored"].to_list() == field(adata, "sequence_aa_restored")


def test_a_lower_case_junction_suits_scirpy():
    assert field(cells(sequence=[HEAVY_READ], junction=[JUNCTION_NT.lower()]), "junction") == [JUNCTION_NT]


def test_scirpy_s_reader_gives_what_ours_does(simulated, tmp_path):
    simulated.with_columns(v_sequence_start=pl.lit(29)).write_csv(path := tmp_path / "in.tsv", separator="\t")
    ours, theirs = ab.io.read_airr(path), ir.io.read_airr(path)
    for name in theirs.obsm["airr"].fields:
        assert field(ours, name) == field(theirs, name)
    before = theirs.obsm["airr"]
    ab.pp.restore(theirs, model=MODEL)
    assert theirs.obsm["airr"][before.fields].to_list() == before.to_list()
    assert field(theirs, "sequence_aa_restored") == restore(simulated)["sequence_aa_restored"].to_list()
    ab.io.write_airr(theirs, tmp_path / "out.tsv")
    assert airr.validate_rearrangement(tmp_path / "out.tsv")
    assert set(read_text(tmp_path / "out.tsv")["v_sequence_start"]) == {"29"}


def test_scirpy_s_10x_reader(tmp_path):
    contig = {"barcode": "c", "is_cell": True, "contig_id": "s", "high_confidence": True, "chain": "IGH", "length": 1}
    contig |= {"v_gene": "IGHV3-23", "d_gene": "None", "j_gene": "IGHJ4", "c_gene": "IGHM", "full_length": True}
    contig |= {"productive": True, "cdr3": translate(JUNCTION_NT), "cdr3_nt": JUNCTION_NT, "reads": 9, "umis": 3}
    edges = {
        "fwr1": (0, 25),
        "cdr1": (25, 33),
        "fwr2": (33, 50),
        "cdr2": (50, 58),
        "fwr3": (58, CYS),
        "fwr4": (len(HEAVY) - 10, 999),
    }
    regions = {f"{name}_nt": HEAVY_NT[3 * start : 3 * stop] for name, (start, stop) in edges.items()}
    regions |= {name[:-3]: translate(bases) for name, bases in regions.items()}
    for columns, status in ((contig, "from_calls"), (contig | regions, "complete")):
        pd.DataFrame([columns]).to_csv(tmp_path / "contigs.csv", index=False)
        adata = ir.io.read_10x_vdj(tmp_path / "contigs.csv")
        ab.tl.embed(adata)
        assert (field(adata, "sequence_aa_restored"), adata.obs["ablang_status"].item()) == ([HEAVY], status)


def test_each_cell_s_best_antibody_chains():
    other = change(HEAVY, 50, "W")
    adata = cells(
        cell_id=list("aaaaabcd"),
        sequence_id=list("01234567"),
        sequence_aa=[BETA, other, HEAVY[3:], other, KAPPA, HEAVY, KAPPA, BETA],
        umi_count=[90, 2, 10, 50, 1, 1, 1, 1],
        productive=list("TTTFTTTT"),
    )
    ab.tl.embed(adata, model=MODEL)
    heavy, light, zero = MODEL.seq_codings([HEAVY])[0], MODEL.seq_codings([KAPPA], "light")[0], np.zeros(WIDTH)
    expected = [np.r_[heavy, light], np.r_[heavy, zero], np.r_[zero, light], np.r_[zero, zero]]
    np.testing.assert_allclose(adata.obsm["X_ablang"], expected, atol=1e-4)
    assert adata.obs["ablang_chains"].tolist() == ["paired", "heavy", "light", "none"]
    assert adata.obs["ablang_status"].tolist() == ["restored", "complete", "complete", "not_antibody"]
    assert adata.obs.loc["a", ["ablang_heavy_id", "ablang_light_id", "ablang_n_filled"]].tolist() == ["2", "4", 3]
    assert "chain_indices" not in adata.obsm

    ab.tl.embed(adata, model=MODEL, chains="light", key_added="X_light")
    np.testing.assert_allclose(adata.obsm["X_light"], adata.obsm["X_ablang"][:, WIDTH:], atol=1e-4)
    assert adata.obs["light_chains"].tolist() == ["light", "none", "light", "none"]


def test_a_domain_too_long_for_the_model_is_embedded():
    adata = cells(sequence_aa=[HEAVY[:100] + "CPDGYSYGYGCGYGYGCSGYDCYGYGGYGGYGGYGYSSYSYSYTY" + HEAVY[100:]])
    assert np.abs(ab.tl.embed(adata, inplace=False)[0, :WIDTH]).min() > 0 and "X_ablang" not in adata.obsm


def test_samples_embedded_apart_concatenate(adata):
    ab.pp.restore(adata)
    whole = ab.tl.embed(adata, model=MODEL, inplace=False)
    parts = [adata[:20], adata[20:]]
    for view in parts:
        ab.tl.embed(view, model=MODEL)
    np.testing.assert_allclose(ab.io.concat(parts).obsm["X_ablang"], whole, atol=1e-4)
    assert "X_ablang" not in adata.obsm and "X_ablang" not in adata.uns["ablang"]


def test_bulk_rows_and_repeated_barcodes_stay_apart(tmp_path):
    table = pl.DataFrame(
        {
            "cell_id": ["c", "c", "c", None, None],
            "sample": list("12111"),
            "sequence_id": list("xxyzz"),
            "sequence": [HEAVY_READ] * 5,
        }
    )
    adata = ab.io.read_airr(table)
    assert adata.obs_names.is_unique and ak.num(adata.obsm["airr"]).to_list() == [2, 1, 1, 1]
    adata.write_h5ad(tmp_path / "cells.h5ad")
    ab.io.write_airr(anndata.read_h5ad(tmp_path / "cells.h5ad"), tmp_path / "out.tsv")
    expected = table.with_columns(pl.col("cell_id").fill_null(pl.Series([None] * 3 + adata.obs_names[2:].tolist())))
    assert read_text(tmp_path / "out.tsv").select(table.columns).equals(expected)


def test_scirpy_reads_the_bulk_rows_that_we_write(tmp_path):
    ab.io.write_airr(cells(sequence=[HEAVY_READ] * 3), tmp_path / "out.tsv")
    assert ir.io.read_airr(tmp_path / "out.tsv").n_obs == 3


def test_the_input_is_not_written_over(simulated_file):
    with pytest.raises(ab.InputError, match="were read from it"):
        ab.io.write_airr(ab.io.read_airr(simulated_file)[:2], simulated_file)


def test_cells_with_one_name_stay_two(tmp_path):
    ab.io.write_airr(anndata.concat([cells(cell_id=["c"], sequence=[HEAVY_READ])] * 2), tmp_path / "out.tsv")
    assert read_text(tmp_path / "out.tsv")["cell_id"].n_unique() == 2


def test_a_named_donor_tells_cells_apart():
    table = pl.DataFrame({"cell_id": ["c", "c"], "sequence": [HEAVY, KAPPA], "individual": ["1", "2"]})
    assert ab.io.read_airr(table, donor="individual").obs_names.tolist() == ["c_1", "c_2"]


def test_files_with_one_name_are_two_donors(tmp_path):
    samples = []
    for folder, chain in ((tmp_path / "a", HEAVY[9:]), (tmp_path / "b", HEAVY)):
        folder.mkdir()
        (folder / "airr.tsv").write_text(f"sequence_id\tsequence\n{folder.name}\t{chain}\n")
        samples.append(ab.pp.restore(ab.io.read_airr(folder / "airr.tsv"), inplace=False))
        ab.io.write_airr(samples[-1], folder / "out.tsv")
    assert "l" not in field(ab.pp.restore(anndata.concat(samples), inplace=False), "restore_evidence")[0]
    assert "l" not in restore(pl.concat(read_text(tmp_path / name / "out.tsv") for name in "ab"))["restore_evidence"][0]


def test_an_earlier_restoration_is_kept(cli, tmp_path):
    trimmed = ab.pp.restore(cells(cell_id=["a"], sequence=[HEAVY]), trim_start=8, inplace=False)
    joined = ab.io.concat([trimmed, cells(cell_id=["b"], sequence=[HEAVY[2:]])])
    joined.write_h5ad(tmp_path / "in.h5ad")
    for options, expected in (([], [8, 2]), (["--trim-start", "1"], [1, 3])):
        assert cli("embed", tmp_path / "in.h5ad", "-o", tmp_path / "out.h5ad", *options)[0] == 0
        assert anndata.read_h5ad(tmp_path / "out.h5ad").obs["ablang_n_filled"].tolist() == expected


def test_a_modality_changed_since_the_last_update(adata):
    mdata = mudata.MuData({"airr": adata})
    mdata.mod["airr"] = adata[[3, 1]].copy()
    ab.tl.embed(mdata)
    assert mdata.obs["airr:ablang_heavy_id"].dropna().to_dict() == {
        name: f"{name}_IGH" for name in adata.obs_names[[1, 3]]
    }


@pytest.mark.parametrize("name", ["airr", "bcr"])
def test_mudata(adata, name, cli, tmp_path):
    expression = anndata.AnnData(
        np.ones((3, 2), np.float32), obs=pd.DataFrame(index=["other", *adata.obs_names[[5, 2]]])
    )
    mdata = mudata.MuData({"gex": expression, name: adata})
    mdata.write_h5mu(tmp_path / "in.h5mu")
    ab.tl.embed(mdata)
    assert mdata[name].obsm["X_ablang"].shape[0] == 60 and "X_ablang" not in mdata.obsm
    mirrored = mdata.obs[f"{name}:ablang_heavy_id"]
    assert pd.isna(mirrored["other"]) and mirrored[adata.obs_names[5]] == f"{adata.obs_names[5]}_IGH"
    assert cli("embed", tmp_path / "in.h5mu", "-o", tmp_path / "out.h5mu")[0] == 0
    written = mudata.read_h5mu(tmp_path / "out.h5mu")
    assert written["gex"].shape == (3, 2) and np.array_equal(
        written[name].obsm["X_ablang"], mdata[name].obsm["X_ablang"]
    )


def test_cells_without_a_receptor(adata, tmp_path):
    adata.obsm["airr"] = ak.mask(adata.obsm["airr"], np.arange(60) % 2 == 0)
    ab.tl.embed(adata)
    assert adata.obs["ablang_chains"].tolist() == ["paired", "none"] * 30 and adata.obsm["airr"][1] is None
    adata.write_h5ad(tmp_path / "cells.h5ad")
    ab.io.write_airr(adata, tmp_path / "out.tsv")
    assert len(read_text(tmp_path / "out.tsv")) == 60


@pytest.mark.parametrize("rows", [slice(0), slice(1)])
def test_next_to_no_cells(adata, rows, tmp_path):
    few = adata[rows].copy()
    ab.tl.embed(few)
    ab.tl.mutations(few)
    few.write_h5ad(tmp_path / "cells.h5ad")
    assert few.obsm["X_ablang"].shape == (few.n_obs, 2 * WIDTH)
    assert len(ab.get.restoration(few)) == few.obs["ablang_n_filled"].sum()


def test_a_backed_file(adata, tmp_path):
    adata.write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    copy = ab.pp.restore(adata, inplace=False)
    assert "restore_status" not in adata.obsm["airr"].fields
    assert ab.io.concat([backed, adata]).n_obs == 120
    ab.tl.embed(backed)
    assert field(backed, "sequence_aa_restored") == field(copy, "sequence_aa_restored")


@pytest.mark.parametrize("join", [partial(anndata.concat, join="outer"), ab.io.concat])
def test_samples_with_different_fields(join):
    first = cells(cell_id=["a"], sequence_aa=[HEAVY[5:]], day=[1])
    second = cells(cell_id=["b", "b"], sequence=[HEAVY_READ, KAPPA], day=["late", None])
    joined = join([first, second])
    ab.tl.embed(joined)
    assert field(joined, "sequence_aa_restored") == [HEAVY, HEAVY, KAPPA] and field(joined, "day") == [
        "1",
        "late",
        None,
    ]
    ir.pp.index_chains(joined)
    assert ir.get.airr(joined, "locus", "VDJ_1").tolist() == ["IGH", "IGH"]


def test_concat_keeps_samples_from_lending_to_each_other():
    joined = ab.pp.restore(ab.io.concat([cells(sequence_aa=[HEAVY[9:]]), cells(sequence_aa=[HEAVY])]), inplace=False)
    assert "l" not in field(joined, "restore_evidence")[0]


def test_a_missing_chain_is_far_from_every_chain(simulated):
    for chain, loci in (("heavy", ["IGH"]), ("light", ["IGK", "IGL"])):
        vectors = MODEL.seq_codings(simulated.filter(pl.col("locus").is_in(loci))["simulated_truth_aa"], chain)
        assert np.linalg.norm(vectors, axis=1).min() > np.linalg.norm(vectors[:, None] - vectors, axis=2).max()


def test_concat_keeps_expression(adata):
    counts = np.arange(120, dtype=np.float32).reshape(60, 2)
    sample = anndata.AnnData(counts, adata.obs, obsm=dict(adata.obsm), layers={"double": 2 * counts})
    joined = ab.io.concat([sample[:10], sample[10:]])
    assert np.array_equal(joined.X, counts) and np.array_equal(joined.layers["double"], 2 * counts)


def test_concat_keeps_shared_barcodes_apart(adata, tmp_path):
    joined = ab.io.concat({"before": adata, "after": adata})
    ab.io.write_airr(joined, tmp_path / "out.tsv")
    assert joined.obs_names.is_unique and ab.io.read_airr(tmp_path / "out.tsv").n_obs == 120


@pytest.mark.parametrize("column", ["animal", "donor"])
def test_the_donor_may_be_in_obs(column, cli, tmp_path):
    adata = cells(sequence_aa=[HEAVY[9:], HEAVY], donor=["pool", "pool"])
    assert "l" in field(ab.pp.restore(adata, inplace=False), "restore_evidence")[0]
    adata.obs[column] = [1, 2]
    adata.write_h5ad(tmp_path / "in.h5ad")
    assert cli("restore", tmp_path / "in.h5ad", "-o", tmp_path / "direct.tsv", "--donor", column)[0] == 0
    ab.pp.restore(adata, donor=column)
    ab.io.write_airr(adata, tmp_path / "written.tsv")
    for name in ("direct.tsv", "written.tsv"):
        assert restore(read_text(tmp_path / name))["restore_donor"].to_list() == [
            f"{column}={n} (named)" for n in (1, 2)
        ]


def test_a_failure_changes_nothing(adata, upstream_folder, tmp_path):
    (tmp_path / "heavy").symlink_to(upstream_folder / "model-weights-heavy")
    with pytest.raises(ab.InputError, match="no light network"):
        ab.tl.embed(adata, model=tmp_path)
    assert not set(FIELDS) & set(adata.obsm["airr"].fields) and "ablang" not in adata.uns
    with pytest.raises(ab.InputError, match="obsm"):
        ab.pp.restore(anndata.AnnData())
    with pytest.raises(ab.InputError, match="pp.restore"):
        ab.get.restoration(adata)


def test_the_table_of_filled_residues():
    adata = cells(sequence_id=["whole", "cut"], sequence=[KAPPA, change(HEAVY_NT, 3 * (CYS + 7), "GTN")[33:]])
    ab.pp.restore(adata)
    filled = ab.get.restoration(adata)
    assert filled["imgt_position"].tolist() == [*"123456789", "11", "12", "111"]
    assert "".join(filled["residue"]) == HEAVY[:11] + "V" and "".join(filled["germline_residue"]) == HEAVY[:11] + "X"
    assert filled.iloc[-1][["cell_id", "region", "evidence", "probability"]].tolist() == ["cut", "cdr3", "codon", 1]
    assert set(filled["region"][:11]) == {"fwr1"}


def test_mutations_count_observed_residues_only():
    twice = change(change(HEAVY, 4, "P"), 60, "W")
    adata = cells(
        sequence_aa=[twice, twice[10:], HEAVY[:54] + "PPWKDE" + HEAVY[54:], HEAVY[:74] + HEAVY[76:], None],
        v_call=["IGHV3-23"] * 5,
        j_call=["IGHJ4"] * 5,
        junction=[JUNCTION_NT] * 5,
    )
    ab.pp.restore(adata)
    assert field(adata, "sequence_aa_restored")[1] == twice
    ab.tl.mutations(adata)
    counts = adata.obs[[f"ablang_heavy_{name}" for name in ("substitutions", "compared", "inserted", "deleted")]]
    assert counts.to_numpy()[:4].tolist() == [[2, 96, 0, 0], [1, 86, 0, 0], [0, 96, 6, 0], [0, 94, 0, 2]]
    assert counts.iloc[4].isna().all() and adata.obs["ablang_light_mutation_rate"].isna().all()


@settings(max_examples=8)
@given(st.integers(0, 1000))
def test_reading_then_writing_gives_the_table_back(tmp_path_factory, seed):
    table = simulate(8, seed).sample(fraction=1, shuffle=True, seed=seed).with_columns(note=pl.lit("007"))
    ab.io.write_airr(ab.io.read_airr(table), path := tmp_path_factory.mktemp("round") / "out.tsv")
    assert read_text(path).select(table.columns).equals(table)
