"""The layers that both networks are made of. For inference, `kernels` swaps them for faster forms."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ablang_airr.model.tokens import Batch

GELU_FORMS = {"gelu": "none", "gelu_new": "tanh", "gelu_fast": "tanh"}


def embedding(rows: int, width: int) -> nn.Embedding:
    """Make a table of zeros. torch's random start would cost a second of imports on the meta device."""
    return nn.Embedding.from_pretrained(torch.zeros(rows, width), freeze=False)


class Dense(nn.Linear):
    """A linear layer with its activation, so that one fused kernel can replace both."""

    def __init__(self, inputs: int, outputs: int, activation: str | None = None) -> None:
        super().__init__(inputs, outputs)
        self.gelu_form = GELU_FORMS[activation] if activation else None

    def forward(self, x: Tensor) -> Tensor:
        y = super().forward(x.to(self.weight.dtype))
        return functional.gelu(y, approximate=self.gelu_form) if self.gelu_form else y


class Attention(nn.Module):
    """Self-attention within each chain, from one row of queries, keys and values per token."""

    def __init__(self, heads: int, scale: float, dropout: float = 0.0) -> None:
        super().__init__()
        self.heads, self.scale, self.dropout = heads, scale, dropout

    def by_head(self, run: Tensor) -> Tensor:
        """View a run as (query, key or value; chain; head; token; feature)."""
        return run.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)

    def attend(self, by_head: Tensor) -> Tensor:
        if by_head.is_cpu and self.training:
            # On a CPU the fused kernel is slow to differentiate.
            query, key, value = by_head.contiguous()
            return functional.dropout((key @ (query * self.scale).mT).softmax(-2), self.dropout).mT @ value
        dropout = self.dropout if self.training else 0.0
        return functional.scaled_dot_product_attention(
            by_head[0], by_head[1], by_head[2], dropout_p=dropout, scale=self.scale
        )

    def forward(self, qkv: Tensor, batch: Batch) -> Tensor:
        runs = [self.attend(self.by_head(run)).transpose(1, 2).flatten(2).flatten(0, 1) for run in batch.by_run(qkv)]
        return torch.cat(runs) if len(runs) > 1 else runs[0]
