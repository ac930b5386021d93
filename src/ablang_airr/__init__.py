"""Restore and embed antibody chains in AIRR files and scirpy repertoires."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ablang_airr.errors import InputError
from ablang_airr.version import __version__

if TYPE_CHECKING:
    from ablang_airr import get, io, pl, pp, tl
    from ablang_airr._files import embed_files, restore_files
    from ablang_airr._restore_table import restore_table
    from ablang_airr._suggest import suggest_mutations
    from ablang_airr.model.engine import Model
    from ablang_airr.model.loading import load_model

__all__ = ["InputError", "Model", "__version__", "get", "io", "pl", "pp", "tl"]
__all__ += ["embed_files", "load_model", "restore_files", "restore_table", "suggest_mutations"]

# torch and anndata take seconds to import, so each name is loaded when first used.
_MODULE_OF = {
    "Model": "model.engine",
    "load_model": "model.loading",
    "restore_table": "_restore_table",
    "restore_files": "_files",
    "embed_files": "_files",
    "suggest_mutations": "_suggest",
}


def __getattr__(name: str) -> Any:
    if name in _MODULE_OF:
        return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
