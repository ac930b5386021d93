import json
import math
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import safetensors.torch
import torch
from helpers import HEAVY
from simulate import simulate

import ablang_airr as ab
from ablang_airr.model.checkpoint import read_network, write_network
from ablang_airr.model.network import AbLang, Shape
from ablang_airr.model.tokens import MASK
from ablang_airr.training.loop import rate_factor, train
from ablang_airr.training.masking import damage
from ablang_airr.training.objective import set_offset
from ablang_airr.training.recipes import preset
from ablang_airr.training.sampling import balanced_weights

QUICK = ["--chain", "heavy", "--batch-size", "4", "--micro-batch", "2", "--threads", "1", "--device", "cpu"]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    rows = simulate(60, seed=3).select(
        "v_call",
        sequence_aa="simulated_truth_aa",
        donor="subject_id",
        chain=pl.when(locus="IGH").then(pl.lit("heavy")).otherwise(pl.lit("light")),
    )
    rows.write_parquet(path := tmp_path_factory.mktemp("corpus") / "chains.parquet")
    return path


def command(*arguments):
    return [sys.executable, "-m", "ablang_airr", "train", *map(str, arguments)]


def weights(folder):
    return safetensors.torch.load_file(folder / "heavy/model.safetensors")


def test_the_paper_preset_is_the_paper_s():
    heavy, light = preset("paper", "heavy"), preset("paper", "light")
    assert (heavy.epochs, heavy.batch_size, light.epochs, light.batch_size) == (20, 8192, 40, 4096)
    with torch.device("meta"):
        assert sum(parameter.numel() for parameter in AbLang(heavy.shape).parameters()) == 85_807_896
    assert [rate_factor(step, 1000, heavy) for step in (24, 49, 525)] == pytest.approx([0.5, 1, 0.5])

    residues = np.full(1_200_000, 1)
    damaged, selected = damage(residues, np.full(10_000, 120), heavy.masking, np.random.default_rng(0))
    assert selected.mean() == pytest.approx(0.13, abs=0.005) and (damaged[~selected] == 1).all()
    fates = [(damaged[selected] == token).mean() for token in (MASK, 1)]
    assert fates == pytest.approx([0.8, 0.1 + 0.1 / 20], abs=0.005)


def test_an_offset_changes_no_likelihood(tmp_path):
    before = ab.load_model(precision="float32")
    set_offset(network := read_network(before.weights["heavy"]), 3.0)
    write_network(network, tmp_path / "heavy")
    after = ab.load_model(tmp_path, precision="float32")
    np.testing.assert_allclose(after.likelihoods([HEAVY])[0], before.likelihoods([HEAVY])[0], atol=1e-4)
    np.testing.assert_allclose(after.seq_codings([HEAVY]) - before.seq_codings([HEAVY]), 2.0, atol=1e-4)


def test_large_groups_weigh_less_per_chain():
    donor, clone = np.array([0] * 100 + [1] * 4), np.array([*range(100), 100, 100, 100, 101])
    chain_weights = balanced_weights(np.zeros(104), donor, clone)
    assert chain_weights[0] < chain_weights[100] < chain_weights[103]


@pytest.mark.parametrize("name", ["paper", "compact"])
def test_the_loss_falls(corpus, tmp_path, name):
    recipe = replace(
        preset(name, "heavy"), shape=Shape(32, 1, 2, 64), steps=60, batch_size=8, micro_batch=4, learning_rate=5e-3
    )
    log = train([corpus], tmp_path, "heavy", recipe, validation_donors=["simulated_B"], save_every=20)
    assert log[2]["validation_loss"] < log[0]["validation_loss"] < math.log(24)
    assert ab.load_model(tmp_path).seq_codings([HEAVY]).shape == (1, 32)


