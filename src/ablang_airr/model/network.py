"""AbLang: a RoBERTa encoder (AbRep) under a masked-residue head (AbHead)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from ablang_airr.model.tokens import VOCABULARY, Batch


@dataclass(frozen=True)
class Shape:
    """A network's sizes, named as in the published `hparams.json`. The defaults are the paper's."""

    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    intermediate_size: int = 3072
    max_position_embeddings: int = 160
    layer_norm_eps: float = 1e-12
    hidden_act: str = "gelu"

    @property
    def max_residues(self) -> int:
        """Position 0 is padding's, and `<` and `>` take one each."""
        return self.max_position_embeddings - 3


GELU_FORMS = {"gelu": "none", "gelu_new": "tanh", "gelu_fast": "tanh"}


class Dense(nn.Linear):
    """A linear layer with its activation, so that inference can swap both for one fused kernel."""

    def __init__(self, inputs: int, outputs: int, activation: str | None = None) -> None:
        super().__init__(inputs, outputs)
        self.gelu_form = GELU_FORMS[activation] if activation else None

    def forward(self, x: Tensor) -> Tensor:
        y = super().forward(x.to(self.weight.dtype))
        return functional.gelu(y, approximate=self.gelu_form) if self.gelu_form else y


class Block(nn.Module):
    """One post-norm transformer block."""

    def __init__(self, shape: Shape, dropout: float) -> None:
        super().__init__()
        width = shape.hidden_size
        self.heads = shape.num_attention_heads
        self.qkv = Dense(width, 3 * width)
        self.mix = Dense(width, width)
        self.attention_norm = nn.LayerNorm(width, shape.layer_norm_eps)
        self.expand = Dense(width, shape.intermediate_size, shape.hidden_act)
        self.contract = Dense(shape.intermediate_size, width)
        self.output_norm = nn.LayerNorm(width, shape.layer_norm_eps)
        self.dropout = nn.Dropout(dropout)

    def attend(self, run: Tensor) -> Tensor:
        by_head = run.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        if run.is_cpu and (self.training or run.dtype == torch.bfloat16):
            # On a CPU the fused kernel takes twice as long in bfloat16, and is slower still to differentiate.
            query, key, value = by_head.contiguous()
            attended = self.dropout((key @ (query * query.shape[-1] ** -0.5).mT).softmax(-2)).mT @ value
        else:
            dropout = self.dropout.p if self.training else 0.0
            attended = functional.scaled_dot_product_attention(by_head[0], by_head[1], by_head[2], dropout_p=dropout)
        return attended.transpose(1, 2).flatten(2).flatten(0, 1)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        attended = [self.attend(run) for run in batch.by_run(self.qkv(x))]
        mixed = self.mix(torch.cat(attended) if len(attended) > 1 else attended[0])
        x = self.attention_norm(x + self.dropout(mixed))
        return self.output_norm(x + self.dropout(self.contract(self.expand(x))))


class AbRep(nn.Module):
    """Tokens to one res-coding each."""

    def __init__(self, shape: Shape, dropout: float) -> None:
        super().__init__()
        self.tokens = nn.Embedding(len(VOCABULARY), shape.hidden_size)
        self.positions = nn.Embedding(shape.max_position_embeddings, shape.hidden_size)
        self.norm = nn.LayerNorm(shape.hidden_size, shape.layer_norm_eps)
        self.dropout = nn.Dropout(dropout)
        self.blocks = nn.ModuleList(Block(shape, dropout) for _ in range(shape.num_hidden_layers))

    def forward(self, batch: Batch) -> Tensor:
        x = self.dropout(self.norm(self.tokens(batch.tokens) + self.positions(batch.positions)))
        for block in self.blocks:
            x = block(x, batch)
        return x


class AbHead(nn.Module):
    """Res-codings to logits over the vocabulary."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.dense = Dense(shape.hidden_size, shape.hidden_size, shape.hidden_act)
        self.norm = nn.LayerNorm(shape.hidden_size, shape.layer_norm_eps)
        self.decoder = nn.Linear(shape.hidden_size, len(VOCABULARY))

    def forward(self, codings: Tensor) -> Tensor:
        return self.decoder(self.norm(self.dense(codings)))


class AbLang(nn.Module):
    """The network of one kind of chain."""

    def __init__(self, shape: Shape, dropout: float = 0.0) -> None:
        super().__init__()
        self.shape = shape
        self.rep = AbRep(shape, dropout)
        self.head = AbHead(shape)
