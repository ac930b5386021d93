"""Swap a network's linear layers for the fastest form that the device has."""

import torch
from torch import Tensor, nn

from ablang_airr.model.hardware import has_bfloat16, has_onednn
from ablang_airr.model.network import AbLang, Dense

# oneDNN's operators are private to torch. Their public route, torch.compile, needs a C++ compiler and a minute at
# each start. Every use below has a plain fallback, and the tests compare the two.


class PackedDense(nn.Module):
    """Weights laid out once for oneDNN, with GELU fused."""

    def __init__(self, dense: Dense, dtype: torch.dtype, rows: int) -> None:
        super().__init__()
        self.dtype, self.gelu_form = dtype, dense.gelu_form
        self.packed = torch.ops.mkldnn._reorder_linear_weight(dense.weight.to(dtype), rows)
        self.bias = dense.bias.detach().to(dtype)

    def forward(self, x: Tensor) -> Tensor:
        activation = "gelu" if self.gelu_form else "none"
        return torch.ops.mkldnn._linear_pointwise(
            x.to(self.dtype), self.packed, self.bias, activation, [], self.gelu_form or ""
        )


def tune(network: AbLang, device: torch.device, precision: str, rows: int) -> AbLang:
    """Prepare a network, in place, for batches of about `rows` tokens. The residual stream stays in float32."""
    network.requires_grad_(False).to(device)
    dtype = torch.float32 if precision == "float32" else torch.bfloat16
    packable = has_onednn(device) and (dtype == torch.float32 or has_bfloat16(device))
    for block in network.rep.blocks:
        for name, layer in list(block.named_children()):
            if isinstance(layer, Dense):
                setattr(block, name, PackedDense(layer, dtype, rows) if packable else layer.to(dtype))
    return network
