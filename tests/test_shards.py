"""Streaming to Zarr, and a real Dask scheduler with two worker processes on loopback."""

import json
import os
import shutil
import signal
import socket
import threading
import time
from unittest.mock import patch

import anndata
import distributed
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scirpy as ir
from helpers import FIELDS, HEAVY, KAPPA, assert_same_restoration
from hypothesis import given, settings
from hypothesis import strategies as st
from simulate import simulate

import ablang_airr as ab
from ablang_airr.cells import growing
from ablang_airr.cells.repertoire import Repertoire
from ablang_airr.shards import restore, worker_model, workers

EXACT = {"precision": "float32"}


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    # Starting workers changes this process's environment.
    with patch.dict(os.environ), distributed.Client(**settings, set_as_default=False) as connected:
        yield connected


@pytest.fixture(scope="module")
def shuffled():
    """Relatives, and the two chains of a cell, lie in different shards."""
    table = simulate(90, seed=3).sample(fraction=1, shuffle=True, seed=0)
    place = pl.int_range(pl.len())
    return table.with_columns(
        sequence=pl.when(place % 31 > 0).then("sequence"),
        umi_count=pl.when(place == 150).then(pl.lit("many")).otherwise("umi_count"),
        subject_id=pl.when(place % 47 > 0).then("subject_id"),
    )


@pytest.fixture
def files(shuffled, tmp_path):
    """Donor A is in the first two files, and donor B in the last two."""
    is_a, early = pl.col("subject_id").eq_missing("simulated_A"), pl.col("cell_id") < "simulated_0045"
    parts = [
        shuffled.filter(is_a & early),
        shuffled.filter(~early),
        shuffled.filter(~is_a & early).with_columns(note=1),
    ]
    for index, part in enumerate(parts):
        part.write_csv(tmp_path / f"{index}.tsv", separator="\t")
    return [tmp_path / f"{index}.tsv" for index in range(3)]


def assert_same_table(first, second):
    assert first.schema == second.schema and first.drop(FIELDS).equals(second.drop(FIELDS))
    assert_same_restoration(first, second)


def assert_same_cells(first, second):
    pd.testing.assert_frame_equal(first.obs, second.obs, check_index_type=False, check_categorical=False)
    np.testing.assert_allclose(first.obsm["X_ablang"], second.obsm["X_ablang"], atol=1e-4)
    tables = [Repertoire(adata).table() for adata in (first, second)]
    assert_same_table(tables[0], tables[1].select(tables[0].columns))
    assert tables[0].width == tables[1].width and first.uns["ablang"] == second.uns["ablang"]


@pytest.mark.parametrize(
    ("n_files", "options"),
    [(1, {}), (3, {}), (3, {"donor": "NOTE", "replace": True, "chains": "heavy", "pooling": "cdr3", "relative": True})],
)
def test_streaming_to_zarr_equals_the_run_in_memory(files, tmp_path, n_files, options, monkeypatch):
    monkeypatch.setattr(restore, "_ROWS_PER_GROUP", 10)
    inputs = files if n_files > 1 else files[1]
    whole = ab.embed_files(inputs, tmp_path / "whole.h5ad", **EXACT, **options)
    streamed = ab.embed_files(inputs, tmp_path / "out.zarr", shard_rows=17, **EXACT, **options)
    adata = anndata.read_zarr(tmp_path / "out.zarr")
    assert_same_cells(adata, anndata.read_h5ad(tmp_path / "whole.h5ad"))
    assert streamed["restore"] == whole["restore"] and streamed["restore"]["filled"]["l"] > 0
    assert "from_calls" in streamed["restore"]["rows"] and not (tmp_path / "out.zarr.shards").exists()
    ir.pp.index_chains(adata)
    assert ir.get.airr(adata, "junction_aa", "VDJ_1").notna().any()


@pytest.mark.parametrize("others", [0, 1])
def test_streaming_keeps_an_earlier_restoration(files, tmp_path, others):
    ab.restore_files(files[0], tmp_path / "done.tsv", evidence=["germline"])
    inputs = [tmp_path / "done.tsv", *files[2 : 2 + others]]
    ab.embed_files(inputs, tmp_path / "whole.h5ad", **EXACT)
    summary = ab.embed_files(inputs, tmp_path / "out.zarr", shard_rows=17, **EXACT)
    assert_same_cells(anndata.read_zarr(tmp_path / "out.zarr"), anndata.read_h5ad(tmp_path / "whole.h5ad"))
    assert ("restore" in summary) == bool(others)


