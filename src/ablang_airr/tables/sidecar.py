"""The JSON record that lies beside a table."""

import json
from pathlib import Path
from typing import Any

from ablang_airr.atomic import atomic_path


def record_path(path: Path) -> Path:
    """Where a table's record lies."""
    return path.with_name(f"{path.name}.json")


def read_record(path: Path) -> dict[str, Any] | None:
    """Return the record beside a table, if it has one of ours."""
    try:
        record = json.loads(record_path(path).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return record if isinstance(record, dict) and "germline_release" in record else None


def write_json(content: object, path: Path) -> None:
    """Write a record or a summary, whole or not at all. What came from an h5ad holds NumPy's types."""
    with atomic_path(path) as draft:
        draft.write_text(json.dumps(content, indent=1, default=lambda value: value.tolist()) + "\n")
