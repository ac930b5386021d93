"""Restore and embed antibody chains in AIRR files and scirpy repertoires."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ablang_airr.errors import InputError
from ablang_airr.version import __version__

if TYPE_CHECKING:
    from ablang_airr import get, io, pp, tl
    from ablang_airr._restore_table import restore_table
    from ablang_airr.model.engine import Model
    from ablang_airr.model.loading import load_model

__all__ = ["InputError", "Model", "__version__", "get", "io", "load_model", "pp", "restore_table", "tl"]

# torch and anndata take seconds to import, so each name is loaded when first used.
_MODULE_OF = {"Model": "model.engine", "load_model": "model.loading", "restore_table": "_restore_table"}


def __getattr__(name: str) -> Any:
    if name in _MODULE_OF:
        return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
