"""Pooling, residue arrays, scores, suggestions and search."""

import anndata
import mudata
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import CYS, HEAVY, JUNCTION_NT, KAPPA, change, gene
from hypothesis import given
from hypothesis import strategies as st

import ablang_airr as ab
from ablang_airr.analysis import neighbours
from ablang_airr.cells.repertoire import Repertoire

LONG = HEAVY[: CYS + 6] + "GSYDYGSGSYY" + HEAVY[CYS + 6 :]
TOO_LONG = HEAVY[: CYS + 6] + "GSYD" * 12 + HEAVY[CYS + 6 :]
MUTATED = change(change(HEAVY, 30, "N"), 76, "K")


@pytest.fixture(scope="module")
def model():
    return ab.load_model(precision="float32")


def cells(**chains):
    rows = [(name, text) for name, texts in chains.items() for text in texts]
    return ab.io.read_airr(pl.DataFrame(rows, ["cell_id", "sequence_aa"], orient="row"))


def embedded(model, options=None, **chains):
    ab.tl.embed(adata := cells(**chains), model=model, **options or {})
    return adata


def test_pooling(model):
    adata, codings = cells(a=[HEAVY, KAPPA], b=[KAPPA]), model.res_codings([HEAVY])[0]
    cdr3 = list(range(CYS + 1, len(HEAVY) - 11))
    cdrs = [*range(25, 33), *range(50, 58), *cdr3]
    expected = {"sum": codings.sum(0), "cdr3": codings[cdr3].mean(0), "cdrs": codings[cdrs].mean(0)}
    for pooling, vector in (expected | {"framework": np.delete(codings, cdrs, 0).mean(0)}).items():
        heavy, light = np.split(ab.tl.embed(adata, model=model, pooling=pooling, inplace=False), 2, 1)
        np.testing.assert_allclose(heavy, [vector, 0 * vector], atol=1e-3)
        np.testing.assert_allclose(light[0], light[1], atol=1e-4)
    with pytest.raises(ab.InputError, match="pooling must be"):
        ab.tl.embed(adata, pooling="max")


def test_relative_embedding_counts_observed_mutations_alone(model):
    adata = cells(germline=[HEAVY], cut=[HEAVY[9:]], mutated=[MUTATED], other_cdr3=[LONG])
    vectors = ab.tl.embed(adata, model=model, chains="heavy", relative=True, inplace=False)
    assert not vectors[[0, 1, 3]].any()
    np.testing.assert_allclose(vectors[2], np.subtract(*model.seq_codings([MUTATED, HEAVY])), atol=1e-4)


def test_residues_share_one_imgt_layout(model):
    adata = cells(a=[HEAVY[4:], KAPPA], b=[LONG], c=[KAPPA], d=[TOO_LONG])
    aligned = ab.get.res_codings(adata, model=model)
    assert "restore_status" not in adata.obsm["airr"].fields
    at = aligned.positions.index
    assert aligned.positions[at("111") + 1] == "111.1" and aligned.positions[at("112") - 2 :][:2] == ["112.2", "112.1"]
    assert aligned.regions[at("111.1")] == "cdr3" and (aligned.positions[0], aligned.positions[-1]) == ("1", "128")
    for position, letter in {"23": "C", "41": "W", "104": "C", "118": "W", "10": "-"}.items():
        assert aligned.residues[:, at(position)].tolist() == [letter, letter, "-", letter]
    fitted = TOO_LONG[:137] + TOO_LONG[-20:]
    for row, chain in ((0, HEAVY), (1, LONG), (3, fitted)):
        present = aligned.residues[row] != "-"
        assert "".join(aligned.residues[row, present]) == chain and not aligned.values[row, ~present].any()
        np.testing.assert_allclose(aligned.values[row, present], model.res_codings([chain])[0], atol=1e-4)
    light = ab.get.likelihoods(adata, chain="light", stepwise=True, model=model)
    assert light.values.shape == (4, 127, 20) and model.alphabet[light.values[2, 22].argmax()] == "C"
    np.testing.assert_allclose(light.values.sum(2), light.residues != "-", atol=1e-5)


