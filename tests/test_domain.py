"""From a record to its V domain, quirk by quirk."""

import immunum
import numpy as np
import polars as pl
import pytest
from helpers import (
    BETA,
    CYS,
    HEAVY,
    HEAVY_NT,
    HEAVY_READ,
    JUNCTION_NT,
    KAPPA,
    KAPPA_READ,
    change,
    gene,
    imgt_gapped,
    restore,
    restore_one,
    reverse_complement,
    translate,
)
from hypothesis import given
from hypothesis import strategies as st
from simulate import CONSTANT, LEADER

import ablang_airr as ab
from ablang_airr.domain.numbering import imgt_positions
from ablang_airr.domain.reference import bundled_genes, load_reference
from ablang_airr.evaluation.chains import domains_of

EDGES = [0, 25, 33, 50, 58, CYS + 1, len(HEAVY) - 11, len(HEAVY)]
NAMES = ["fwr1", "cdr1", "fwr2", "cdr2", "fwr3", "cdr3", "fwr4"]
REGIONS = {name: HEAVY_NT[3 * start : 3 * stop] for name, start, stop in zip(NAMES, EDGES, EDGES[1:], strict=False)}
ADAPTER = "CCATCTCATCCCTGCGTGTCTCCGACTCCC"


@pytest.mark.parametrize(
    "fields",
    [
        {"sequence_aa": HEAVY},
        {"sequence_aa": translate(HEAVY_READ) + "PSSKSTSGGTAALGCLVKDY*"},
        {"sequence": HEAVY},
        {"sequence": "GG" + HEAVY_READ},
        {"sequence": HEAVY_READ.lower().replace("t", "u")},
        {"sequence": reverse_complement(HEAVY_READ), "rev_comp": "T"},
        {"sequence": HEAVY_READ, "rev_comp": "T", "v_sequence_start": "0"},
        {"sequence": HEAVY_READ, "sequence_alignment": HEAVY_READ, "sequence_aa": translate(HEAVY_READ)},
        {"sequence": HEAVY_READ, "sequence_aa": "NA", "sequence_alignment": ""},
        {"sequence_alignment": imgt_gapped(HEAVY_NT) + "GNN"},
        {"sequence_alignment_aa": HEAVY[:9] + "." + HEAVY[9:30] + "...." + HEAVY[30:]},
        REGIONS,
        REGIONS | {"sequence": JUNCTION_NT},
        {f"{name}_aa": translate(bases) for name, bases in REGIONS.items()},
        REGIONS | {"fwr3": REGIONS["fwr3"][:-3], "fwr4": REGIONS["fwr4"][3:], "junction": JUNCTION_NT},
    ],
)
def test_every_route_gives_the_same_domain(fields):
    row = restore_one(**fields)
    assert (row["sequence_aa_restored"], row["restore_status"], row["restore_positions"]) == (HEAVY, "complete", [])
    assert (row["germline_fill_v_call"], row["germline_fill_j_call"][:5]) == ("IGHV3-23*01", "IGHJ4")
    assert (row["germline_fill_aa"], row["germline_fill_identity"], row["restore_confidence"]) == (HEAVY, 1, 1)


@pytest.mark.parametrize("whole", [HEAVY, KAPPA])
def test_the_gap_is_found_at_every_cut(whole):
    cuts = range(1, 61)
    rows = restore({"sequence_aa": [whole[cut:] for cut in cuts], "subject": list(cuts)})
    assert rows["restore_evidence"].str.len_bytes().to_list() == list(cuts)
    assert rows["germline_fill_aa"].to_list() == [whole] * 60


def test_a_start_inside_a_codon():
    gapped = imgt_gapped(HEAVY_NT)
    row = restore_one(sequence=HEAVY_NT[22:], sequence_alignment="." * 22 + gapped[22:], v_germline_start="1")
    assert (row["sequence_aa_restored"], row["restore_positions"]) == (HEAVY, list(range(1, 9)))
    assert row["restore_evidence"][-1] == "c"


def test_a_short_fr4():
    row = restore_one(sequence_aa=KAPPA[:-6])
    assert row["sequence_aa_restored"] == KAPPA
    assert row["restore_positions"] == list(range(len(KAPPA) - 5, len(KAPPA) + 1))


