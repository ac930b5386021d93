"""What the plots and the report show."""

import base64
from html.parser import HTMLParser

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
from helpers import HEAVY, KAPPA, change

import ablang_airr as ab

matplotlib.use("agg")
ODD = "_<script>alert(1)</script>$\\frac$"


@pytest.fixture
def table():
    chains = [HEAVY[3:], HEAVY, HEAVY[12:], change(HEAVY, 30, "N")[2:], KAPPA[2:], "GSGS"]
    return pl.DataFrame({"cell_id": list("abcdde"), "sequence_aa": chains, "sample_id": ["one", "one", *[ODD] * 4]})


@pytest.fixture
def restored(table):
    ab.pp.restore(adata := ab.io.read_airr(table), evidence=["model", "germline"])
    yield adata
    plt.close("all")


def test_missing_shows_each_samples_share(restored):
    ax = ab.pl.missing(restored)
    ax.figure.canvas.draw()
    odd, one = (dict(zip(*line.get_data(), strict=True)) for line in ax.lines)
    assert [one[position] for position in (1, 3, 4)] == [0.5, 0.5, 0] and 10 not in one
    assert [odd[position] for position in (2, 3, 13, 14)] == [1, 0.5, 0.5, 0]
    assert [text.get_text()[-12:] for text in ax.get_legend().get_texts()] == ["ac\\$ (n = 2)", "one (n = 2)"]
    restored.obs["site"] = list("xyzww")
    assert len(ab.pl.missing(restored, groupby="site", ax=(own := plt.subplots()[1])).lines) == len(own.lines) == 4


def test_two_files_of_one_donor_are_two_samples(table):
    adata = ab.io.read_airr([table.drop("sample_id").with_columns(donor=pl.lit("A"))] * 2)
    ab.pp.restore(adata)
    assert [text.get_text() for text in ab.pl.missing(adata).get_legend().get_texts()] == [
        f"A, table_{n} (n = 4)" for n in (1, 2)
    ]


def test_many_groups_share_a_line(adata):
    ab.pp.restore(adata)
    ax = ab.pl.missing(adata, groupby="sequence_id", chain="light")
    assert len(ax.lines) == 8 and ax.get_legend().get_texts()[-1].get_text() == "53 others (n = 53)"


def test_agreement_counts_every_predicted_residue(restored):
    filled, ax = ab.get.restoration(restored), ab.pl.agreement(restored)
    same = filled["residue"] == filled["germline_residue"]
    assert [sum(bars.datavalues) for bars in ax.containers] == [(~same).sum(), same.sum(), 0] and len(filled) == 19


def test_chain_shows_fills_and_mutations(restored):
    ax, filled = ab.pl.chain(restored, "d"), ab.get.restoration(restored).query("cell_id == 'd' and locus == 'IGH'")
    assert [bars.datavalues[0] for bars in ax.containers] == filled["probability"].tolist()
    rows = {
        y: {t.get_position()[0]: t.get_text() for t in ax.texts if t.get_position()[1] == y} for y in (-0.14, -0.34)
    }
    assert "".join(rows[-0.14].values()) == change(HEAVY, 30, "N") and (rows[-0.34][29], rows[-0.34][30]) == (
        "·",
        HEAVY[30],
    )


def test_logo_is_tall_where_the_model_is_sure(restored):
    ax = ab.pl.logo(restored, 1, region="fwr2")
    assert [label.get_text() for label in ax.get_xticklabels()] == list(map(str, range(39, 56)))
    tryptophan = [
        patch.get_path().get_extents()
        for patch in ax.patches
        if abs(np.mean(patch.get_path().get_extents().intervalx) - 2) < 0.1
    ]
    assert max(box.height for box in tryptophan) > 4


def test_what_cannot_be_drawn_is_named(restored, adata):
    for draw, message in [
        (lambda: ab.pl.missing(adata), "pp.restore"),
        (lambda: ab.pl.missing(restored, groupby="nothing"), "'nothing'"),
        (lambda: ab.pl.agreement(restored[:2], chain="light"), "no sequenced chain"),
        (lambda: ab.pl.chain(restored, "z"), "no cells are 'z'"),
        (lambda: ab.pl.chain(restored, "a", chain="light"), "no restored light"),
        (lambda: ab.pl.logo(restored, "a", region="cdr4"), "region must"),
    ]:
        with pytest.raises(ab.InputError, match=message):
            draw()


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts += [text] * bool(text.strip())


@pytest.mark.parametrize(("command", "name"), [("restore", "out.tsv"), ("embed", "out.h5ad"), ("embed", "out.zarr")])
def test_the_report_stands_alone_and_keeps_text_as_text(table, cli, tmp_path, command, name):
    table.write_csv(source := tmp_path / "<img src=x>.tsv", separator="\t")
    assert cli(command, source, "-o", tmp_path / name, "--report", tmp_path / "report.html")[0] == 0
    page = Page(tmp_path / "report.html")
    assert not {"script", "link", "a"} & {tag for tag, _ in page.tags} and str(source) in page.texts
    assert page.texts[page.texts.index(ODD) :][:8] == [ODD, "0", "3", "1", "one", "1", "1", "0"]
    pictures = [attributes["src"].split(",") for tag, attributes in page.tags if tag == "img"]
    assert len(pictures) == 4 and all(base64.b64decode(data).startswith(b"\x89PNG") for _, data in pictures)


@pytest.mark.parametrize("rows", ["", "GSGS\n", f"{HEAVY}\n"])
def test_a_report_on_nothing_to_restore(cli, tmp_path, rows):
    (tmp_path / "in.tsv").write_text(f"sequence_aa\n{rows}")
    assert cli("restore", tmp_path / "in.tsv", "-o", tmp_path / "out.tsv", "--report", tmp_path / "report.html")[0] == 0
    assert any(text.startswith(f"Rows: {len(rows.split())};") for text in Page(tmp_path / "report.html").texts)
