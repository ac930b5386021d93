"""Outputs that appear whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a scratch path with the target's name; it replaces the target if the block ends without an error."""
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=f".{target.name}.", dir=target.parent))
    try:
        draft = scratch / target.name
        yield draft
        if draft.is_dir() and target.exists():
            # A folder cannot be renamed over a file, or over a folder that holds any.
            target.rename(scratch / f"{target.name}.replaced")
        draft.replace(target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
