import argparse
import json
import signal
import sys
import warnings

import ablang.model
import ablang2.models.ablang2.ablang
import pytest
import torch
from hypothesis import settings
from simulate import simulate

import ablang_airr as ab
from ablang_airr import cli as command_line

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    """No test may touch the user's cache or ask the authors' host."""
    monkeypatch.setenv("ABLANG_AIRR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("ABLANG_AIRR_MIRROR", str(tmp_path / "no_mirror"))


@pytest.fixture(scope="session")
def simulated():
    return simulate(60, seed=1)


@pytest.fixture
def simulated_file(simulated, tmp_path):
    simulated.write_csv(tmp_path / "simulated.tsv", separator="\t")
    return tmp_path / "simulated.tsv"


@pytest.fixture
def adata(simulated):
    return ab.io.read_airr(simulated)


@pytest.fixture(scope="session")
def upstream_folder(tmp_path_factory):
    """Small random networks, saved by the `ablang` package's own classes in its own layout."""
    folder = tmp_path_factory.mktemp("upstream")
    hparams = {"vocab_size": 24, "pad_token_id": 21, "max_position_embeddings": 160, "layer_norm_eps": 1e-12}
    hparams |= {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 80}
    hparams |= {"hidden_dropout_prob": 0.1, "attention_probs_dropout_prob": 0.1, "initializer_range": 0.02}
    for seed, (chain, activation) in enumerate((("heavy", "gelu"), ("light", "gelu_new"))):
        torch.manual_seed(seed)
        network = ablang.model.AbLang(argparse.Namespace(**hparams, hidden_act=activation))
        with torch.no_grad():
            for parameter in network.parameters():
                parameter += 0.15 * torch.randn_like(parameter)
        (subfolder := folder / f"model-weights-{chain}").mkdir()
        torch.save(network.state_dict(), subfolder / "amodel.pt")
        (subfolder / "hparams.json").write_text(json.dumps(hparams | {"hidden_act": activation}))
        (subfolder / "vocab.json").write_text(json.dumps({t: i for i, t in enumerate("<MRHKDESTNQCGPAVIFYWL->*")}))
    return folder


@pytest.fixture(scope="session")
def paired_folder(tmp_path_factory):
    """A small random network, saved by the `ablang2` package, which wants `ABLANG-` in the path."""
    (folder := tmp_path_factory.mktemp("paired") / "ABLANG-small").mkdir()
    sizes = {"vocab_size": 26, "hidden_embed_size": 48, "n_attn_heads": 4, "n_encoder_blocks": 2}
    sizes |= {"mask_tkn": 23, "layer_norm_eps": 1e-12, "a_fn": "swiglu"}
    torch.manual_seed(0)
    network = ablang2.models.ablang2.ablang.AbLang(**sizes, padding_tkn=21)
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            parameter += 0 if name.endswith("freqs") else 0.25 * torch.randn_like(parameter)
    torch.save(network.state_dict(), folder / "model.pt")
    (folder / "hparams.json").write_text(json.dumps(sizes | {"pad_tkn": 21}))
    return folder


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command in this process, and return its exit status and what it printed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["ablang-airr", *map(str, arguments)])
        capsys.readouterr()
        handler = signal.getsignal(signal.SIGTERM)
        with warnings.catch_warnings(), pytest.raises(SystemExit) as stopped:
            command_line.main()
        signal.signal(signal.SIGTERM, handler)
        return stopped.value.code, "".join(capsys.readouterr())

    return run
