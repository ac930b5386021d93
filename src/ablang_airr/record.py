"""What a result says of how it was made, in types that JSON and h5ad both store."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ablang_airr.version import __version__

if TYPE_CHECKING:
    from ablang_airr.model.engine import Model

FORMAT_VERSION = 1
UNS_KEY, RESTORE_KEY = "ablang", "restore"

Record = dict[str, Any]


def new_record(model: "Model", germline_release: str, params: Mapping[str, Any]) -> Record:
    """Start the record of a restoration or an embedding."""
    return {
        "format_version": FORMAT_VERSION,
        "package_version": __version__,
        "model": model.describe(),
        "germline_release": germline_release,
        "params": {name: value for name, value in params.items() if value is not None},
    }


def model_label(description: Mapping[str, str]) -> str:
    """Name a model in one short text."""
    return f"{description['name']} {description['digest'][:12]} {description['precision']}"
