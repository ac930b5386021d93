"""AbLang2: one pre-norm, rotary encoder for a heavy and a light chain together."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from ablang_airr.model.layers import Attention, Dense, embedding
from ablang_airr.model.tokens import PAIRED_VOCABULARY, Batch


@dataclass(frozen=True)
class PairedShape:
    """A paired network's sizes, named as in the published `hparams.json`. The defaults are the published ones."""

    hidden_embed_size: int = 480
    n_encoder_blocks: int = 12
    n_attn_heads: int = 20
    layer_norm_eps: float = 1e-12
    a_fn: str = "swiglu"

    @property
    def hidden_size(self) -> int:
        return self.hidden_embed_size

    @property
    def max_residues(self) -> int:
        """Of one chain. Rotary positions set no limit, but the published model never saw a longer pair."""
        return 256


def _swiglu(x: Tensor) -> Tensor:
    value, gate = x.chunk(2, 1)
    return functional.silu(gate).mul_(value)


class PairedBlock(nn.Module):
    """One pre-norm transformer block."""

    frequencies: Tensor

    def __init__(self, shape: PairedShape) -> None:
        super().__init__()
        width, head_size = shape.hidden_size, shape.hidden_size // shape.n_attn_heads
        self.attention_norm = nn.LayerNorm(width, shape.layer_norm_eps)
        self.qkv = Dense(width, 3 * width)
        self.register_buffer("frequencies", torch.empty(head_size // 2))
        # The published model was trained with its scores scaled twice.
        self.attention = Attention(shape.n_attn_heads, 1 / head_size)
        self.mix = Dense(width, width)
        self.expand_norm = nn.LayerNorm(width, shape.layer_norm_eps)
        self.expand = Dense(width, 8 * width)
        self.contract = Dense(4 * width, width)

    def rotate(self, qkv: Tensor, batch: Batch) -> Tensor:
        """Turn each adjacent pair of the queries' and keys' features by its token's angle, in place."""
        angles = (batch.positions - 1)[:, None] * self.frequencies
        turns = torch.complex(angles.cos(), angles.sin()).repeat(1, self.attention.heads)[:, None]
        queries_and_keys = qkv.unflatten(1, (3, -1, 2))[:, :2]
        turned = torch.view_as_complex(queries_and_keys.float()).mul_(turns)
        queries_and_keys.copy_(torch.view_as_real(turned))
        return qkv

    def forward(self, x: Tensor, batch: Batch, rows: Tensor | slice = slice(None)) -> Tensor:
        attended = self.attention(self.rotate(self.qkv(self.attention_norm(x)), batch), batch)
        x = x[rows] + self.mix(attended[rows])
        return x + self.contract(_swiglu(self.expand(self.expand_norm(x))))


class PairedRep(nn.Module):
    """Tokens to one res-coding each."""

    def __init__(self, shape: PairedShape) -> None:
        super().__init__()
        self.tokens = embedding(len(PAIRED_VOCABULARY), shape.hidden_size)
        self.blocks = nn.ModuleList(PairedBlock(shape) for _ in range(shape.n_encoder_blocks))
        self.norm = nn.LayerNorm(shape.hidden_size, shape.layer_norm_eps)

    def forward(self, batch: Batch, rows: Tensor | slice = slice(None)) -> Tensor:
        x = self.tokens(batch.tokens)
        for block in self.blocks[:-1]:
            x = block(x, batch)
        return self.norm(self.blocks[-1](x, batch, rows))


class PairedHead(nn.Module):
    """Res-codings to logits over the vocabulary."""

    def __init__(self, shape: PairedShape) -> None:
        super().__init__()
        self.dense = Dense(shape.hidden_size, 2 * shape.hidden_size)
        self.norm = nn.LayerNorm(shape.hidden_size, shape.layer_norm_eps)
        self.decoder = nn.Linear(shape.hidden_size, len(PAIRED_VOCABULARY))

    def forward(self, codings: Tensor) -> Tensor:
        return self.decoder(self.norm(_swiglu(self.dense(codings))))


class AbLang2(nn.Module):
    """The network of a pair, or of either chain alone."""

    def __init__(self, shape: PairedShape) -> None:
        super().__init__()
        self.shape = shape
        self.rep = PairedRep(shape)
        self.head = PairedHead(shape)

    def seq_codings(self, batch: Batch) -> Tensor:
        """Average over all tokens, brackets included, as the `ablang2` package does."""
        return torch.cat([run.mean(1) for run in batch.by_run(self.rep(batch))])
