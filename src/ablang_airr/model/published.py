"""Fetch the published AbLang checkpoints, once, and check them by SHA-256."""

import os
import shutil
import tarfile
import tempfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import pooch

from ablang_airr.atomic import atomic_path
from ablang_airr.errors import InputError

HOST = "https://opig.stats.ox.ac.uk/data/downloads"
ARCHIVE_SHA256 = {
    "heavy": "7c939d690cadbd2464901f80f58bf7018a6cd2b7edd73ff2ba6eb29f97ffa4f7",
    "light": "b5310bc75903feb781ef88adf3003f0f65595755755afa56b81c41a957c50cc9",
}
_MEMBERS = ("amodel.pt", "hparams.json", "vocab.json")


def cache_folder() -> Path:
    """Where the published model is kept: under `ABLANG_AIRR_CACHE`, else the user's cache folder."""
    return Path(os.environ.get("ABLANG_AIRR_CACHE") or pooch.os_cache("ablang_airr")).expanduser() / "ablang"


def is_cached(chains: Iterable[str] = ARCHIVE_SHA256) -> bool:
    """Whether those chains have been fetched."""
    return all((cache_folder() / chain / member).is_file() for chain in chains for member in _MEMBERS)


def fetch(source: str | None = None) -> Path:
    """Return the cached model folder, first getting whichever chain it lacks.

    `source` (default: `ABLANG_AIRR_MIRROR`, else the authors' site) is a URL or a folder that holds
    `ablang-heavy.tar.gz` and `ablang-light.tar.gz`, or one of those two files, with the other beside it.
    """
    source = source or os.environ.get("ABLANG_AIRR_MIRROR") or HOST
    folder = cache_folder()
    for chain, expected in ARCHIVE_SHA256.items():
        if is_cached([chain]):
            continue
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
            archive = _obtain(source, f"ablang-{chain}.tar.gz", Path(scratch))
            if pooch.file_hash(str(archive)) != expected:
                raise InputError(f"{archive.name} from {source} is not the published file (its SHA-256 differs)")
            _unpack(archive, folder / chain)
    return folder


def _obtain(source: str, name: str, scratch: Path) -> Path:
    base = source.rsplit("ablang-", 1)[0] if source.endswith(".tar.gz") else source
    if "://" not in source:
        archive = Path(base).expanduser() / name
        if not archive.is_file():
            raise InputError(f"{archive}: no such file; the source must hold both published archives")
        return archive
    url = f"{base.rstrip('/')}/{name}"
    try:
        pooch.HTTPDownloader(timeout=30, chunk_size=1 << 20)(url, str(scratch / name), None)
    except OSError as error:
        raise InputError(
            f"could not download {url} ({type(error).__name__}): fetch both archives another way and run "
            "`ablang-airr models --fetch --source FOLDER`"
        ) from error
    return scratch / name


def _unpack(archive: Path, folder: Path) -> None:
    with atomic_path(folder) as draft, tarfile.open(archive) as tar:
        draft.mkdir()
        for member in tar:
            name = PurePosixPath(member.name).name
            if name in _MEMBERS and (content := tar.extractfile(member)):
                with (draft / name).open("wb") as file:
                    shutil.copyfileobj(content, file)
