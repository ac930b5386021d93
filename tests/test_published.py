"""The download, against a loopback server that holds small archives in the published layout."""

import functools
import hashlib
import http.server
import tarfile
import threading

import ablang
import pytest
from helpers import HEAVY

import ablang_airr as ab
from ablang_airr.model import golden, published


@pytest.fixture
def archives(upstream_folder, tmp_path, monkeypatch):
    (folder := tmp_path / "site").mkdir()
    for chain, prefix in (("heavy", ""), ("light", "./")):
        with tarfile.open(path := folder / f"ablang-{chain}.tar.gz", "w:gz") as tar:
            for member in (upstream_folder / f"model-weights-{chain}").iterdir():
                tar.add(member, prefix + member.name)
            tar.add(member, "../outside.json")
        monkeypatch.setitem(published.ARCHIVE_SHA256, chain, hashlib.sha256(path.read_bytes()).hexdigest())
    return folder


@pytest.fixture
def requests(archives, monkeypatch):
    seen = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *arguments):
            seen.append(self.path)

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=archives))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("ABLANG_AIRR_MIRROR", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield seen
    server.shutdown()
    server.server_close()


def test_downloads_once(requests, upstream_folder):
    model = ab.load_model("ablang")
    assert (model.name, model.digest) == ("ablang", ab.load_model(upstream_folder).digest)
    assert ab.load_model("ablang").seq_codings([HEAVY]).shape == (1, 48)
    assert requests == ["/ablang-heavy.tar.gz", "/ablang-light.tar.gz"]
    assert sorted(path.name for path in published.cache_folder().iterdir()) == ["heavy", "light"]


@pytest.mark.parametrize(("content", "message"), [(b"another file", "SHA-256"), (None, "could not download")])
def test_a_bad_download_leaves_nothing(requests, archives, content, message):
    archive = archives / "ablang-heavy.tar.gz"
    archive.write_bytes(content) if content else archive.unlink()
    with pytest.raises(ab.InputError, match=message):
        ab.load_model("ablang")
    assert list(published.cache_folder().iterdir()) == []


@pytest.mark.parametrize("name", ["", "ablang-heavy.tar.gz"])
def test_local_archives(archives, cli, name):
    assert "not fetched" in cli("models")[1]
    status, printed = cli("models", "--fetch", "--source", archives / name)
    assert status == 0 and "not fetched" not in printed


def test_check_fails_for_other_weights(cli):
    status, printed = cli("models", "--check", "--model", "compact")
    assert status == 1 and printed.count("FAILED") == 4


def test_check_passes_on_values_that_the_ablang_package_printed(upstream_folder, cli, monkeypatch):
    theirs = ablang.pretrained("heavy", model_folder=str(upstream_folder / "model-weights-heavy"))
    theirs.freeze()
    vectors = [*theirs([golden.A, golden.B], mode="seqcoding"), theirs([golden.A], mode="rescoding")[0][0]]
    for name, vector in zip(golden.GOLDEN, [*vectors, theirs([golden.A], mode="likelihood")[0][1]], strict=True):
        monkeypatch.setitem(golden.GOLDEN, name, (*vector[:3], *vector[-3:]))
    assert cli("models", "--check", "--model", upstream_folder)[0] == 0