def test_a_killed_run_resumes_exactly(corpus, upstream_folder, tmp_path):
    # The paper's recipe has dropout, so its random state must resume too.
    options = [corpus, *QUICK, "--preset", "paper", "--from", upstream_folder, "--steps", "150", "--save-every", "10"]
    subprocess.run(command(*options, "-o", tmp_path / "whole"), check=True, capture_output=True)
    with subprocess.Popen(command(*options, "-o", tmp_path / "killed"), stderr=subprocess.DEVNULL) as process:
        while not (tmp_path / "killed/heavy/training_state.pt").exists() and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    resumed = subprocess.run(command(*options, "-o", tmp_path / "killed"), check=True, capture_output=True, text=True)
    assert "step 10 of" not in resumed.stderr and "step 150 of" in resumed.stderr
    torch.testing.assert_close(weights(tmp_path / "killed"), weights(tmp_path / "whole"), rtol=0, atol=0)


def test_the_compact_recipe_resumes_exactly(corpus, tmp_path):
    recipe = replace(preset("compact", "heavy"), shape=Shape(32, 1, 2, 64), steps=30, batch_size=8, micro_batch=4)
    train([corpus], tmp_path / "whole", "heavy", recipe, device="cpu")
    with pytest.raises(ZeroDivisionError):
        train([corpus], tmp_path / "stopped", "heavy", recipe, device="cpu", save_every=7, report=lambda record: 1 / 0)
    train([corpus], tmp_path / "stopped", "heavy", recipe, device="cpu")
    torch.testing.assert_close(weights(tmp_path / "stopped"), weights(tmp_path / "whole"), rtol=0, atol=0)
    with pytest.raises(ab.InputError, match="other data or settings"):
        train([corpus], tmp_path / "stopped", "heavy", replace(recipe, seed=1))


def test_two_processes_learn_what_one_does(corpus, upstream_folder, tmp_path):
    options = [
        corpus,
        *QUICK,
        "--preset",
        "paper",
        "--from",
        upstream_folder,
        "--steps",
        "6",
        "--learning-rate",
        "0.003",
    ]
    subprocess.run(command(*options, "-o", tmp_path / "one"), check=True, capture_output=True)
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        "2",
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        "0",
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    subprocess.run([*torchrun, *command(*options, "-o", tmp_path / "two")[1:]], check=True, capture_output=True)
    torch.testing.assert_close(weights(tmp_path / "two"), weights(tmp_path / "one"), rtol=0, atol=1e-4)


def test_fine_tuning_on_a_user_s_reads(cli, simulated_file, tmp_path):
    status, printed = cli(
        "train", simulated_file, "-o", tmp_path / "own", "--from", "compact", "--steps", "2", "--batch-size", "8"
    )
    assert status == 0, printed
    assert json.loads((tmp_path / "own/light/training_log.jsonl").read_text())["loss"] < 1.5
    model = ab.load_model(tmp_path / "own")
    assert (
        model.digest != ab.load_model().digest
        and ab.restore_table([HEAVY[4:]], model=model)["restore_status"][0] == "restored"
    )


def test_another_model_s_folder_is_not_overwritten(cli, corpus, tmp_path):
    (tmp_path / "heavy").mkdir()
    (tmp_path / "heavy/model.safetensors").write_text("mine")
    status, printed = cli("train", corpus, "-o", tmp_path, "--steps", "1")
    assert status == 1 and "would replace" in printed and (tmp_path / "heavy/model.safetensors").read_text() == "mine"


@pytest.mark.parametrize("stray", ["-", "B", ">", "|"])
def test_a_corpus_with_a_stray_letter_is_refused(cli, tmp_path, stray):
    rows = pl.DataFrame({"sequence_aa": [f"EVQL{stray}ESGG"] * 9, "chain": "heavy"})
    rows.write_parquet(path := tmp_path / "chains.parquet")
    status, printed = cli("train", path, "-o", tmp_path / "model", "--steps", 1)
    assert status == 1 and f"holds {stray!r}" in printed
