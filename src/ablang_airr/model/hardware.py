"""Which device to use, and what it is good at."""

import torch

from ablang_airr.errors import InputError

_ONEDNN_OPERATORS = ("_reorder_linear_weight", "_linear_pointwise", "_is_mkldnn_bf16_supported")


def choose_device(name: str) -> torch.device:
    """Return the named device; `auto` is CUDA where present, else the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
        torch.empty(1, device=device)
    except (RuntimeError, AssertionError, NotImplementedError, ImportError) as error:
        raise InputError(f"device {name!r} is not available: use auto, cpu, cuda, cuda:N or mps") from error
    return device


def has_onednn(device: torch.device) -> bool:
    """Whether oneDNN's x86 kernels can run here."""
    return (
        device.type == "cpu"
        and torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        and all(hasattr(torch.ops.mkldnn, name) for name in _ONEDNN_OPERATORS)
    )


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device multiplies bfloat16 natively. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # The second test also honours ONEDNN_MAX_CPU_ISA.
    return (
        has_onednn(device)
        and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
        and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )
