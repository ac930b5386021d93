"""What a result says of how it was made, in types that JSON and h5ad both store."""

from collections.abc import Mapping
from typing import Any

from ablang_airr.version import __version__

FORMAT_VERSION = 1
UNS_KEY, RESTORE_KEY, EMBEDDING_KEY = "ablang", "restore", "X_ablang"

Record = dict[str, Any]


def new_record(model: Mapping[str, str], germline_release: str, params: Mapping[str, Any]) -> Record:
    """Start the record of a restoration or an embedding; `model` is what `Model.describe` returns."""
    return {
        "format_version": FORMAT_VERSION,
        "package_version": __version__,
        "model": dict(model),
        "germline_release": germline_release,
        "params": {name: value for name, value in params.items() if value is not None},
    }


def model_label(description: Mapping[str, str]) -> str:
    """Name a model in one short text."""
    return f"{description['name']} {description['digest'][:12]} {description['precision']}"