def test_scores_leave_out_what_was_not_observed(model):
    rows = pl.DataFrame(
        {"cell_id": list("aabcd"), "sequence_aa": [HEAVY, KAPPA, HEAVY[9:], change(HEAVY, 21, "P"), None]}
    )
    calls = {"v_call": "IGHV3-23*01", "j_call": "IGHJ4*02", "junction": JUNCTION_NT}
    adata = ab.io.read_airr(rows.with_columns(pl.when(cell_id="d").then(pl.lit(v)).alias(k) for k, v in calls.items()))
    for method in ("pll", "fast_pll", "one_pass"):
        ab.tl.score(adata, method=method, model=model)
    obs, texts = adata.obs, [HEAVY, "X" * 9 + HEAVY[9:], change(HEAVY, 21, "P")]
    np.testing.assert_allclose(obs["ablang_heavy_pll"], [*model.pseudo_log_likelihood(texts), np.nan], atol=1e-4)
    np.testing.assert_allclose(obs["ablang_heavy_one_pass"], [*model.confidence(texts), np.nan], atol=1e-4)
    np.testing.assert_allclose(obs["ablang_heavy_fast_pll"], obs["ablang_heavy_pll"], atol=0.05)
    pair = model.pseudo_log_likelihood([(HEAVY, KAPPA)], "paired")[0]
    np.testing.assert_allclose(obs["ablang_paired_pll"], [pair, *[np.nan] * 3], atol=1e-4)
    assert obs["ablang_heavy_pll"]["c"] < obs["ablang_heavy_pll"]["a"] - 0.03
    assert adata.uns["ablang"]["ablang_pll"]["model"] == model.describe()
    assert ab.tl.score(adata[2:], chains="light", inplace=False)["ablang_light_pll"].isna().all()


def test_a_broken_conserved_residue_is_the_first_suggestion(model):
    broken = change(HEAVY, 35, "R")
    table = ab.suggest_mutations(broken[5:], model=model)
    first = table.iloc[0]
    assert tuple(first[:6]) == ("heavy", 36, "41", "fwr2", "R", "W") and first["germline_residue"] == "W"
    masked = model.likelihoods(["X" * 5 + change(broken, 35, "X")[5:]])[0][35]
    assert first["log_odds"] == pytest.approx(
        np.log(masked[model.alphabet.index("W")] / masked[model.alphabet.index("R")]), abs=1e-3
    )
    assert table["log_odds"].is_monotonic_decreasing and (table["log_odds"] > 0).all() and table["position"].min() > 5
    assert set(ab.suggest_mutations((broken, change(KAPPA, 22, "P")), model=model)["chain"][:2]) == {"heavy", "light"}


@pytest.mark.parametrize(
    ("given", "message"), [("GSGS" * 30, "no usable"), ((HEAVY, LONG), "both are"), ([HEAVY] * 3, "one chain")]
)
def test_suggestions_need_one_antibody(given, message):
    with pytest.raises(ab.InputError, match=message):
        ab.suggest_mutations(given)


def test_query_transfers_labels_on_the_chains_that_both_have(model, tmp_path):
    reference = embedded(
        model, pair=[HEAVY, KAPPA], heavy_only=[LONG], light_only=[change(KAPPA, 29, "R")], none=["GSGS"]
    )
    reference.obs = reference.obs.assign(antigen=["flu", "hiv", None, "x"], titre=[1, 2, 3, 4], known=[True, False] * 2)
    adata = embedded(
        model, a=[MUTATED, change(KAPPA, 29, "R")], b=[LONG, KAPPA], c=[HEAVY], d=[change(KAPPA, 29, "R")], e=["GSGS"]
    )
    ab.tl.query(adata, reference, n_neighbors=3)
    adata.write_h5ad(tmp_path / "out.h5ad")
    obs = anndata.read_h5ad(tmp_path / "out.h5ad").obs
    assert obs["ablang_query_cell"].tolist()[:4] == ["pair", "heavy_only", "pair", "light_only"]
    assert obs["ablang_query_antigen"].tolist()[:3] == ["flu", "hiv", "flu"] and obs["ablang_query_titre"]["d"] == 3
    assert obs.filter(regex="query_(?!similar)").loc["e"].isna().all() and not obs["ablang_query_known"]["b"]
    apart = np.linalg.norm(adata.obsm["X_ablang"][0] - reference.obsm["X_ablang"][0]) / np.sqrt(2)
    np.testing.assert_allclose(obs["ablang_query_distance"], [apart, 0, 0, 0, np.nan], atol=1e-3)
    assert adata.obsm["ablang_query_indices"][0].tolist() == [0, 1, -1]

    ab.tl.query(adata, reference, include_ref_cols="titre", max_distance=apart / 2)
    assert adata.obs["ablang_query_titre"].isna().tolist() == [True, False, False, False, True]
    assert "ablang_query_antigen" not in adata.obs and "ablang_query_indices" not in adata.obsm
    ab.tl.query(view := adata[:2], reference, include_ref_cols="known")
    assert "ablang_query_titre" not in view.obs and "ablang_query_titre" in adata.obs


