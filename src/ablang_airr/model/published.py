"""Fetch the published AbLang checkpoints, once, and check them by SHA-256."""

import os
import shutil
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import pooch

from ablang_airr.atomic import atomic_path
from ablang_airr.errors import InputError


@dataclass(frozen=True)
class Published:
    """Where a model comes from: its site, and for each network the archive's name and SHA-256."""

    host: str
    archives: dict[str, tuple[str, str]]
    members: tuple[str, ...]
    megabytes: int


MODELS = {
    "ablang": Published(
        "https://opig.stats.ox.ac.uk/data/downloads",
        {
            "heavy": ("ablang-heavy.tar.gz", "7c939d690cadbd2464901f80f58bf7018a6cd2b7edd73ff2ba6eb29f97ffa4f7"),
            "light": ("ablang-light.tar.gz", "b5310bc75903feb781ef88adf3003f0f65595755755afa56b81c41a957c50cc9"),
        },
        ("amodel.pt", "hparams.json", "vocab.json"),
        640,
    ),
    "ablang2": Published(
        "https://zenodo.org/records/10185169/files",
        {"paired": ("ablang2-weights.tar.gz", "7acb23b880e3b69b3fea8b7d6cacac0fda147daafd99edc411e0ff5c61252ac5")},
        ("model.pt", "hparams.json"),
        170,
    ),
}


def cache_folder(model: str) -> Path:
    """Where a published model is kept: under `ABLANG_AIRR_CACHE`, else the user's cache folder."""
    return Path(os.environ.get("ABLANG_AIRR_CACHE") or pooch.os_cache("ablang_airr")).expanduser() / model


def lacking(model: str) -> list[str]:
    """Return the model's networks that have not been fetched."""
    folder, published = cache_folder(model), MODELS[model]
    return [
        kind for kind in published.archives if not all((folder / kind / name).is_file() for name in published.members)
    ]


def fetch(model: str, source: str | None = None) -> Path:
    """Return the cached model folder, first getting whichever network it lacks.

    `source` (default: `ABLANG_AIRR_MIRROR`, else the authors' site) is a URL or a folder that holds the published
    archives under their own names, or one of those files.
    """
    folder, published = cache_folder(model), MODELS[model]
    source = source or os.environ.get("ABLANG_AIRR_MIRROR") or published.host
    for kind in lacking(model):
        name, expected = published.archives[kind]
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
            archive = _obtain(model, source, name, Path(scratch))
            if pooch.file_hash(str(archive)) != expected:
                raise InputError(f"{archive.name} from {source} is not the published file (its SHA-256 differs)")
            _unpack(archive, folder / kind, published.members)
    return folder


def _obtain(model: str, source: str, name: str, scratch: Path) -> Path:
    base = source.rsplit("ablang", 1)[0] if source.endswith(".tar.gz") else source
    if "://" not in source:
        archive = Path(base).expanduser() / name
        if not archive.is_file():
            raise InputError(
                f"{archive}: no such file; the source must hold the published archives under their own names"
            )
        return archive
    url = f"{base.rstrip('/')}/{name}"
    try:
        pooch.HTTPDownloader(timeout=30, chunk_size=1 << 20)(url, str(scratch / name), None)
    except OSError as error:
        raise InputError(
            f"could not download {url} ({type(error).__name__}): fetch the archives another way and run "
            f"`ablang-airr models --fetch --model {model} --source FOLDER`"
        ) from error
    return scratch / name


def _unpack(archive: Path, folder: Path, members: tuple[str, ...]) -> None:
    with atomic_path(folder) as draft, tarfile.open(archive) as tar:
        draft.mkdir()
        for member in tar:
            name = PurePosixPath(member.name).name
            if name in members and (content := tar.extractfile(member)):
                with (draft / name).open("wb") as file:
                    shutil.copyfileobj(content, file)
