"""`models`: list, fetch, check and export."""

from pathlib import Path

from ablang_airr.atomic import atomic_path
from ablang_airr.errors import InputError
from ablang_airr.model import published
from ablang_airr.model.checkpoint import read_single_network, write_network
from ablang_airr.model.golden import TOLERANCE, compare_with_golden
from ablang_airr.model.loading import load_model


def list_models() -> None:
    """Print the named models, and whether each is here."""
    print(f"compact  bundled, the default; trained by this project (digest {load_model().digest[:12]})")
    for name, model in published.MODELS.items():
        absent = f"not fetched yet ({model.megabytes} MB)"
        state = absent if published.lacking(name) else f"in {published.cache_folder(name)}"
        print(f"{name:8} the published {' and '.join(model.archives)} weights; {state}")


def check(model: str) -> None:
    """Print the differences from the authors' values, and fail if one is too large."""
    comparisons = compare_with_golden(model)
    for comparison in comparisons:
        print(f"{'ok    ' if comparison.passed else 'FAILED'} {comparison.name}: off by {comparison.difference:.1e}")
    if not all(comparison.passed for comparison in comparisons):
        raise InputError(f"model {model!r} does not give the published model's values within {TOLERANCE}")


def export(model: str, folder: Path) -> None:
    """Write a model in the layout that the `ablang` package loads."""
    if folder.exists():
        raise InputError(f"{folder}: already exists; name a new folder")
    with atomic_path(folder) as draft:
        for chain, weights in load_model(model).weights.items():
            write_network(read_single_network(weights), draft / chain, published_layout=True)
    print(f"Wrote {folder}")