def test_a_read_without_cdr3_has_no_confidence():
    row = restore_one(sequence_aa=HEAVY[: CYS - 3])
    assert row["sequence_aa_restored"].startswith(HEAVY[: CYS + 1]) and row["restore_confidence"] < 0.001
    assert "XXX" in row["germline_fill_aa"]


def test_an_insertion_that_the_alignment_dropped():
    longer = HEAVY_NT[:90] + "CCACCTAAG" + HEAVY_NT[90:]
    row = restore_one(sequence=LEADER + longer, sequence_alignment=imgt_gapped(HEAVY_NT))
    assert (row["sequence_aa_restored"], row["restore_status"]) == (translate(longer), "complete")


@pytest.mark.parametrize(
    "domain", [HEAVY[:29] + HEAVY[33:], HEAVY[:54] + "PPWKDE" + HEAVY[54:], HEAVY[:74] + HEAVY[76:]]
)
def test_indels_survive(domain):
    assert restore_one(sequence_aa=domain[5:])["sequence_aa_restored"] == domain


@pytest.mark.parametrize(("productive", "status"), [("T", "restored"), ("F", "frameshift")])
def test_dashes_that_hold_the_frame(productive, status):
    alignment = imgt_gapped(change(HEAVY_NT, 133, "--"))
    row = restore_one(sequence=HEAVY_NT[:133] + HEAVY_NT[135:], sequence_alignment=alignment, productive=productive)
    assert row["restore_status"] == status
    if status == "restored":
        assert (row["sequence_aa_restored"], row["restore_positions"]) == (HEAVY, [45])


@pytest.mark.parametrize(("start", "before", "after"), [("CCGGAGCTG", LEADER, CONSTANT["IGH"]), ("CCGGTGCAG", "", "")])
def test_a_clipped_start_is_read_not_predicted(start, before, after):
    mutated = start + HEAVY_NT[9:]
    row = restore_one(sequence=before + mutated + after, sequence_alignment=mutated[9:-3])
    assert row["sequence_aa_restored"] == translate(mutated) and row["germline_fill_aa"] == HEAVY
    assert (row["restore_evidence"], row["restore_positions"]) == ("rrrr", [1, 2, 3, len(HEAVY)])


@pytest.mark.parametrize("aligned", [True, False])
@pytest.mark.parametrize("cut", [6, 14, 35])
def test_an_adapter_is_not_read_as_antibody(cut, aligned):
    bases = HEAVY_NT[3 * cut : -15]
    row = restore_one(sequence=ADAPTER + bases + "AAAAGATGGCACAAA", sequence_alignment=bases if aligned else None)
    assert row["germline_fill_aa"] == HEAVY and "r" not in row["restore_evidence"]


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"sequence": None}, "no_sequence"),
        ({"sequence": "???", "v_call": "IGHV3-23"}, "too_short"),
        ({"sequence_aa": BETA}, "not_antibody"),
        ({"sequence_aa": KAPPA[55:], "v_call": "TRAV1-1"}, "not_antibody"),
        (
            {"sequence_aa": "MKWVTFISLLFLFSSAYSRGVFRRDAHKSEVAHRFKDLGEENFKALVLIAFAQYLQQCPFEDHVKLVNEVTEFAK"},
            "not_antibody",
        ),
        ({"sequence": "ACGT" * 200}, "not_antibody"),
        ({"sequence_aa": change(HEAVY, 50, "*")}, "stop_codon"),
        ({"sequence_aa": change(HEAVY, 1, "*")}, "stop_codon"),
        ({"sequence": change(HEAVY_NT, 300, "TAG"), "sequence_aa": HEAVY[:100]}, "stop_codon"),
        ({"sequence": HEAVY_READ[:200] + HEAVY_READ[201:]}, "frameshift"),
        ({"sequence": HEAVY_READ[:365] + "A" + HEAVY_READ[365:]}, "frameshift"),
        ({"sequence_aa": change(HEAVY, 101, "_")}, "frameshift"),
        ({"sequence_aa": HEAVY[-29:]}, "too_short"),
        ({"sequence_aa": "X" * 60 + HEAVY[60:85] + "X" * 30}, "too_short"),
    ],
)
def test_a_bad_row_gets_its_reason_and_stops_nothing(fields, status):
    table = pl.concat([pl.DataFrame([fields]), pl.DataFrame({"sequence": [KAPPA_READ]})], how="diagonal_relaxed")
    rows = restore(table)
    assert rows["restore_status"].to_list() == [status, "complete"]
    assert rows["sequence_aa_restored"].to_list() == [None, KAPPA]