@pytest.mark.parametrize("more", [0, 1])
def test_streaming_a_file_without_rows(files, tmp_path, more):
    (tmp_path / "empty.tsv").write_text("sequence_id\tsequence\n")
    inputs = [tmp_path / "empty.tsv", *files[:more]]
    ab.embed_files(inputs, tmp_path / "whole.h5ad", **EXACT)
    ab.embed_files(inputs, tmp_path / "out.zarr", **EXACT)
    streamed, whole = anndata.read_zarr(tmp_path / "out.zarr"), anndata.read_h5ad(tmp_path / "whole.h5ad")
    np.testing.assert_allclose(streamed.obsm["X_ablang"], whole.obsm["X_ablang"], atol=1e-4)
    assert streamed.obsm["X_ablang"].shape == whole.obsm["X_ablang"].shape


chains = st.tuples(
    st.none() | st.text(max_size=3),
    st.none() | st.booleans(),
    st.none() | st.lists(st.none() | st.integers(0, 9), max_size=2),
)


@settings(max_examples=15)
@given(st.lists(st.lists(st.lists(chains, max_size=3), max_size=3), min_size=1, max_size=3))
def test_chains_written_in_pieces_read_back_whole(tmp_path_factory, pieces):
    cells, schema = (
        [cell for piece in pieces for cell in piece],
        {"text": pl.String, "flag": pl.Boolean, "list": pl.List(pl.Int64)},
    )
    skeleton = anndata.AnnData(obs=pd.DataFrame(index=[str(index) for index in range(len(cells))]))
    with growing.growing_store(skeleton, path := tmp_path_factory.mktemp("pieces") / "out.zarr") as store:
        for piece in pieces:
            table = pl.DataFrame([chain for cell in piece for chain in cell], schema, orient="row")
            store.append_chains("airr", table, np.array([len(cell) for cell in piece], np.int64))
    expected = [[dict(zip(schema, chain, strict=True)) for chain in cell] for cell in cells]
    assert anndata.read_zarr(path).obsm["airr"].to_list() == expected


def test_a_killed_worker_changes_nothing(client, shuffled, cli, tmp_path):
    shuffled.write_csv(source := tmp_path / "huge.tsv", separator="\t")
    ab.restore_files(source, tmp_path / "alone.parquet", **EXACT)
    victim, finished, seen = next(iter(client.run(os.getpid).values())), tmp_path / "out.parquet.shards/finished", []

    def kill_midway():
        deadline = time.monotonic() + 120
        while not (done := list(finished.glob("*.parquet"))) and time.monotonic() < deadline:
            time.sleep(0.005)
        os.kill(victim, signal.SIGKILL)
        seen.append(len(done))

    (killer := threading.Thread(target=kill_midway)).start()
    spread = ("--scheduler", client.scheduler.address, "--shard-rows", 9, "--precision", "float32")
    status, printed = cli("restore", source, "-o", tmp_path / "out.parquet", *spread)
    killer.join()
    assert status == 0 and "Shards: 20, of which 0" in printed and 0 < seen[0] < 20
    client.wait_for_workers(2, timeout=60)
    assert victim not in client.run(os.getpid).values()
    assert_same_table(pl.scan_parquet(tmp_path / "out.parquet").collect(), pl.read_parquet(tmp_path / "alone.parquet"))
    assert (tmp_path / "out.parquet.json").read_text() == (tmp_path / "alone.parquet.json").read_text()
    assert not finished.parent.exists()
    assert ab.io.read_airr(tmp_path / "out.parquet").obs_names.equals(ab.io.read_airr(source).obs_names)


