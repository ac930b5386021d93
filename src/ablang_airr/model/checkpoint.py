"""Checkpoint folders, in our layout (`model.safetensors`) or the published one (`amodel.pt`)."""

import hashlib
import json
import pickle
from dataclasses import asdict
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError

from ablang_airr.atomic import atomic_path
from ablang_airr.errors import InputError
from ablang_airr.model.network import GELU_FORMS, AbLang, Shape
from ablang_airr.model.tokens import PAD, VOCABULARY

FORMAT_VERSION = 1
CHAINS = ("heavy", "light")
OUR_WEIGHTS, PUBLISHED_WEIGHTS = "model.safetensors", "amodel.pt"

State = dict[str, torch.Tensor]

# Our module, and the published modules that are stacked to make it.
_MODULES = {
    "rep.tokens": ["AbRep.AbEmbeddings.AAEmbeddings"],
    "rep.positions": ["AbRep.AbEmbeddings.PositionEmbeddings"],
    "rep.norm": ["AbRep.AbEmbeddings.LayerNorm"],
    "head.dense": ["AbHead.dense"],
    "head.norm": ["AbHead.layer_norm"],
    "head.decoder": ["AbHead.decoder"],
}
_BLOCK_MODULES = {
    "qkv": [f"MultiHeadAttention.Attention.{part}_proj" for part in "qkv"],
    "mix": ["MultiHeadAttention.Attention.out_proj"],
    "attention_norm": ["MHALayerNorm"],
    "expand": ["IntermediateLayer.expand_dense"],
    "contract": ["IntermediateLayer.dense_dense"],
    "output_norm": ["IntermediateLayer.LayerNorm"],
}
_DUPLICATE_BIAS = "AbHead.bias"


def _published_names(name: str) -> list[str]:
    module, tensor = name.rsplit(".", 1)
    if module in _MODULES:
        return [f"{theirs}.{tensor}" for theirs in _MODULES[module]]
    _, _, layer, part = module.split(".")
    return [f"AbRep.EncoderBlocks.Layers.{layer}.{theirs}.{tensor}" for theirs in _BLOCK_MODULES[part]]


def find_checkpoints(folder: Path) -> dict[str, Path]:
    """Return the weights file of each chain that a model folder holds."""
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
    if not found:
        raise InputError(f"{folder}: no subfolder's name ends in 'heavy' or 'light'; give the folder that holds them")
    return found


def weights_digest(weights: Path) -> str:
    """Return a file's SHA-256."""
    with weights.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_shape(weights: Path) -> Shape:
    """Read the sizes stored beside a weights file, and refuse a foreign vocabulary."""
    path, vocabulary = weights.with_name("hparams.json"), weights.with_name("vocab.json")
    try:
        hparams = json.loads(path.read_bytes())
        shape = Shape(**{name: type(usual)(hparams[name]) for name, usual in asdict(Shape()).items()})
        same_tokens = not vocabulary.exists() or json.loads(vocabulary.read_bytes()) == VOCABULARY
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: not a readable AbLang description ({error!r}); copy the checkpoint again") from error
    if hparams.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"{path}: written by a newer ablang_airr; upgrade it")
    if not same_tokens or shape.hidden_act not in GELU_FORMS:
        raise InputError(f"{path.parent}: its vocabulary or activation is not AbLang's")
    return shape


def read_network(weights: Path, dropout: float = 0.0) -> AbLang:
    """Load a network in float32. Only tensors are ever unpickled."""
    with torch.device("meta"):
        network = AbLang(read_shape(weights), dropout)
    try:
        if weights.name == OUR_WEIGHTS:
            state = safetensors.torch.load_file(weights)
        else:
            theirs = torch.load(weights, map_location="cpu", weights_only=True)
            theirs.pop(_DUPLICATE_BIAS, None)
            state = {name: torch.cat([*map(theirs.pop, _published_names(name))]) for name in network.state_dict()}
            state |= theirs  # Left-overs fail the strict load.
        network.load_state_dict(state, assign=True)
    except pickle.UnpicklingError as error:
        raise InputError(f"{weights}: damaged, or holds more than tensors; copy the checkpoint again") from error
    except (OSError, EOFError, RuntimeError, KeyError, TypeError, AttributeError, IndexError, SafetensorError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{weights}: damaged or unlike its hparams.json ({cause}); copy it again") from error
    if not all(parameter.sum().isfinite() for parameter in network.parameters()):
        raise InputError(f"{weights}: holds weights that are not numbers; copy or train it again")
    return network.float().eval()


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
            torch.save(_to_published(state), draft)
        else:
            draft.write_bytes(safetensors.torch.save(state))


def _to_published(state: State) -> State:
    theirs = {_DUPLICATE_BIAS: state["head.decoder.bias"]}
    for name, tensor in state.items():
        names = _published_names(name)
        theirs |= {part_name: part.clone() for part_name, part in zip(names, tensor.chunk(len(names)), strict=True)}
    return theirs


def _write_json(content: object, path: Path) -> None:
    with atomic_path(path) as draft:
        draft.write_text(json.dumps(content, indent=1) + "\n")
