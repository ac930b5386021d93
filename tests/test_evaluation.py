import numpy as np
import polars as pl
import pytest
import torch
import transformers
from helpers import HEAVY, change
from simulate import CONSTANT, LEADER, simulate

from ablang_airr.evaluation.chains import cut_through, whole_chains
from ablang_airr.evaluation.esm import Esm
from ablang_airr.evaluation.methods import calibration_error, errors, nearest_germline
from ablang_airr.letters import ALPHABET


def test_the_germline_baseline_and_its_errors():
    chains = whole_chains(pl.DataFrame({"sequence_aa": [change(HEAVY, 2, "W"), HEAVY[1:]]}))
    damaged = cut_through(chains, 15)
    assert damaged["n_missing"].to_list() == [14]  # Heavy chains have no position 10.
    assert errors([HEAVY], damaged).tolist() == [1] and errors([None], damaged).tolist() == [14]
    assert nearest_germline(cut_through(chains, 3)) == [HEAVY]


def test_calibration_error():
    right = np.array([True] * 6 + [False] * 4)
    assert calibration_error(np.full(10, 0.6), right) == pytest.approx(0)
    assert calibration_error(np.full(10, 0.9), right) == pytest.approx(0.3)


@pytest.fixture
def esm_folder(tmp_path):
    """A random network in ESM's layout."""
    (folder := tmp_path / "tiny_esm").mkdir()
    (folder / "vocab.txt").write_text("\n".join(["<cls>", "<pad>", "<eos>", "<unk>", *sorted(ALPHABET), "<mask>"]))
    transformers.EsmTokenizer(str(folder / "vocab.txt")).save_pretrained(folder)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    torch.manual_seed(0)
    transformers.EsmForMaskedLM(
        transformers.EsmConfig(vocab_size=25, pad_token_id=1, mask_token_id=24, **sizes)
    ).save_pretrained(folder)
    return folder


def test_esm_s_columns_are_in_our_order(esm_folder):
    ours = Esm(str(esm_folder), torch.device("cpu"), "float32").likelihoods(["EVXLV", HEAVY], "heavy")[0][2]
    guesses = transformers.pipeline("fill-mask", str(esm_folder), device="cpu")(
        "EV<mask>LV", targets=list(ALPHABET), top_k=20
    )
    theirs = np.array([{guess["token_str"]: guess["score"] for guess in guesses}[letter] for letter in ALPHABET])
    np.testing.assert_allclose(ours, theirs / theirs.sum(), atol=1e-5)


def test_the_command(cli, upstream_folder, esm_folder, tmp_path):
    table = simulate(120, seed=4, damage=False).filter(locus="IGH")
    corpus = table.select(
        "v_call",
        "cell_type",
        chain=pl.lit("heavy"),
        donor="subject_id",
        cdr3_aa="junction_aa",
        sequence_aa="simulated_truth_aa",
        sequence_nt=pl.col("sequence").str.strip_prefix(LEADER).str.strip_suffix(CONSTANT["IGH"]),
    )
    corpus.write_parquet(tmp_path / "whole.parquet")
    options = ["--size", "40", "--beside", upstream_folder, "--esm", esm_folder]
    status, printed = cli("evaluate", tmp_path / "whole.parquet", "-o", output := tmp_path / "report", *options)
    assert status == 0, printed
    assert {path.name for path in output.iterdir()} == {"results.tsv", "report.md", "errors.png", "umap.png"}
    value = {
        (method, setting): value
        for method, setting, value in pl.read_csv(output / "results.tsv", separator="\t")
        .select("method", "setting", "value")
        .rows()
    }
    assert value["compact", "perplexity, 15% masked"] < 4 < value["tiny_esm", "perplexity, 15% masked"]
    assert (
        value["compact", "V gene, nearest neighbour"] > 0.9 and value["compact", "cell type, balanced accuracy"] > 0.7
    )
    assert value["all evidence", "3 bases set to N"] < value["model", "3 bases set to N"]
    assert (
        value["all evidence", "cut at 1-30, relatives whole"]
        < value["nearest germline", "cut at 1-30, relatives whole"]
    )
    assert value["read", "alignment clipped at 1-15, read whole"] < 0.5
    assert "already exists" in cli("evaluate", tmp_path / "whole.parquet", "-o", output)[1]


def test_too_few_chains(cli, tmp_path):
    (tmp_path / "few.fasta").write_text(f">one\n{HEAVY}\n")
    status, printed = cli("evaluate", tmp_path / "few.fasta", "-o", tmp_path / "report")
    assert status == 1 and "30 whole chains" in printed and not (tmp_path / "report").exists()