def test_query_takes_labels_from_the_references_table(model):
    rows = {"cell_id": ["k", "k", "m"], "sequence_aa": [KAPPA, HEAVY, LONG], "antigen": [None, "flu", None]}
    ab.tl.embed(known := ab.io.read_airr(pl.DataFrame(rows)), model=model)
    found = ab.tl.query(embedded(model, a=[MUTATED], b=[LONG]), known, include_ref_cols="antigen", inplace=False)
    assert found["antigen"]["a"] == "flu" and pd.isna(found["antigen"]["b"])


def test_query_among_a_samples_own_cells_and_in_mudata(model):
    mdata = mudata.MuData({"airr": embedded(model, a=[HEAVY], b=[HEAVY], c=[MUTATED])})
    mdata.obs["label"] = ["x", "y", "z"]
    found = ab.tl.query(mdata, include_ref_cols=["label"], n_neighbors=2, inplace=False)
    assert found.index.tolist() == list("aabbcc") and found["label"].tolist()[:4] == ["y", "z", "x", "z"]
    ab.tl.query(mdata)
    assert mdata.obs["airr:ablang_query_cell"].tolist()[:2] == ["b", "a"]
    for _ in range(2):
        ab.tl.query(mdata, key_added="hits")
    assert mdata["airr"].obs.filter(like="hits").columns.tolist() == ["hits_cell", "hits_distance", "hits_similar_cdr3"]


def test_query_refuses_what_cannot_be_compared(model, upstream_folder):
    adata = embedded(model, a=[HEAVY])
    stripped = ab.io.concat([embedded(model, a=[HEAVY]), embedded(model, {"pooling": "cdr3"}, b=[HEAVY])])
    for reference, message in [
        (embedded(upstream_folder, a=[HEAVY]), "different models"),
        (embedded(model, {"relative": True}, a=[HEAVY]), "made differently"),
        (stripped, "made differently"),
        (cells(a=[HEAVY]), "run tl.embed"),
        (embedded(model, a=[KAPPA]), "cannot be compared"),
    ]:
        with pytest.raises(ab.InputError, match=message):
            ab.tl.query(adata, reference)
    assert not len(adata.obs.filter(like="query").columns)
    assert ab.tl.query(adata, embedded(ab.load_model(), b=[HEAVY]), inplace=False)["cell"].item() == "b"


def test_query_reads_an_embedding_from_version_0_1(model):
    old = embedded(model, a=[HEAVY, KAPPA], b=[LONG, KAPPA])
    del old.obs["ablang_method"]
    old.uns["ablang"]["X_ablang"]["params"] = {"chains": "both"}
    assert ab.tl.query(embedded(model, c=[LONG]), old, inplace=False)["cell"].item() == "b"


def test_a_similar_cdr3_comes_before_a_nearer_embedding(model):
    relative = "".join("S" if place % 9 == 1 and place < CYS - 3 else letter for place, letter in enumerate(HEAVY))
    reference = embedded(model, stranger=[change(HEAVY, CYS + 3, "ERATT")], relative=[change(relative, CYS + 4, "K")])
    adata = embedded(model, a=[HEAVY])
    found = ab.tl.query(adata, reference, n_neighbors=2, inplace=False)
    assert found["cell"].tolist() == ["relative", "stranger"] and found["similar_cdr3"].tolist() == [True, False]
    assert found["distance"].is_monotonic_decreasing
    for options in ({"cdr3_identity": None}, {"cdr3_identity": 1}, {"max_distance": found["distance"].mean()}):
        assert ab.tl.query(adata, reference, inplace=False, **options)["cell"].item() == "stranger"


