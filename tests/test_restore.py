"""Each kind of evidence, the options, and what must always hold."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import (
    CYS,
    FIELDS,
    HEAVY,
    HEAVY_NT,
    KAPPA,
    assert_same_restoration,
    change,
    gene,
    imgt_gapped,
    restore,
    restore_one,
    translate,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from simulate import simulate

import ablang_airr as ab
from ablang_airr import pipeline, spool


def mutated(chain, places, residue="W"):
    return "".join(residue if place in places else letter for place, letter in enumerate(chain))


# Two clonal relatives. They share a mutation at place 4, and five more that show it is inherited.
SISTER = mutated(HEAVY, {4, 30, 52, 56, 74, 80, 86}, "T")
MUTANT = mutated(HEAVY, {4, 30, 52, 56, 74, 80}, "T")
LIGHT_MUTANT = mutated(KAPPA, {3, 27, 30, 50, 52, 69}, "V")
OTHER_HEAVY = change(HEAVY, CYS + 3, "EYYFNIV")


def test_restoration_beats_leaving_the_germline(simulated):
    rows = restore(simulated)
    assert set(rows["restore_status"]) == {"complete", "restored"}
    right = {
        name: (rows[name] == rows["simulated_truth_aa"]).mean() for name in ("sequence_aa_restored", "germline_fill_aa")
    }
    assert right["sequence_aa_restored"] > max(right["germline_fill_aa"], 0.85)


def test_a_codon_that_leaves_one_residue():
    row = restore_one(sequence=change(HEAVY_NT, 3 * 40, "GTN"))
    assert row["sequence_aa_restored"] == change(HEAVY, 40, "V")
    assert (row["restore_evidence"], row["restore_probabilities"], row["germline_fill_aa"]) == ("c", [1], HEAVY)


@pytest.mark.parametrize(("codon", "possible"), [("ARA", "KR"), ("NAC", "NHDY"), ("TGN", "CW")])
def test_a_codon_overrules_the_model(codon, possible):
    assert restore_one(sequence=change(HEAVY_NT, 3 * 43, codon))["sequence_aa_restored"][43] in possible


def test_a_relative_lends_its_mutation():
    row = restore({"sequence_aa": [MUTANT[10:], SISTER]}).row(0, named=True)
    assert (row["sequence_aa_restored"], row["restore_evidence"][4]) == (MUTANT, "l")
    assert row["germline_fill_aa"][:10] == HEAVY[:10]


def test_a_relative_fills_cdr3():
    rows = restore({"sequence_aa": [change(SISTER, CYS + 7, "XX"), MUTANT]})
    assert (rows["sequence_aa_restored"][0], rows["restore_evidence"][0]) == (SISTER, "ll")


@pytest.mark.parametrize(
    ("labels", "options", "borrows"),
    [
        ({"subject_id": ["a", "b"]}, {}, False),
        ({"Patient": ["a", None]}, {}, False),
        ({"sample_id": ["1", "2"]}, {}, False),
        ({"sample_id": ["1", "2"], "donor": ["a", "a"]}, {}, True),
        ({"mouse": ["1", "2"]}, {"donor": "mouse"}, False),
        ({"mouse": ["1", "1"], "subject": ["a", "b"]}, {"donor": "mouse"}, True),
        ({"sample_id": ["1", "2"], "subject": ["a", "a"]}, {"donor": "sample_id"}, False),
        ({"sample_id": ["1", "2"], "subject": ["Unknown"] * 2}, {}, False),
        ({"subject.subject_id": ["a", "b"]}, {}, False),
        ({"clone_id": ["1", "2"]}, {}, False),
        ({"clone_id": ["1", "1"]}, {}, True),
        ({}, {"evidence": ["model", "germline"]}, False),
    ],
)
def test_who_may_lend(labels, options, borrows):
    rows = restore({"sequence_aa": [MUTANT[10:], SISTER]} | labels, **options)
    assert (rows["sequence_aa_restored"][0] == MUTANT, "l" in rows["restore_evidence"][0]) == (borrows, borrows)
    assert_same_restoration(rows, restore(rows, evidence=options.get("evidence", "read,codon,lineage,model,germline")))


def test_plain_strings_are_not_one_donor():
    assert "l" not in ab.restore_table([MUTANT[10:], SISTER])["restore_evidence"][0]


def test_a_shared_clone_id_is_not_enough():
    rows = restore({"sequence_aa": [MUTANT[10:], change(SISTER, CYS + 2, "TEYYFNIVAM")], "clone_id": ["1", "1"]})
    assert "l" not in rows["restore_evidence"][0]


def test_a_filled_residue_is_no_evidence():
    clipped = {"sequence": ["ATGGGCTGGAGCCTGATCCTGCTGTTCCTGGTGGCCGTGGCCACCGGCGTGCACAGC" + HEAVY_NT, HEAVY_NT[30:]]}
    rows = restore(clipped | {"sequence_alignment": [HEAVY_NT[30:]] * 2})
    assert rows["restore_evidence"][0] == "r" * 10 and "l" not in rows["restore_evidence"][1]


@pytest.mark.parametrize(
    ("heavy", "cells", "borrows"), [(SISTER, "aabb", True), (OTHER_HEAVY, "aabb", False), (SISTER, [None] * 4, False)]
)
def test_light_chains_are_related_through_their_heavy_chains(heavy, cells, borrows):
    rows = restore({"sequence_aa": [LIGHT_MUTANT[8:], MUTANT, LIGHT_MUTANT, heavy], "cell_id": list(cells)})
    assert (rows["sequence_aa_restored"][0] == LIGHT_MUTANT) == borrows


def test_one_whole_chain_reaches_all_of_a_large_clone():
    rng = np.random.default_rng(0)
    members = [mutated(MUTANT, set(rng.integers(57, 90, 2)), "G")[10:] for _ in range(400)]
    rows = restore({"sequence_aa": [*members, SISTER]}, evidence=["lineage", "germline"])
    assert set(rows["sequence_aa_restored"].str.head(10)) == {MUTANT[:10]}


def test_the_file_s_own_germline_is_used():
    novel = change(HEAVY_NT, 6, "AAG")
    row = restore_one(sequence=novel[24:], germline_alignment=imgt_gapped(novel))
    assert row["germline_fill_aa"] == translate(novel) != HEAVY


def test_a_call_settles_what_the_read_cannot():
    whole = gene("IGHV3-33*01")["protein"].replace(".", "") + HEAVY[CYS + 3 :]
    calls = restore({"sequence_aa": [whole[58:]] * 2, "v_call": ["IGHV3-33*01", "IGHV3-30*03"]})["germline_fill_v_call"]
    assert calls.to_list() == ["IGHV3-33*01", "IGHV3-30*03"]


def test_a_user_s_germlines(tmp_path):
    novel = change(gene("IGHV3-23*01")["nucleotides"], 6, "AAG")
    (path := tmp_path / "own.fasta").write_text(f">X00000|IGHV3-23*99|Homo sapiens|F|\n{imgt_gapped(novel).lower()}\n")
    rows = restore({"sequence_aa": [HEAVY[8:], KAPPA[8:]]}, germlines=path)
    assert rows["germline_fill_aa"].to_list() == [change(HEAVY, 2, "K"), KAPPA]
    assert rows["germline_fill_v_call"][0] == "IGHV3-23*99"
    path.write_text(">protein\nEVQL\n")
    with pytest.raises(ab.InputError, match="own.fasta"):
        restore({"sequence_aa": [HEAVY]}, germlines=path)


@pytest.mark.parametrize("fields", [["sequence"], ["sequence", "sequence_alignment"]])
def test_trim_start(fields):
    primed = ("CAGGTCCAGCTTGTGCAG" + HEAVY_NT[18:])[3:]
    row = restore_one({"trim_start": 6}, **dict.fromkeys(fields, primed) | {"sequence": primed + "GCCAGC"})
    assert (row["sequence_aa_restored"], row["restore_positions"]) == (HEAVY, list(range(1, 8)))


def test_min_confidence_leaves_doubt_as_x():
    row = restore_one({"min_confidence": 0.8}, sequence_aa=change(HEAVY, CYS + 4, "X")[3:])
    assert (row["sequence_aa_restored"], row["restore_positions"]) == (change(HEAVY, CYS + 4, "X"), [1, 2, 3])


def test_a_scrap_of_v_does_not_pass_for_unmutated():
    assert restore_one(sequence_aa=HEAVY[CYS - 12 :])["restore_confidence"] < 0.1


def test_an_unknown_species_gets_a_low_confidence():
    # Laid out as a bird's heavy chain is; the germline table has no bird.
    bird = "AVTLDESGGGLQTPGGALSLVCKASGFTFSSYNMGWVRQAPGKGLEFVAGIDNTGRYTG"
    bird += "YGSAVKGRATISRDNGQSTVRLQLNNLRAEDTGTYYCAKAAGSGYIDAWGHGTEVIVSS"
    strange, familiar = restore({"sequence_aa": [bird[20:], HEAVY[20:]]}).iter_rows(named=True)
    assert strange["sequence_aa_restored"].endswith(bird[20:]) and len(strange["restore_evidence"]) == 20
    assert strange["restore_confidence"] < 0.3 < familiar["restore_confidence"]


@pytest.mark.parametrize(
    "options",
    [{"evidence": ["oracle"]}, {"evidence": []}, {"trim_start": -1}, {"min_confidence": 90}, {"donor": "nobody"}],
)
def test_bad_options_are_named(options):
    with pytest.raises(ab.InputError, match=next(iter(options))):
        restore({"sequence_aa": [HEAVY]}, **options)


def test_pandas_comes_back_as_it_went_in():
    frame = pd.DataFrame(
        {"sequence_aa": [HEAVY[4:], np.nan], "mixed": [1, "a"], "n": pd.array([1, None])}, index=["b", "b"]
    )
    rows = ab.restore_table(frame)
    pd.testing.assert_frame_equal(rows[frame.columns], frame)
    assert rows["restore_status"].tolist() == ["restored", "no_sequence"] and "restore_status" not in frame
    assert rows.attrs["ablang"]["model"]["name"] == "compact"


def test_replace_does_not_spread_to_other_rows():
    replaced = restore({"sequence_aa": [HEAVY[4:]]}, replace=True)
    rows = restore(pl.concat([replaced, pl.DataFrame({"sequence_aa": [KAPPA[4:]]})], how="diagonal"))
    assert rows.select("sequence_aa", "sequence_aa_original").rows() == [(HEAVY, HEAVY[4:]), (KAPPA[4:], None)]


def test_odd_pandas_columns_pass_through():
    odd = {"sparse": pd.arrays.SparseArray([1.0]), "complex": [1j], "huge": [10**30], "list": [[1]]}
    frame = pd.DataFrame({"sequence_aa": [HEAVY], **odd})
    pd.testing.assert_frame_equal(ab.restore_table(frame)[frame.columns], frame)


def test_an_empty_table():
    assert set(FIELDS) <= set(restore(pl.DataFrame(schema={"sequence": pl.String})).columns)


def test_blocks_and_spilling_change_nothing(simulated, monkeypatch):
    whole = restore(simulated)
    monkeypatch.setattr(pipeline, "ROWS_AT_ONCE", 7)
    monkeypatch.setattr(spool, "_BYTES_IN_MEMORY", 0)
    assert_same_restoration(whole, restore(simulated))


@given(
    st.sampled_from([HEAVY, KAPPA, SISTER, LIGHT_MUTANT]),
    st.integers(0, 55),
    st.integers(0, 8),
    st.sets(st.integers(0, 100), max_size=8),
)
def test_observed_residues_never_change(whole, cut, short, hidden):
    given_text = mutated(whole, hidden, "X")[cut : len(whole) - short]
    row = restore_one(sequence_aa=given_text)
    filled = {position - 1 for position in row["restore_positions"]}
    assert mutated(row["sequence_aa_restored"], filled, "X").strip("X") == given_text.strip("X")
    assert len(filled) == len(row["restore_evidence"] or "") == len(row["restore_probabilities"])
    assert row["restore_confidence"] <= min(row["restore_probabilities"], default=1) + 1e-4


repertoires = st.integers(0, 1000).map(lambda seed: simulate(16, seed))
few = settings(max_examples=6)


@few
@given(repertoires, st.booleans(), st.booleans(), st.booleans())
def test_restoring_twice_changes_nothing(table, protein, replace, replace_again):
    if protein:
        table = table.select("cell_id", sequence_aa=pl.col("simulated_truth_aa").str.slice(pl.int_range(pl.len()) % 20))
    once = restore(table, replace=replace)
    assert restore(once, replace=replace and replace_again).equals(once)
    if replace:
        assert once["sequence_aa"].equals(once["sequence_aa_restored"])
        assert once["sequence_aa_original"].to_list() == (
            table["sequence_aa"].to_list() if protein else [None] * len(table)
        )


@few
@given(repertoires, st.integers(0, 100))
def test_row_order_does_not_matter(table, seed):
    order = np.random.default_rng(seed).permutation(len(table))
    assert_same_restoration(restore(table)[order], restore(table[order]))


@few
@given(repertoires)
def test_another_donor_s_rows_change_nothing(table):
    twins = table.with_columns(subject_id=pl.lit("other"), sequence="simulated_truth_aa")
    assert_same_restoration(restore(table), restore(pl.concat([table, twins])).head(len(table)))


def test_lists_are_json(simulated):
    for row in restore(simulated).iter_rows(named=True):
        assert all(0 < probability <= 1 for probability in json.loads(row["restore_probabilities"]))
