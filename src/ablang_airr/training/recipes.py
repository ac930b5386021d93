"""Training recipes: the paper's, and the bundled model's."""

from dataclasses import dataclass

from ablang_airr.errors import InputError
from ablang_airr.model.network import Shape


@dataclass(frozen=True)
class Masking:
    """Which residues are predicted. The defaults are the paper's."""

    lowest_rate: float = 0.01
    highest_rate: float = 0.25
    replaced: float = 0.1
    kept: float = 0.1
    start_span: float = 0.0
    """The share of chains that also lose their first residues; the next two, their last ones and an inner run."""
    end_span: float = 0.0
    inner_span: float = 0.0


@dataclass(frozen=True)
class Recipe:
    """All that decides a run's weights, besides its data. The defaults are the paper's, for heavy chains."""

    shape: Shape = Shape()
    masking: Masking = Masking()
    dropout: float = 0.1
    epochs: float = 20
    steps: int | None = None
    """Overrides `epochs`."""
    batch_size: int = 8192
    micro_batch: int = 32
    """Chains in memory at once. Gradients accumulate up to `batch_size`."""
    learning_rate: float = 2e-4
    weight_decay: float = 0.01
    warmup: float = 0.05
    cosine: bool = True
    """Cosine decay; otherwise linear."""
    muon: bool = False
    """Muon for the blocks' matrices, and positions that start as sinusoids."""
    balance: bool = False
    """Even out species, donors and clones."""
    gene_loss: float = 0.0
    """Weight of predicting `v_call` from the seq-coding; the next, of predicting `v_identity_aa`."""
    identity_loss: float = 0.0
    seed: int = 0


_COMPACT = Recipe(
    shape=Shape(hidden_size=256, num_hidden_layers=4, num_attention_heads=8, intermediate_size=768),
    masking=Masking(highest_rate=0.5, replaced=0.02, kept=0.06, start_span=0.3, end_span=0.1, inner_span=0.1),
    dropout=0.0,
    steps=6500,
    batch_size=96,
    micro_batch=12,
    learning_rate=2.5e-3,
    weight_decay=0.05,
    warmup=0.01,
    cosine=False,
    muon=True,
    balance=True,
    gene_loss=0.025,
    identity_loss=0.3,
)
COMPACT_VALIDATION_DONORS = ("ramesh2020/10", "ramesh2020/26", "phad2022/d2", "gse285185/GSM8697658", "chan2025/69G")
"""Kept out of the bundled model and germline statistics, to choose recipes and fit the restoration rule on."""
_PRESETS = {
    "paper": {"heavy": Recipe(), "light": Recipe(epochs=40, batch_size=4096)},
    "compact": {"heavy": _COMPACT, "light": _COMPACT},
}


def preset(name: str, chain: str) -> Recipe:
    """Return a named recipe for heavy or light chains."""
    if name not in _PRESETS:
        raise InputError(f"no preset is named {name!r}: use {' or '.join(_PRESETS)}")
    return _PRESETS[name][chain]
