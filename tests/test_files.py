"""Tables through the command line: as producers write them and as people save them."""

import gzip
import json
import os
import subprocess
import sys
from datetime import timedelta
from decimal import Decimal

import airr
import polars as pl
import pytest
import scirpy
from helpers import (
    BETA,
    CYS,
    FIELDS,
    HEAVY,
    HEAVY_NT,
    HEAVY_READ,
    JUNCTION_NT,
    KAPPA,
    KAPPA_READ,
    assert_same_restoration,
    imgt_gapped,
    read_text,
    restore,
    translate,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import ablang_airr as ab
from ablang_airr.tables import delimited
from ablang_airr.tables.read import read_blocks
from ablang_airr.tables.write import write_table

SMALL = pl.DataFrame(
    {
        "sequence_id": ["007", "NA"],
        "sequence": [HEAVY_NT[31:], KAPPA_READ],
        "v_call": ["IGHV3-23*01,IGHV3-23D*01", "NA"],
        "productive": ["TRUE", "t"],
        "junction_length": ["42.0", "NA"],
        "note": ['=1+1; 5" é', " padded "],
    }
)
TSV = SMALL.write_csv(separator="\t")


@pytest.fixture
def restored(cli, tmp_path):
    def run(content, *options, name="in.tsv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        status, printed = cli(
            "restore", tmp_path / name, "-o", tmp_path / "out.tsv", "--precision", "float32", *options
        )
        assert status == 0, printed
        return read_text(tmp_path / "out.tsv")

    return run


@pytest.mark.parametrize(
    "content",
    [
        TSV,
        SMALL.write_csv(),
        SMALL.write_csv(separator=";", quote_style="always"),
        SMALL.write_csv(separator="\t", quote_style="never"),
        "\ufeff" + TSV.replace("\n", "\r\n"),
        TSV.replace("\n", "\r"),
        TSV + "# end\n",
        'Run 4, "sequence" export\n\n# a\tcomment\n' + TSV,
        TSV.replace("\n", "\n\n\t\t\t\t\t\n"),
        TSV.replace("\n", "\t\t\n").rstrip("\n"),
        TSV.replace("\nNA", "\n" + TSV.split("\n")[0] + "\nNA"),
    ],
)
def test_a_table_saved_another_way_is_the_same_table(restored, content):
    rows = restored(content)
    assert rows.select(SMALL.columns).equals(SMALL)
    assert rows["sequence_aa_restored"].to_list() == [HEAVY, KAPPA]


def test_a_value_that_starts_with_a_quoted_word(restored):
    assert restored(f'sequence\tnote\n{KAPPA}\t"big" clone\n')["note"].item() == '"big" clone'


@pytest.mark.parametrize("name", ["out.tsv", "out.h5ad"])
def test_parquet_with_unusual_types(cli, tmp_path, name):
    odd = {"price": [Decimal("1.50")], "took": [timedelta(days=1)], "raw": [b"\xff"], "flag": [True], "list": [[1, 2]]}
    pl.DataFrame({"sequence": [KAPPA], **odd}).write_parquet(tmp_path / "in.parquet")
    assert cli("restore", tmp_path / "in.parquet", "-o", tmp_path / name)[0] == 0
    assert cli("restore", tmp_path / name, "-o", tmp_path / "again.tsv")[0] == 0
    assert read_text(tmp_path / "again.tsv").select(*odd).row(0) == (
        "1.50",
        "1 day, 0:00:00",
        "b'\\xff'",
        "T",
        "[1, 2]",
    )


def test_letter_case_and_spaces_in_the_header(restored):
    rows = restored(f"Sequence ID\t SEQUENCE \nx\t{KAPPA_READ}\n")
    assert rows.columns[:2] == ["Sequence ID", " SEQUENCE "] and rows["sequence_aa_restored"].item() == KAPPA


JUNCTION = translate(JUNCTION_NT)
PRODUCERS = {
    "cell_ranger_regions": {"barcode": "c", "contig_id": "s", "chain": "IGH", "fwr1": HEAVY[:25], "cdr1": HEAVY[25:33]}
    | {"fwr2": HEAVY[33:50], "cdr2": HEAVY[50:58], "fwr3": HEAVY[58:CYS], "cdr3": JUNCTION, "fwr4": HEAVY[-10:]}
    | {"cdr3_nt": None, "umis": "4"},
    "cell_ranger_old": {"barcode": "c", "contig_id": "s", "chain": "IGH", "v_gene": "IGHV3-23", "d_gene": "None"}
    | {"j_gene": "IGHJ4", "productive": "True", "cdr3": JUNCTION, "cdr3_nt": JUNCTION_NT},
    "changeo": {"SEQUENCE_ID": "s", "CELL": "c", "SEQUENCE_IMGT": imgt_gapped(HEAVY_NT), "FUNCTIONAL": "T"},
    "bracer": {"CELL": "c", "SEQUENCE_ID": "s", "LOCUS": "H", "SEQUENCE_INPUT": HEAVY_READ, "SEQUENCE_VDJ": HEAVY_NT},
    "bd": {
        "Cell_Index": "c",
        "Chain_Type": "BCR_Heavy",
        "Contig_ID": "s",
        "Full_Contig_Nucleotide_Trimmed": HEAVY_READ,
    },
    "igblast": {"sequence_id": "s", "cell_id": "c", "locus": "VH", "sequence": HEAVY_READ, "productive": "maybe"}
    | {"v_sequence_start": "58.0", "junction_length": "long"},
}


@pytest.mark.parametrize("producer", PRODUCERS)
def test_producers(restored, tmp_path, producer):
    table = pl.DataFrame([PRODUCERS[producer]]).cast(pl.String)
    rows = restored(table.write_csv())
    assert rows.select(table.columns).equals(table) and rows["sequence_aa_restored"].item() == HEAVY

    strict = restored(table.write_csv(), "--strict-airr")
    assert airr.validate_rearrangement(tmp_path / "out.tsv")
    expected = ("s", "c", "IGH", JUNCTION, "T", HEAVY)
    assert strict.select("sequence_id", "cell_id", "locus", "junction_aa", "productive", FIELDS[0]).row(0) == expected
    if producer == "igblast":
        assert strict.select("junction_length_original", "v_sequence_start").row(0) == ("long", "58")


def test_a_paired_oas_unit(restored):
    unit = '"{""Author"": ""Simulated, 2027"", ""Subject"": ""S1""}"\n'
    pair = {
        "sequence_id_heavy": "AC-1_contig_2",
        "sequence_heavy": HEAVY_READ,
        "locus_heavy": "H",
        "Isotype_heavy": "IGHM",
    }
    pair |= {
        "sequence_id_light": "AC-1_contig_1",
        "sequence_light": KAPPA_READ,
        "locus_light": "K",
        "Isotype_light": "Bulk",
    }
    rows = restored(gzip.compress((unit + pl.DataFrame([pair]).write_csv()).encode()), name="unit.csv.gz")
    assert rows.select("cell_id", "locus", "Isotype", FIELDS[0]).rows() == [
        ("AC-1", "H", "IGHM", HEAVY),
        ("AC-1", "K", "Bulk", KAPPA),
    ]
    assert set(rows["restore_donor"]) == {"subject_id=S1 (Simulated, 2027)"}


def test_fasta(restored):
    rows = restored(
        f">one a\n{HEAVY[:60]}\r\n{HEAVY[60:]}\n\n>two\n{KAPPA_READ.lower()}\n>three\n{BETA}\n>four\n", name="in.fa"
    )
    assert rows["sequence_id"].to_list() == ["one a", "two", "three", "four"]
    assert rows["sequence_aa_restored"].to_list() == [HEAVY, KAPPA, None, None]


def test_valid_airr_stays_valid_and_unchanged(cli, simulated, simulated_file, tmp_path):
    assert airr.validate_rearrangement(simulated_file)
    status, printed = cli("restore", simulated_file, "-o", output := tmp_path / "new/out.tsv")
    assert status == 0 and airr.validate_rearrangement(output)
    rows = read_text(output)
    assert rows.select(simulated.columns).equals(simulated)
    assert scirpy.io.read_airr(output).n_obs == 60
    record = json.loads((tmp_path / "new/out.tsv.json").read_text())
    assert record["rows"] == dict(rows["restore_status"].value_counts().rows())
    assert f"{record['rows']['restored']} restored" in printed and "by subject_id" in printed
    assert record["model"]["digest"][:12] in printed


@pytest.mark.parametrize("name", ["out.tsv.gz", "out.parquet", "out.h5ad", "out.h5mu", "out.zarr"])
def test_every_output_is_an_input(cli, simulated, simulated_file, tmp_path, name):
    assert cli("restore", simulated_file, "-o", tmp_path / name, "--replace")[0] == 0
    assert cli("restore", tmp_path / name, "-o", tmp_path / "again.tsv", "--precision", "float32")[0] == 0
    again = read_text(tmp_path / "again.tsv")
    assert again.select(simulated.columns).equals(simulated)
    assert_same_restoration(again.cast({"germline_fill_identity": pl.Float64}), restore(simulated))


def test_several_inputs_keep_their_cells_and_donors_apart(cli, tmp_path):
    for name, text in (
        ("a", f"cell_id\tsequence\nc\t{HEAVY[9:]}\n"),
        ("b", f"sequence\tcell_id\tday\n{HEAVY}\tc\t01\n"),
    ):
        (tmp_path / name).mkdir()
        (tmp_path / name / "in.tsv").write_text(text)
    inputs = [tmp_path / "a/in.tsv", tmp_path / "b/in.tsv"]
    assert cli("restore", *inputs, "-o", tmp_path / "out.tsv")[0] == 0
    assert cli("restore", tmp_path / "out.tsv", "-o", tmp_path / "again.tsv")[0] == 0
    rows = read_text(tmp_path / "again.tsv")
    assert rows.select("ablang_source", "day").rows() == [("a/in.tsv", None), ("b/in.tsv", "01")]
    assert "l" not in rows["restore_evidence"][0]
    assert ab.io.read_airr(inputs).n_obs == ab.io.read_airr(tmp_path / "out.tsv").n_obs == 2


BAD_FILES = {
    "empty": ("in.tsv", b"", "empty"),
    "binary": ("in.tsv", bytes(range(128)) * 4, "line 1: binary"),
    "latin": ("in.tsv", TSV.encode("latin-1"), "UTF-8"),
    "cut gzip": ("in.tsv.gz", gzip.compress(TSV.encode() * 50)[:-30], "gzip"),
    "not gzip": ("in.tsv.gz", TSV.encode(), "gzip"),
    "no header": ("in.tsv", b"a\tb\n1\t2\n", "no header"),
    "no sequence": ("in.tsv", b"sequence_id\tv_call\n1\t2\n", "no antibody sequence"),
    "twice": ("in.tsv", b"sequence\tsequence\nA\tC\n", "2 columns"),
    "too many": ("in.tsv", TSV.encode() + b"x\t" * 7 + b"\n", "line 4: 8 fields"),
    "open quote": ("in.tsv", b'sequence\tnote\nA\t"x\nC\ty"\n', "line 2: a quote"),
    "long line": ("in.tsv", b"sequence\n" + b"A" * 2_000_000, "line 2: over"),
    "long value": ("in.tsv", b"sequence\n" + b"A" * 200_000, "line 2: a value"),
    "long fasta": ("in.fasta", b">a\n" + b"ACGT\n" * 30_000, "line 25002"),
    "parquet": ("in.parquet", b"PAR1", "Parquet"),
    "h5ad": ("in.h5ad", b"HDF", "h5ad"),
}


@pytest.mark.parametrize("case", BAD_FILES)
@pytest.mark.parametrize(("command", "output"), [("restore", "out.tsv"), ("embed", "out.h5ad")])
def test_a_bad_file_gets_one_line_and_spoils_nothing(cli, tmp_path, case, command, output):
    name, content, cause = BAD_FILES[case]
    (tmp_path / name).write_bytes(content)
    (tmp_path / output).write_text("earlier")
    status, printed = cli(command, tmp_path / name, "-o", tmp_path / output)
    assert status == 1 and printed.count("\n") == 1 and name in printed and cause in printed
    assert (tmp_path / output).read_text() == "earlier" and {path.name for path in tmp_path.iterdir()} == {name, output}


def test_paths_that_would_do_harm_are_refused(cli, simulated_file, tmp_path):
    (tmp_path / "link.tsv").symlink_to(simulated_file)
    (tmp_path / "mine.zarr").mkdir()
    for output, cause in (
        ("simulated.tsv", "overwrite"),
        ("link.tsv", "overwrite"),
        ("out.xlsx", "must end in"),
        ("mine.zarr", "folder"),
    ):
        status, printed = cli("restore", simulated_file, "-o", tmp_path / output)
        assert status == 1 and cause in printed
    assert "no such file" in cli("restore", tmp_path / "absent.tsv", "-o", tmp_path / "out.tsv")[1]
    assert "twice" in cli("restore", simulated_file, tmp_path / "link.tsv", "-o", tmp_path / "out.tsv")[1]


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file size")
@pytest.mark.parametrize("name", ["out.tsv", "out.parquet"])
def test_a_full_disk_leaves_the_earlier_file(simulated_file, tmp_path, name):
    (output := tmp_path / name).write_text("earlier")
    command = f"ulimit -f 8; exec '{sys.executable}' -B -m ablang_airr restore '{simulated_file}' -o '{output}'"
    done = subprocess.run(["bash", "-c", command], capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.count("\n") == 1
    assert output.read_text() == "earlier" and set(tmp_path.iterdir()) == {simulated_file, output}


def test_help_and_import_stay_light():
    code = "import sys, ablang_airr.cli; print(*{'torch', 'scirpy', 'polars', 'anndata', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


cells = (
    st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\t"), min_size=1, max_size=12) | st.none()
)


@settings(max_examples=100)
@given(st.lists(st.tuples(cells, cells), max_size=6))
def test_any_text_survives_writing_and_reading(tmp_path_factory, rows):
    table = pl.DataFrame(rows, {"sequence_id": pl.String, "note": pl.String}, orient="row").with_columns(
        sequence=pl.lit("A")
    )
    write_table([table], path := tmp_path_factory.mktemp("round") / "table.tsv", None)
    assert pl.concat(read_blocks(path)).equals(table)


@settings(max_examples=300)
@given(
    st.lists(
        st.sampled_from(
            [b"sequence", b"_heavy", b"_light", b">", b"{", b"Subject", *(bytes([c]) for c in b'\t,;"\n\r A\xff')]
        ),
        max_size=30,
    ),
    st.sampled_from(["tsv", "fa"]),
)
def test_the_parsers_only_ever_raise_input_errors(tmp_path_factory, pieces, suffix):
    (path := tmp_path_factory.getbasetemp() / f"fuzz.{suffix}").write_bytes(b"".join(pieces))
    try:
        assert pl.concat(read_blocks(path)).width > 0
    except ab.InputError as error:
        assert path.name in str(error)


def test_blocks_join_up(simulated, simulated_file, monkeypatch):
    monkeypatch.setattr(delimited, "_CHARACTERS_AT_ONCE", 3000)
    monkeypatch.setattr(delimited, "_LINES_ABOVE_HEADER", 2)
    blocks = list(read_blocks(simulated_file))
    assert len(blocks) > 10 and pl.concat(blocks).equals(simulated)


@settings(max_examples=400)
@given(
    st.lists(
        st.sampled_from(
            [
                "a",
                "b",
                "sequence\tnote\tid",
                "\t",
                "\t\t",
                "\n",
                "\n",
                "\r\n",
                "\r",
                " ",
                "#",
                '"',
                "\ufeff",
                "\x1c",
                "é",
            ]
        ),
        max_size=25,
    ),
    st.integers(1, 12),
)
def test_the_quick_parser_agrees_with_the_careful_one(tmp_path_factory, pieces, at_once):
    (path := tmp_path_factory.getbasetemp() / "both.tsv").write_text(
        "".join(["sequence\tnote\tid\n", *pieces]), newline=""
    )

    def outcome(**settings):
        with pytest.MonkeyPatch.context() as patch:
            for name, value in (settings | {"_LINES_ABOVE_HEADER": 1}).items():
                patch.setattr(delimited, name, value)
            try:
                return pl.concat(read_blocks(path)).rows()
            except ab.InputError as error:
                return str(error)

    assert outcome(_CHARACTERS_AT_ONCE=at_once) == outcome() == outcome(_plain_frame=lambda *arguments: None)
