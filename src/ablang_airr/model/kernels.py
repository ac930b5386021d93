"""Swap a network's layers for the fastest forms that the device has."""

import math
from functools import cache

import torch
from torch import Tensor, nn

from ablang_airr.model.hardware import has_bfloat16, has_onednn
from ablang_airr.model.layers import Attention, Dense
from ablang_airr.model.memory import prepare_memory
from ablang_airr.model.network import AbLang
from ablang_airr.model.paired import AbLang2
from ablang_airr.model.tokens import Batch

# oneDNN's operators are private to torch. Their public route, torch.compile, needs a C++ compiler and a minute at
# each start. Every use below has a plain fallback, and the tests compare the two.

_SCORES_IN_CACHE = 1 << 20
_SAFE_TOTAL = 2.0**80
_INT8, _TINY, _GELU_DEPTH = 127, 1e-20, 0.171
_SAME_SIZE = {torch.bfloat16: torch.int16, torch.float32: torch.int32}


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


class Int8Dense(nn.Module):
    """Products in int8, with a scale per token and per output: nothing is clipped, and nothing needs calibrating."""

    def __init__(self, dense: Dense, dtype: torch.dtype, rows: int) -> None:
        super().__init__()
        self.dtype, self.gelu_form, self.bias = dtype, dense.gelu_form, dense.bias.detach().to(dtype)
        self.steps = dense.weight.abs().amax(1).clamp(min=_TINY) / _INT8
        weights = (dense.weight / self.steps[:, None]).round().to(torch.int8)
        self.packed = torch.ops.onednn.qlinear_prepack(weights, [rows, dense.in_features])
        self.zeros = torch.zeros(dense.out_features, dtype=torch.long)
        self.after_gelu = False
        """If so, the input is ours to overwrite, and is never far below zero."""

    def forward(self, x: Tensor) -> Tensor:
        scratch = x if self.after_gelu else x.abs()
        # Positive floats order as their bits do, and integers compare five times as fast.
        largest = scratch.view(_SAME_SIZE[x.dtype]).amax(1, True).view(x.dtype)
        factor = (_INT8 - 1) / largest.clamp(min=_GELU_DEPTH if self.after_gelu else _TINY)
        factor = factor.to(self.dtype)
        signed = torch.mul(x, factor.to(x.dtype), out=scratch).round_().char()
        # Flipping the top bit adds 128. Signed inputs would take a kernel a thousand times slower.
        levels = signed.view(torch.uint8).bitwise_xor_(_INT8 + 1)
        y = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, _INT8 + 1, self.packed, self.steps, self.zeros, None, 1.0, 0, self.dtype, "none", [], ""
        )
        torch.addcdiv(self.bias, y, factor, out=y)
        return torch.ops.aten.gelu_(y, approximate=self.gelu_form) if self.gelu_form else y


class UnshiftedAttention(Attention):
    """Attention for bfloat16 on a CPU, where torch's softmax and fused kernel are two to three times slower.

    Softmax subtracts each row's largest score only to avoid overflow, and the row's total shows if that was needed.
    The queries must come scaled, for powers of two.
    """

    def forward(self, qkv: Tensor, batch: Batch) -> Tensor:
        attended = qkv.new_empty(len(qkv), self.heads, qkv.shape[1] // (3 * self.heads))
        for run, results in zip(batch.by_run(qkv), batch.by_run(attended), strict=True):
            chains = max(1, _SCORES_IN_CACHE // (self.heads * run.shape[1] ** 2))
            for part, result in zip(run.split(chains), results.transpose(1, 2).split(chains), strict=True):
                query, key, value = by_head = self.by_head(part).contiguous()
                weights = (query @ key.mT).exp2_()
                totals = weights.sum(-1, keepdim=True)
                least, most = totals.aminmax()
                if 1 / _SAFE_TOTAL < least.item() and most.item() < _SAFE_TOTAL:
                    torch.div(weights @ value, totals, out=result)
                else:
                    result.copy_(self.attend(by_head))
        return attended.flatten(1)


@cache
def has_int8(device: torch.device) -> bool:
    """Whether the device multiplies int8 exactly. Without VNNI, oneDNN's sums saturate."""
    if not (has_onednn(device) and hasattr(torch.ops.onednn, "qlinear_prepack")):
        return False
    prepare_memory()
    with torch.no_grad():
        dense = Dense(64, 16)
        dense.weight.fill_(1), dense.bias.zero_()
        return bool((Int8Dense(dense, torch.float32, 16)(torch.ones(16, 64)) - 64).abs().max() < 1)


def tune(network: AbLang | AbLang2, device: torch.device, precision: str, rows: int) -> None:
    """Prepare a network, in place, for batches of about `rows` tokens. The residual stream stays in float32."""
    network.requires_grad_(False).to(device)
    prepare_memory()
    native = has_bfloat16(device)
    dtype = torch.bfloat16 if precision == "bfloat16" or precision == "int8" and native else torch.float32
    packed = has_onednn(device) and (dtype == torch.float32 or native)
    kernel = Int8Dense if precision == "int8" else PackedDense
    for block in network.rep.blocks:
        if packed and dtype == torch.bfloat16:
            attention = block.get_submodule("attention")
            assert isinstance(attention, Attention)
            for parameter in block.get_submodule("qkv").parameters():
                parameter[: network.shape.hidden_size] *= attention.scale / math.log(2)
            block.attention = UnshiftedAttention(attention.heads, math.log(2)).eval()
        for name, layer in list(block.named_children()):
            if isinstance(layer, Dense):
                setattr(block, name, kernel(layer, dtype, rows) if packed else layer.to(dtype))
        if isinstance(block.contract, Int8Dense):
            block.contract.after_gelu = isinstance(network, AbLang)
