"""Settings of the whole process, without which inference on a CPU wastes memory or time."""

import os

import torch

_CACHED_KERNELS = 128
_LARGEST_KEPT_BLOCK = 31 << 20


def prepare_memory() -> None:
    """Call this before oneDNN's first product, when it reads its settings."""
    # A kernel is kept for each shape, and batches come in many. The default of 1,024 takes 0.7 GB and saves no time.
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, str(_CACHED_KERNELS))
    # glibc keeps freed memory up to twice the largest block that it has seen freed. Without this one, it would give
    # each batch's activations back to the system and fault them in again, at a third of the run time.
    torch.empty(_LARGEST_KEPT_BLOCK, dtype=torch.uint8)
