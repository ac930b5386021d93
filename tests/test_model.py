import json
import os
import shutil
import subprocess
import sys

import ablang
import numpy as np
import pytest
import torch
from helpers import HEAVY, KAPPA, SHARED, change, needs_shared

import ablang_airr as ab
from ablang_airr.model import kernels

SEQUENCES = [HEAVY, KAPPA, "*" * 9 + HEAVY[9:], HEAVY[20:], HEAVY, "A", (HEAVY * 2)[:157]]


def assert_matches_upstream(model, folder, chain):
    theirs = ablang.pretrained(chain, model_folder=str(folder))
    theirs.freeze()
    np.testing.assert_allclose(
        model.seq_codings(SEQUENCES, chain), theirs(SEQUENCES, mode="seqcoding"), atol=1e-4, rtol=0
    )
    for ours, expected in zip(model.res_codings(SEQUENCES, chain), theirs(SEQUENCES, mode="rescoding"), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-4, rtol=0)
    for ours, logits in zip(model.likelihoods(SEQUENCES, chain), theirs(SEQUENCES, mode="likelihood"), strict=True):
        np.testing.assert_allclose(ours, torch.tensor(logits[1 : len(ours) + 1]).softmax(1), atol=1e-4, rtol=0)


@pytest.mark.parametrize("chain", ["heavy", "light"])
@pytest.mark.parametrize("onednn", [True, False])
def test_agrees_with_the_ablang_package(upstream_folder, chain, onednn, monkeypatch):
    if not onednn:
        monkeypatch.setattr(kernels, "has_onednn", lambda device: False)
    model = ab.load_model(upstream_folder, precision="float32", device="cpu")
    assert_matches_upstream(model, upstream_folder / f"model-weights-{chain}", chain)


@needs_shared
@pytest.mark.parametrize("kind", ["full", "trained"])
def test_agrees_on_the_stand_in_checkpoints(kind, tmp_path):
    subprocess.run([sys.executable, SHARED / "tools/standin_checkpoint.py", kind, tmp_path / "heavy"], check=True)
    assert_matches_upstream(ab.load_model(tmp_path, precision="float32"), tmp_path / "heavy", "heavy")


def test_exported_model_loads_in_the_ablang_package(cli, tmp_path):
    assert cli("models", "--export", tmp_path / "exported")[0] == 0
    assert_matches_upstream(ab.load_model(precision="float32"), tmp_path / "exported/light", "light")


def test_bfloat16_stays_close(simulated):
    chains = simulated.filter(locus="IGH")["simulated_truth_aa"]
    exact, quick = (ab.load_model(precision=name).seq_codings(chains) for name in ("float32", "bfloat16"))
    assert quick.dtype == np.float32 and not np.array_equal(exact, quick)
    assert torch.cosine_similarity(torch.tensor(exact), torch.tensor(quick)).min() > 0.9999


def test_a_processor_without_avx512_gets_float32():
    code = "import ablang_airr as ab; model = ab.load_model(device='cpu')\n"
    code += f"print(model.precision, model.seq_codings(['{HEAVY}'])[0, 0])"
    limited = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
    precision, value = subprocess.check_output([sys.executable, "-c", code], env=limited, text=True).split()
    assert precision == "float32"
    assert float(value) == pytest.approx(ab.load_model(precision="float32").seq_codings([HEAVY])[0, 0], abs=1e-4)


def test_unknown_residues_and_letter_case():
    model = ab.load_model(precision="float32")
    star, cross, lower, whole = model.seq_codings([change(HEAVY, 2, "*"), change(HEAVY, 2, "X"), HEAVY.lower(), HEAVY])
    np.testing.assert_allclose(star, cross, atol=1e-5)
    np.testing.assert_allclose(lower, whole, atol=1e-5)
    assert model.alphabet[model.likelihoods([change(HEAVY, 21, "*")])[0][21].argmax()] == "C"


def test_duplicates_do_not_share_memory():
    first, second = ab.load_model().res_codings([HEAVY, HEAVY])
    assert np.array_equal(first, second) and not np.shares_memory(first, second)


def test_no_sequences():
    model = ab.load_model()
    assert model.seq_codings([]).shape == (0, model.shape("heavy").hidden_size)
    assert model.likelihoods([]) == []


@pytest.mark.parametrize(
    ("sequence", "message"),
    [("A" * 158, "158 residues"), ("EVQ-L", "'-'"), ("EVQé", "'é'"), ("", "string"), (None, "string")],
)
def test_bad_sequences_are_named(sequence, message):
    with pytest.raises(ab.InputError, match=message):
        ab.load_model().seq_codings([HEAVY, sequence])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "ablang3"}, "existing folder"),
        ({"precision": "half"}, "float32"),
        ({"device": "tpu"}, "not available"),
    ],
)
def test_bad_choices_are_named(arguments, message):
    with pytest.raises(ab.InputError, match=message):
        ab.load_model(**arguments)


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.fixture
def heavy_only(upstream_folder, tmp_path):
    return shutil.copytree(upstream_folder / "model-weights-heavy", tmp_path / "ablang/heavy")


def test_objects_in_a_checkpoint_are_never_built(heavy_only, tmp_path):
    torch.save({"weights": Payload(tmp_path / "built")}, heavy_only / "amodel.pt")
    with pytest.raises(ab.InputError, match="more than tensors"):
        ab.load_model(heavy_only.parent).seq_codings([HEAVY])
    assert not (tmp_path / "built").exists()


@pytest.mark.parametrize("damage", ["truncated", "missing", "extra", "nan", "width", "vocabulary", "no_hparams"])
def test_damaged_checkpoints_are_named(heavy_only, damage):
    weights, hparams = heavy_only / "amodel.pt", heavy_only / "hparams.json"
    state = torch.load(weights)
    {
        "truncated": lambda: weights.write_bytes(weights.read_bytes()[:5000]),
        "missing": lambda: torch.save(dict(list(state.items())[1:]), weights),
        "extra": lambda: torch.save(state | {"more": torch.zeros(1)}, weights),
        "nan": lambda: torch.save({name: tensor * torch.nan for name, tensor in state.items()}, weights),
        "width": lambda: hparams.write_text(json.dumps(json.loads(hparams.read_text()) | {"hidden_size": 64})),
        "vocabulary": lambda: (heavy_only / "vocab.json").write_text('{"A": 1}'),
        "no_hparams": hparams.unlink,
    }[damage]()
    with pytest.raises(ab.InputError, match="heavy") as error:
        ab.load_model(heavy_only.parent).seq_codings([HEAVY])
    assert "\n" not in str(error.value)


def test_one_model_never_stands_in_for_another(heavy_only):
    model = ab.load_model(heavy_only.parent)
    assert model.name != "ablang"
    with pytest.raises(ab.InputError, match="no light network"):
        model.seq_codings([KAPPA], "light")
    assert set(ab.restore_table([KAPPA[6:]], model=model)["restore_evidence"].item()) == {"g"}
