"""The model in a Dask worker's process: loaded once, and the same in every worker."""

import ctypes
import os
import platform
import threading
from functools import lru_cache

from ablang_airr.errors import InputError
from ablang_airr.model.engine import Model
from ablang_airr.model.loading import load_model
from ablang_airr.version import __version__

_DASK_TRIM_THRESHOLD = "65536"
_MALLOPT = {-1: 64 << 20, -3: 32 << 20}
"""M_TRIM_THRESHOLD and M_MMAP_THRESHOLD, as high as glibc would let them rise by itself."""
_LOADING = threading.Lock()


def describe(source: str, device: str, precision: str) -> dict[str, str]:
    """Say which weights and precision this worker would use."""
    return load_model(source, device=device, precision=precision).describe()


def _keep_freed_memory() -> None:
    """By default Dask has glibc hand every freed tensor back to the system, which halves the model's speed."""
    if os.environ.get("MALLOC_TRIM_THRESHOLD_") == _DASK_TRIM_THRESHOLD and platform.libc_ver()[0] == "glibc":
        for option, size in _MALLOPT.items():
            ctypes.CDLL(None).mallopt(option, size)


@lru_cache(maxsize=1)
def _load_once(source: str, device: str, precision: str, digest: str, version: str) -> Model:
    _keep_freed_memory()
    model = load_model(source, device=device, precision=precision)
    if (model.precision, model.digest, __version__) != (precision, digest, version):
        raise InputError(
            f"the workers differ in their ablang_airr, in their copy of {source}, or in having {precision}"
        )
    return model


def load(*ticket: str) -> Model:
    """Return the model for a source, device, precision, digest and package version."""
    with _LOADING:
        return _load_once(*ticket)
