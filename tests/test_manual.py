"""The manual with its notebooks, and the Snakemake example."""

import gzip
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import airr
from helpers import ROOT

import ablang_airr as ab


def test_the_manual_builds_and_its_notebooks_run(tmp_path):
    subprocess.run([sys.executable, "-m", "sphinx", "-W", "-q", ROOT / "docs", tmp_path / "html"], check=True)
    reference = (tmp_path / "html/api.html").read_text("utf-8")
    spaces = ("io", "pp", "tl", "pl", "get")
    names = [f"{space}.{name}" for space in spaces for name in getattr(ab, space).__all__]
    names += set(ab.__all__) - {*spaces, "__version__"}
    assert set(names) <= set(re.findall(r'id="ablang_airr\.([\w.]+)"', reference))
    assert "--scheduler" in (tmp_path / "html/commands.html").read_text("utf-8")
    for notebook in ("clusters", "expression"):
        assert "_images/" in (tmp_path / f"html/notebooks/{notebook}.html").read_text("utf-8")


def test_the_workflow(tmp_path):
    command = [sys.executable, "-m", "snakemake", "-c1", "-s", ROOT / "examples/workflow/Snakefile", "-d", tmp_path]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    environment["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    demanding = subprocess.run(
        [*command, "--config", "least_usable=1.1"], env=environment, capture_output=True, text=True
    )
    assert demanding.returncode == 1 and "too few rows of donor A" in demanding.stderr
    subprocess.run(command, env=environment, check=True)
    rows = json.loads((tmp_path / "summary.json").read_text())
    assert sum(count for counts in rows.values() for count in counts.values()) == 400 and rows["B"]["restored"] > 50
    (tmp_path / "A.tsv").write_bytes(gzip.decompress((tmp_path / "A/restored.tsv.gz").read_bytes()))
    assert airr.validate_rearrangement(tmp_path / "A.tsv")