def test_a_star_in_a_plain_string_is_a_mask():
    assert ab.restore_table([change(HEAVY, 35, "*"), "***" + HEAVY[3:]])["sequence_aa_restored"].tolist() == [HEAVY] * 2


@pytest.mark.parametrize(
    "junction",
    [
        {"junction": JUNCTION_NT},
        {"junction": JUNCTION_NT, "sequence": JUNCTION_NT},
        {"junction_aa": translate(JUNCTION_NT)},
    ],
)
def test_calls_and_a_junction(junction):
    row = restore_one(v_call="Homsap IGHV3-23*01 F,Homsap IGHV3-23D*01 F", j_call="IGHJ4", **junction)
    assert (row["sequence_aa_restored"], row["restore_status"]) == (HEAVY, "from_calls")
    assert row["restore_evidence"] == "g" * (CYS + 10)
    assert row["restore_confidence"] is None and row["germline_fill_identity"] is None


def test_a_donor_s_other_calls_tell_the_species():
    calls = {"v_call": ["IGHV1-18", "IGHV14-2", "IGHV1-18"], "j_call": ["IGHJ4"] * 3, "subject": ["m", "m", "h"]}
    starts = restore(calls | {"junction_aa": ["CARGGYYAMDYW"] * 3})["sequence_aa_restored"].str.head(25)
    for start, species in zip(starts[::2], ("mouse", "human"), strict=True):
        assert start == gene("IGHV1-18*01", species)["protein"].replace(".", "")[:25]


def test_a_cow_length_cdr3_falls_back_on_the_germline():
    v = bundled_genes().filter(species="cow", locus="IGH", segment="V")["protein"][0][:104].replace(".", "")
    whole = v + "TTVHQETKKYQSCPDGYRERSDCSNRPACGTSDCCRVSVFGNCLTTLPVSYSYTYNYEWHVDVWGQGLLVTVSS"
    row = restore_one(sequence_aa=whole[8:])
    assert len(whole) > 157 and (row["sequence_aa_restored"], row["restore_evidence"]) == (whole, "g" * 8)


def test_numbering_agrees_with_immunum(simulated):
    chains = simulated.select(sequence_aa="simulated_truth_aa")
    annotator = immunum.Annotator(["ig"], "imgt")
    theirs = [
        [int(label.rstrip("ABCDEFG")) for label in annotator.number(chain).numbering] for chain in chains.to_series()
    ]
    ours = [[int(float(label)) for label in row] for row in imgt_positions(domains_of(chains), load_reference())]
    assert np.mean([a == b for a, b in zip(ours, theirs, strict=True)]) > 0.95


@given(
    st.lists(st.text("ACGTNRY.-*XEVQLWFS 1é\t", max_size=400), min_size=1, max_size=6),
    st.integers(0, 420),
    st.integers(0, 420),
)
def test_any_text_gets_a_status(texts, start, stop):
    spliced = [HEAVY_READ[:start] + text + HEAVY_READ[stop:] for text in texts]
    protein = [HEAVY[: start // 4] + text + HEAVY[stop // 4 :] for text in texts]
    rows = restore(
        {"sequence": texts + spliced + protein, "sequence_alignment": spliced + texts[::-1] + [None] * len(texts)}
    )
    has_domain = rows["restore_status"].is_in(["complete", "restored"])
    assert rows["sequence_aa_restored"].is_not_null().to_list() == has_domain.to_list()
    assert rows["sequence_aa_restored"].drop_nulls().str.contains("^[A-Y]+$").all()