def test_a_rerun_redoes_only_what_changed(client, files, shuffled, upstream_folder, tmp_path):
    for path, donor in zip(files, ("A", "A", "B"), strict=True):
        pl.read_csv(path, separator="\t").with_columns(subject_id=pl.lit(donor)).write_csv(path, separator="\t")
    output = tmp_path / "out.parquet"

    def skipped(**options):
        summary = ab.restore_files(files, output, client=client, **EXACT | options)
        alone = ab.restore_files(files, tmp_path / "alone.parquet", **EXACT | options)
        assert_same_table(pl.read_parquet(output), pl.read_parquet(tmp_path / "alone.parquet"))
        assert summary["restore"] == alone["restore"]
        return summary["shards"]["skipped"]

    assert [skipped(), skipped()] == [0, 3]
    max(output.iterdir()).unlink()
    min(output.iterdir()).write_bytes(b"PAR1 cut short")
    assert skipped() == 1
    files[0].write_text("".join(files[0].read_text().splitlines(keepends=True)[:-1]))
    assert skipped() == 1
    assert [skipped(trim_start=3), skipped(trim_start=3, model=upstream_folder), skipped(strict_airr=True)] == [0, 0, 0]


def test_embedding_on_workers(client, files, paired_folder, tmp_path):
    model, output = ab.load_model(paired_folder, **EXACT), tmp_path / "out.zarr"
    ab.embed_files(files, tmp_path / "whole.h5ad", model=model)
    counts = [ab.embed_files(files, output, model=model, client=client, shard_rows=40)["shards"] for _ in range(2)]
    assert counts[0]["skipped"] == 0 and counts[1]["skipped"] == counts[1]["total"] > 3
    whole = anndata.read_h5ad(tmp_path / "whole.h5ad")
    assert_same_cells(anndata.read_zarr(output), whole)
    lazy = anndata.experimental.read_lazy(output).obsm["X_ablang"]
    np.testing.assert_allclose(lazy[:5].compute(scheduler="sync"), whole.obsm["X_ablang"][:5], atol=1e-4)
    assert (
        ab.embed_files(files, output, model=model, client=client, shard_rows=40, chains="heavy")["shards"]["skipped"]
        == 0
    )


def test_each_worker_loads_the_model_once(client, files, tmp_path):
    client.run(lambda: worker_model._load_once.cache_clear())
    ab.embed_files(files, tmp_path / "out.zarr", client=client, shard_rows=20)
    assert list(client.run(lambda: worker_model._load_once.cache_info().misses).values()) == [1, 1]


def test_a_failure_on_a_worker_keeps_the_earlier_output(client, files, cli, tmp_path):
    command = ("restore", *files, "-o", output := tmp_path / "out.parquet", "--scheduler", client.scheduler.address)
    assert cli(*command)[0] == 0
    before = pl.read_parquet(output)
    files[1].write_text("sequence\tsequence\n")
    status, printed = cli(*command)
    assert status == 1 and printed.count("\n") == 1 and "1.tsv, line 1" in printed
    assert pl.read_parquet(output).equals(before)


@pytest.mark.parametrize("folder", ["out.parquet", "out.parquet.shards"])
def test_a_users_own_folder_is_left_alone(client, files, tmp_path, folder):
    (tmp_path / folder).mkdir()
    mine = shutil.copy(files[0], tmp_path / folder / "mine.parquet")
    with pytest.raises(ab.InputError, match=folder):
        ab.restore_files(files, tmp_path / "out.parquet", client=client)
    assert mine.exists()


def test_what_cannot_be_spread_is_refused(client, files, cli, tmp_path, monkeypatch):
    assert "must end in .parquet" in cli("restore", files[0], "-o", tmp_path / "o.tsv", "--scheduler", "unused")[1]
    ab.io.read_airr(pl.DataFrame({"sequence": [HEAVY, KAPPA]})).write_h5ad(tmp_path / "in.h5ad")
    with pytest.raises(ab.InputError, match="only tables"):
        ab.embed_files(tmp_path / "in.h5ad", tmp_path / "out.zarr", client=client)
    monkeypatch.setattr(workers, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        status, printed = cli("restore", files[0], "-o", tmp_path / "out.parquet", "--scheduler", address)
    assert status == 1 and "no Dask scheduler" in printed


def test_the_summary_is_written_as_json(files, cli, tmp_path):
    assert cli("embed", files[0], "-o", tmp_path / "out.h5ad", "--summary", tmp_path / "summary.json")[0] == 0
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert sum(summary["restore"]["rows"].values()) == len(files[0].read_text().splitlines()) - 1
    assert sum(summary["X_ablang"]["cells"].values()) == anndata.read_h5ad(tmp_path / "out.h5ad").n_obs
    assert "overwrite" in cli("restore", files[0], "-o", tmp_path / "a.tsv", "--summary", tmp_path / "a.tsv.json")[1]
