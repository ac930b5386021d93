"""AbLang: a RoBERTa encoder (AbRep) under a masked-residue head (AbHead)."""

from dataclasses import dataclass

from torch import Tensor, nn

from ablang_airr.model.layers import Attention, Dense, embedding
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


class Block(nn.Module):
    """One post-norm transformer block."""

    def __init__(self, shape: Shape, dropout: float) -> None:
        super().__init__()
        width = shape.hidden_size
        self.qkv = Dense(width, 3 * width)
        self.attention = Attention(shape.num_attention_heads, (width // shape.num_attention_heads) ** -0.5, dropout)
        self.mix = Dense(width, width)
        self.attention_norm = nn.LayerNorm(width, shape.layer_norm_eps)
        self.expand = Dense(width, shape.intermediate_size, shape.hidden_act)
        self.contract = Dense(shape.intermediate_size, width)
        self.output_norm = nn.LayerNorm(width, shape.layer_norm_eps)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, batch: Batch, rows: Tensor | slice = slice(None)) -> Tensor:
        x = self.attention_norm(x[rows] + self.dropout(self.mix(self.attention(self.qkv(x), batch)[rows])))
        return self.output_norm(x + self.dropout(self.contract(self.expand(x))))


class AbRep(nn.Module):
    """Tokens to one res-coding each."""

    def __init__(self, shape: Shape, dropout: float) -> None:
        super().__init__()
        self.tokens = embedding(len(VOCABULARY), shape.hidden_size)
        self.positions = embedding(shape.max_position_embeddings, shape.hidden_size)
        self.norm = nn.LayerNorm(shape.hidden_size, shape.layer_norm_eps)
        self.dropout = nn.Dropout(dropout)
        self.blocks = nn.ModuleList(Block(shape, dropout) for _ in range(shape.num_hidden_layers))

    def forward(self, batch: Batch, rows: Tensor | slice = slice(None)) -> Tensor:
        """Return the res-codings of `rows`; the last block works on those alone."""
        x = self.dropout(self.norm(self.tokens(batch.tokens) + self.positions(batch.positions)))
        for block in self.blocks[:-1]:
            x = block(x, batch)
        return self.blocks[-1](x, batch, rows)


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

    def seq_codings(self, batch: Batch) -> Tensor:
        """Average over the residues, without the brackets."""
        return batch.mean_over_residues(self.rep(batch))
