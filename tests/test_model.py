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
from ablang_airr.model.layers import Attention
from ablang_airr.model.tokens import Batch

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


@pytest.mark.parametrize("native_bfloat16", [True, False])
@pytest.mark.parametrize(("precision", "least"), [("bfloat16", 0.9999), ("int8", 0.999)])
def test_lower_precision_stays_close(simulated, precision, least, native_bfloat16, monkeypatch):
    if not native_bfloat16:
        monkeypatch.setattr(kernels, "has_bfloat16", lambda device: False)
    chains, model = simulated.filter(locus="IGH")["simulated_truth_aa"], ab.load_model(precision=precision)
    if model.precision != precision:
        pytest.skip(f"this processor has no {precision}")
    exact, quick = ab.load_model(precision="float32").seq_codings(chains), model.seq_codings(chains)
    assert quick.dtype == np.float32 and not np.array_equal(exact, quick)
    assert torch.cosine_similarity(torch.tensor(exact), torch.tensor(quick)).min() > least
    np.testing.assert_allclose(model.seq_codings(chains[:1]), quick[:1], atol=0.02)


@pytest.mark.parametrize("shift", [0, 40, -40, 400])
def test_attention_survives_scores_that_overflow(shift):
    torch.manual_seed(0)
    qkv, batch = torch.randn(30, 3, 2, 8), Batch.pack(np.ones(24), np.array([8, 8, 8]), torch.device("cpu"))
    qkv[:, 0, :, 0], qkv[:, 1, :, 0] = shift, 4  # The same is added to every score, which changes nothing.
    expected = Attention(2, np.log(2)).eval()(qkv.flatten(1), batch)
    np.testing.assert_allclose(
        kernels.UnshiftedAttention(2, np.log(2)).eval()(qkv.flatten(1), batch), expected, atol=1e-3
    )


def test_a_processor_with_only_avx2_gets_float32():
    code = f"""import ablang_airr as ab
for precision in ("auto", "int8"):
    model = ab.load_model(device="cpu", precision=precision)
    print(model.precision, *model.seq_codings(["{HEAVY}"])[0])"""
    limited = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
    done = subprocess.run([sys.executable, "-c", code], env=limited, text=True, capture_output=True, timeout=120)
    rows = np.array([line.split() for line in done.stdout.splitlines()])
    assert rows[:, 0].tolist() == ["float32"] * 2 and "int8 needs" in done.stderr
    exact = ab.load_model(precision="float32").seq_codings([HEAVY] * 2)
    np.testing.assert_allclose(rows[:, 1:].astype(float), exact, atol=1e-4)


def test_running_out_of_memory_shrinks_the_batch(simulated):
    chains, model = simulated.filter(locus="IGH")["simulated_truth_aa"], ab.load_model(precision="float32")
    expected, room = model.seq_codings(chains), [300]

    def fail_if_large(module, arguments):
        if len(arguments[0].tokens) > room[0]:
            raise torch.OutOfMemoryError

    model._runners["heavy"]._network().rep.register_forward_pre_hook(fail_if_large)
    np.testing.assert_allclose(model.seq_codings(chains), expected, atol=1e-4)
    room[0] = 10
    with pytest.raises(torch.OutOfMemoryError):
        model.seq_codings(chains)


def test_pairs_on_a_model_with_two_networks():
    model = ab.load_model(precision="float32")
    heavy, light = model.seq_codings([HEAVY])[0], model.seq_codings([KAPPA], "light")[0]
    expected = [[*heavy, *light], [*heavy, *0 * light], [*0 * heavy, *light]]
    pairs = [(HEAVY, KAPPA), (HEAVY, None), ("", KAPPA)]
    np.testing.assert_allclose(model.seq_codings(pairs, "paired"), expected, atol=1e-4)
    assert [len(rows) for rows in model.likelihoods(pairs, "paired")] == [len(HEAVY + KAPPA), len(HEAVY), len(KAPPA)]


def test_stepwise_rows_come_from_passes_with_that_residue_masked():
    model, gapped = ab.load_model(precision="float32"), "XX" + KAPPA[2:]
    stepwise, eighths = (
        model.likelihoods([gapped], "light", stepwise=True)[0],
        model.predictions([gapped], "light", 8)[0],
    )
    for place in (0, 5, len(KAPPA) - 1):
        alone = model.likelihoods([change(gapped, place, "*")], "light")[0]
        together = "".join("*" if other % 8 == place % 8 else letter for other, letter in enumerate(gapped))
        np.testing.assert_allclose(stepwise[place], alone[place], atol=1e-4)
        np.testing.assert_allclose(eighths[place], model.likelihoods([together], "light")[0][place], atol=1e-4)
    own = [np.log(stepwise[place, model.alphabet.index(KAPPA[place])]) for place in range(2, len(KAPPA))]
    assert model.pseudo_log_likelihood([gapped], "light")[0] == pytest.approx(np.mean(own), abs=1e-4)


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
