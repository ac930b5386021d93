"""Checkpoint folders, in our layout (`model.safetensors`) or a published one (`amodel.pt`; paired, `model.pt`)."""

import hashlib
import json
import pickle
from dataclasses import asdict
from pathlib import Path
from typing import cast

import safetensors.torch
import torch
from safetensors import SafetensorError

from ablang_airr.atomic import atomic_path
from ablang_airr.errors import InputError
from ablang_airr.model.layers import GELU_FORMS
from ablang_airr.model.network import AbLang, Shape
from ablang_airr.model.paired import AbLang2, PairedShape
from ablang_airr.model.published_names import from_published, to_published
from ablang_airr.model.tokens import PAD, VOCABULARY
from ablang_airr.terms import CHAINS

FORMAT_VERSION = 1
PAIRED = "paired"
OUR_WEIGHTS, PUBLISHED_WEIGHTS, PAIRED_WEIGHTS = "model.safetensors", "amodel.pt", "model.pt"

Network = AbLang | AbLang2


def find_checkpoints(folder: Path) -> dict[str, Path]:
    """Return the weights file of each chain that a model folder holds, or else that of its paired network."""
    found = {}
    for chain in CHAINS:
        subfolders = sorted(path for path in folder.iterdir() if path.is_dir() and path.name.lower().endswith(chain))
        if len(subfolders) > 1:
            raise InputError(f"{folder}: both {subfolders[0].name} and {subfolders[1].name} end in {chain!r}; keep one")
        for subfolder in subfolders:
            files = [subfolder / name for name in (OUR_WEIGHTS, PUBLISHED_WEIGHTS) if (subfolder / name).is_file()]
            if not files:
                raise InputError(f"{subfolder}: holds neither {OUR_WEIGHTS} nor {PUBLISHED_WEIGHTS}")
            found[chain] = files[0]
    paired = [*folder.glob(PAIRED_WEIGHTS), *folder.glob(f"*{PAIRED}/{PAIRED_WEIGHTS}")]
    if not found and len(paired) != 1:
        raise InputError(
            f"{folder}: no subfolder's name ends in 'heavy' or 'light', nor is there one paired {PAIRED_WEIGHTS}; "
            "give the folder that holds them"
        )
    return found or {PAIRED: paired[0]}


def weights_digest(weights: Path) -> str:
    """Return a file's SHA-256."""
    with weights.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_shape(weights: Path) -> Shape | PairedShape:
    """Read the sizes stored beside a weights file, and refuse a foreign vocabulary."""
    path, vocabulary = weights.with_name("hparams.json"), weights.with_name("vocab.json")
    kind = PairedShape if weights.name == PAIRED_WEIGHTS else Shape
    try:
        hparams = json.loads(path.read_bytes())
        shape = kind(**{name: type(usual)(hparams[name]) for name, usual in asdict(kind()).items()})
        same_tokens = (
            kind is PairedShape or not vocabulary.exists() or json.loads(vocabulary.read_bytes()) == VOCABULARY
        )
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: not a readable AbLang description ({error!r}); copy the checkpoint again") from error
    if hparams.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"{path}: written by a newer ablang_airr; upgrade it")
    if not same_tokens or not (shape.hidden_act in GELU_FORMS if isinstance(shape, Shape) else shape.a_fn == "swiglu"):
        raise InputError(f"{path.parent}: its vocabulary or activation is not AbLang's")
    return shape


def read_network(weights: Path, dropout: float = 0.0) -> Network:
    """Load a network in float32. Only tensors are ever unpickled."""
    shape = read_shape(weights)
    with torch.device("meta"):
        network = AbLang(shape, dropout) if isinstance(shape, Shape) else AbLang2(shape)
    try:
        if weights.name == OUR_WEIGHTS:
            state = safetensors.torch.load_file(weights)
        else:
            theirs = torch.load(weights, map_location="cpu", weights_only=True)
            state = from_published(theirs, list(network.state_dict()), paired=isinstance(network, AbLang2))
        network.load_state_dict(state, assign=True)
    except pickle.UnpicklingError as error:
        raise InputError(f"{weights}: damaged, or holds more than tensors; copy the checkpoint again") from error
    except (OSError, EOFError, RuntimeError, KeyError, TypeError, AttributeError, IndexError, SafetensorError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{weights}: damaged or unlike its hparams.json ({cause}); copy it again") from error
    if not all(parameter.sum().isfinite() for parameter in network.parameters()):
        raise InputError(f"{weights}: holds weights that are not numbers; copy or train it again")
    return network.float().eval()


def read_single_shape(weights: Path) -> Shape:
    """Read the sizes of a network that is to be trained or exported, and refuse a paired one."""
    shape = read_shape(weights)
    if not isinstance(shape, Shape):
        raise InputError(f"{weights}: is a paired model, which can be neither trained nor exported here")
    return shape


def read_single_network(weights: Path, dropout: float = 0.0) -> AbLang:
    """Load the network of one kind of chain, to train or export it."""
    read_single_shape(weights)
    return cast(AbLang, read_network(weights, dropout))


def write_network(network: AbLang, folder: Path, *, published_layout: bool = False) -> None:
    """Save a network in one chain's folder. The published layout also loads in the `ablang` package."""
    state = {name: tensor.detach().cpu() for name, tensor in network.state_dict().items()}
    hparams = asdict(network.shape) | {"format_version": FORMAT_VERSION}
    if published_layout:
        hparams |= {"vocab_size": len(VOCABULARY), "pad_token_id": PAD, "initializer_range": 0.02}
        hparams |= {"hidden_dropout_prob": 0.1, "attention_probs_dropout_prob": 0.1}
        _write_json(VOCABULARY, folder / "vocab.json")
    _write_json(hparams, folder / "hparams.json")
    with atomic_path(folder / (PUBLISHED_WEIGHTS if published_layout else OUR_WEIGHTS)) as draft:
        if published_layout:
            torch.save(to_published(state), draft)
        else:
            draft.write_bytes(safetensors.torch.save(state))


def _write_json(content: object, path: Path) -> None:
    with atomic_path(path) as draft:
        draft.write_text(json.dumps(content, indent=1) + "\n")
