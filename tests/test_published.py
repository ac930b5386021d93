"""The download, against a loopback server that holds small archives in the published layout."""

import functools
import hashlib
import http.server
import tarfile
import threading

import ablang
import ablang2
import numpy as np
import pytest
from helpers import HEAVY

import ablang_airr as ab
from ablang_airr.model import golden, published


@pytest.fixture
def archives(upstream_folder, paired_folder, tmp_path, monkeypatch):
    (folder := tmp_path / "site").mkdir()
    contents = {chain: ("ablang", upstream_folder / f"model-weights-{chain}") for chain in ("heavy", "light")}
    for (kind, (model, source)), prefix in zip(
        (contents | {"paired": ("ablang2", paired_folder)}).items(), ["", "./", ""], strict=True
    ):
        known = published.MODELS[model].archives
        with tarfile.open(path := folder / known[kind][0], "w:gz") as tar:
            for member in source.iterdir():
                tar.add(member, prefix + member.name)
            tar.add(member, "../outside.json")
        monkeypatch.setitem(known, kind, (path.name, hashlib.sha256(path.read_bytes()).hexdigest()))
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
    assert sorted(path.name for path in published.cache_folder("ablang").iterdir()) == ["heavy", "light"]


@pytest.mark.parametrize(("content", "message"), [(b"another file", "SHA-256"), (None, "could not download")])
def test_a_bad_download_leaves_nothing(requests, archives, content, message):
    archive = archives / "ablang-heavy.tar.gz"
    archive.write_bytes(content) if content else archive.unlink()
    with pytest.raises(ab.InputError, match=message):
        ab.load_model("ablang")
    assert list(published.cache_folder("ablang").iterdir()) == []


@pytest.mark.parametrize("name", ["", "ablang-heavy.tar.gz"])
def test_local_archives(archives, cli, name):
    assert cli("models")[1].count("not fetched") == 2
    status, printed = cli("models", "--fetch", "--source", archives / name)
    assert status == 0 and printed.count("not fetched") == 1
    assert "not fetched" not in cli("models", "--fetch", "--model", "ablang2", "--source", archives / name)[1]


def test_the_paired_model_downloads_once(requests, paired_folder):
    assert ab.load_model("ablang2").digest == ab.load_model("ablang2").digest == ab.load_model(paired_folder).digest
    assert requests == ["/ablang2-weights.tar.gz"]


def test_check_of_a_paired_model(paired_folder, cli, monkeypatch):
    assert cli("models", "--check", "--model", paired_folder)[1].count("FAILED") == 5
    theirs, pairs = ablang2.pretrained(str(paired_folder)), list(map(list, golden.PAIRS))
    codings = [(*vector[:3], *vector[-3:]) for vector in theirs(pairs, mode="seqcoding")]
    scores = [np.exp(-theirs(pairs, mode=mode)) for mode in ("pseudo_log_likelihood", "confidence")]
    for name, values in zip(golden.PAIRED_GOLDEN, [*codings, *scores], strict=True):
        monkeypatch.setitem(golden.PAIRED_GOLDEN, name, values)
    assert cli("models", "--check", "--model", paired_folder)[0] == 0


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