@given(st.integers(0, 99), st.integers(1, 12), st.integers(0, 12), st.integers(1, 4), st.sampled_from([None, 0.6]))
def test_the_search_equals_comparing_all_with_all(seed, n_query, n_reference, count, identity):
    rng = np.random.default_rng(seed)
    query, reference = (
        neighbours.Cells(
            rng.normal(size=(n, 6)).astype(np.float32),
            np.array(["heavy", *rng.choice(["paired", "heavy", "none"], n)])[:n],
            rng.choice(["", "AAA", "AAC", "ACC", "XXA", "AAAA"], n),
        )
        for n in (n_query, n_reference)
    )
    others = reference if n_reference else query
    matches = neighbours.nearest(
        query, reference if n_reference else None, count, has_blocks=True, cdr3_identity=identity
    )
    for cell, (vector, kind, cdr3) in enumerate(zip(query.vectors, query.kinds, query.cdr3, strict=True)):
        ranked = []
        for row, (other, other_kind, other_cdr3) in enumerate(
            zip(others.vectors, others.kinds, others.cdr3, strict=True)
        ):
            if "none" not in (kind, other_kind) and (n_reference or row != cell):
                squares = ((vector - other) ** 2).reshape(2, 3).sum(1)[: 1 + (kind == other_kind == "paired")]
                same = sum(a == b != "X" for a, b in zip(cdr3, other_cdr3, strict=False))
                similar = identity and len(cdr3) == len(other_cdr3) > 0 and same >= identity * len(cdr3)
                ranked.append((not similar, np.sqrt(squares.mean()), row))
        far, distances, rows = zip(*[*sorted(ranked), *[(True, np.nan, -1)] * count][:count], strict=True)
        assert matches.rows[cell].tolist() == list(rows) and (~matches.by_cdr3[cell]).tolist() == list(far)
        np.testing.assert_allclose(matches.distances[cell], distances, atol=1e-4)


def test_a_domain_too_bare_to_number_has_no_regions(model):
    ab.pp.restore(adata := cells(a=[HEAVY], b=[HEAVY]))
    Repertoire(adata).set_fields(pl.DataFrame({"sequence_aa_restored": [HEAVY, "X" * 100 + HEAVY[100:]]}))
    for pooling in ("cdr3", "framework"):
        assert ab.tl.embed(adata, model=model, pooling=pooling, inplace=False).any(1).tolist() == [True, False]
    assert (ab.get.likelihoods(adata).residues != "-").sum(1).tolist() == [len(HEAVY), 0]
    with pytest.raises(ab.InputError, match="too little"):
        ab.pl.chain(adata, "b")


@pytest.mark.parametrize("name", ["out.h5ad", "out.zarr"])
def test_naming_a_restorations_own_germlines_keeps_it(tmp_path, name):
    for file, codon in (("own.fa", "AAG"), ("other.fa", "GAG")):
        (tmp_path / file).write_text(f">IGHV3-23*99\n{change(gene('IGHV3-23*01')['nucleotides'], 6, codon)}\n")
    (tmp_path / "in.tsv").write_text(f"sequence_aa\n{HEAVY}\n")
    ab.restore_files(tmp_path / "in.tsv", done := tmp_path / "done.tsv", germlines=tmp_path / "own.fa", trim_start=8)
    with pytest.raises(ab.InputError, match="own.fa"):
        ab.embed_files(done, tmp_path / name, relative=True)
    assert "restore" not in ab.embed_files(done, tmp_path / name, relative=True, germlines=tmp_path / "own.fa")
    with pytest.raises(ab.InputError, match="own.fa"):
        ab.tl.mutations(ab.io.read_airr(done), germlines=tmp_path / "other.fa")
