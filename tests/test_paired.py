"""AbLang2, against the `ablang2` package with the same random weights."""

import json
import shutil

import ablang2
import numpy as np
import polars as pl
import pytest
import torch
from helpers import HEAVY, KAPPA, change, restore

import ablang_airr as ab
from ablang_airr.model import kernels

PAIRS = [(HEAVY, KAPPA), (HEAVY, ""), ("", KAPPA), ("***" + HEAVY[3:], change(KAPPA, 40, "*")), (HEAVY[:30], KAPPA)]


@pytest.fixture(scope="module")
def theirs(paired_folder):
    upstream = ablang2.pretrained(str(paired_folder))
    return lambda pairs, mode, **more: upstream(list(map(list, pairs)), mode=mode, **more)


@pytest.fixture(scope="module")
def model(paired_folder):
    return ab.load_model(paired_folder, precision="float32")


def residue_rows(pair):
    return [letter not in "<>|" for letter in f"<{pair[0]}>|<{pair[1]}>".replace("<>", "")]


@pytest.mark.parametrize("onednn", [True, False])
def test_agrees_with_the_ablang2_package(paired_folder, theirs, onednn, monkeypatch):
    if not onednn:
        monkeypatch.setattr(kernels, "has_onednn", lambda device: False)
    model = ab.load_model(paired_folder, precision="float32")
    np.testing.assert_allclose(model.seq_codings(PAIRS, "paired"), theirs(PAIRS, "seqcoding"), atol=1e-4, rtol=0)
    for pair, ours, expected in zip(PAIRS, model.res_codings(PAIRS, "paired"), theirs(PAIRS, "rescoding"), strict=True):
        np.testing.assert_allclose(ours, expected[residue_rows(pair)], atol=1e-4, rtol=0)


@pytest.mark.parametrize("stepwise", [False, True])
def test_likelihoods_agree(model, theirs, stepwise):
    for pair, ours in zip(PAIRS, model.likelihoods(PAIRS, "paired", stepwise=stepwise), strict=True):
        logits = theirs([pair], "likelihood", stepwise_masking=stepwise)[0][residue_rows(pair), 1:21]
        np.testing.assert_allclose(ours, torch.tensor(logits).softmax(1), atol=1e-4, rtol=0)


@pytest.mark.parametrize("score", ["pseudo_log_likelihood", "confidence"])
def test_scores_agree(model, theirs, score):
    np.testing.assert_allclose(getattr(model, score)(PAIRS, "paired"), theirs(PAIRS, score), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("precision", "least"), [("auto", 0.9999), ("int8", 0.999)])
def test_lower_precision_stays_close(paired_folder, model, precision, least):
    quick = ab.load_model(paired_folder, precision=precision).seq_codings(PAIRS, "paired")
    assert torch.cosine_similarity(torch.tensor(quick), torch.tensor(model.seq_codings(PAIRS, "paired"))).min() > least


def test_one_chain_is_a_pair_that_lacks_the_other(model):
    alone = [*model.seq_codings([HEAVY], "heavy"), *model.seq_codings([KAPPA], "light")]
    np.testing.assert_allclose(alone, model.seq_codings(PAIRS[1:3], "paired"), atol=1e-5)


@pytest.mark.parametrize(
    ("items", "chain", "message"),
    [
        ([HEAVY, KAPPA], "paired", "tuple"),
        ([(HEAVY, KAPPA)], "heavy", "chain='paired'"),
        ([("", None)], "paired", "string"),
        ([(HEAVY + "|", KAPPA)], "paired", r"'\|'"),
        ([("A" * 257, "")], "paired", "257 residues"),
    ],
)
def test_bad_items_are_named(model, items, chain, message):
    with pytest.raises(ab.InputError, match=message):
        model.seq_codings(items, chain)


def test_a_cell_gets_one_vector_from_the_chains_that_it_has(model, theirs):
    rows = {"cell_id": ["a", "a", "b", "c", "d"], "sequence_aa": [KAPPA, HEAVY, HEAVY, KAPPA, "GSGSGS"]}
    adata = ab.io.read_airr(pl.DataFrame(rows))
    ab.tl.embed(adata, model=model)
    expected = theirs(PAIRS[:3], "seqcoding")
    np.testing.assert_allclose(adata.obsm["X_ablang"], [*expected, np.zeros(48)], atol=1e-4)
    np.testing.assert_allclose(
        ab.tl.embed(adata, model=model, chains="heavy", inplace=False)[0], expected[1], atol=1e-4
    )
    summed = ab.tl.embed(adata, model=model, pooling="sum", inplace=False)[0]
    np.testing.assert_allclose(summed, model.res_codings(PAIRS[:1], "paired")[0].sum(0), atol=1e-2)

    ab.tl.score(adata, model=model)
    scores = theirs(PAIRS[:3], "pseudo_log_likelihood")
    found = [adata.obs[f"ablang_{kind}_pll"].iloc[cell] for cell, kind in enumerate(["paired", "heavy", "light"])]
    np.testing.assert_allclose(found, scores, atol=1e-4)
    light = ab.get.res_codings(adata, chain="light", model=model)
    beside_heavy = model.res_codings(PAIRS[:1], "paired")[0][len(HEAVY) :]
    np.testing.assert_allclose(light.values[0, light.residues[0] != "-"], beside_heavy, atol=1e-4)


def test_restoration_sees_the_partner_and_only_a_certain_one(model, theirs):
    heavy, light = HEAVY[:40] + "XXX" + HEAVY[43:], KAPPA[:50] + "XX" + KAPPA[52:]
    cells = {"cell_id": ["a", "a", "b", "c", "c", "c"], "sequence_aa": [light, heavy, heavy, heavy, light, KAPPA]}
    table = restore(cells, model=model, evidence=["model"])
    masked = heavy.replace("X", "*"), light.replace("X", "*")
    paired, alone = (
        text.replace("<", "").replace(">", "").split("|") for text in theirs([masked, (masked[0], "")], "restore")
    )
    assert table["sequence_aa_restored"].to_list()[:4] == [paired[1], paired[0], alone[0], alone[0]]
    with_partner, without, among_two = (json.loads(text) for text in table["restore_probabilities"][1:4])
    assert without == pytest.approx(among_two, abs=3e-4) and without != pytest.approx(with_partner, abs=1e-3)


def test_a_paired_model_is_neither_trained_nor_exported(paired_folder, simulated_file, cli, tmp_path):
    assert "paired model" in cli("models", "--export", tmp_path / "out", "--model", paired_folder)[1]
    assert "paired model" in cli("train", simulated_file, "-o", tmp_path / "out", "--from", paired_folder)[1]


def test_the_ablang2_packages_own_folder_is_found(paired_folder, model, tmp_path):
    shutil.copytree(paired_folder, tmp_path / "model-weights-ablang2-paired")
    assert ab.load_model(tmp_path).digest == model.digest
