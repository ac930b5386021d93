"""The example, the wheel and the layering."""

import ast
import subprocess
import sys
import zipfile

import airr
import anndata
import pytest
from helpers import HEAVY, ROOT

PACKAGE = ROOT / "src/ablang_airr"
# A part may import only from the lines above its own.
LAYERS = [
    "errors version terms letters progress atomic spool",
    "text_files bars",
    "fasta",
    "model domain",
    "tables restore training record",
    "pipeline analysis summary paths",
    "cells evaluation plots",
    "io pp tl pl get _restore_table _suggest report inputs",
    "shards",
    "_files",
    "commands",
    "cli",
    "__init__ __main__",
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


@pytest.mark.parametrize("part", " ".join(LAYERS).split())
def test_imports_run_one_way(part):
    level = {name: index for index, line in enumerate(LAYERS) for name in line.split()}
    names = [name for path in [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/*.py")] for name in imports(path)]
    assert all(name[1] == part or level[name[1]] < level[part] for name in names if name[0] == "ablang_airr")
    if part in ("model", "training"):
        libraries = {name[0] for name in names} - set(sys.stdlib_module_names)
        assert libraries <= {"ablang_airr", "torch", "numpy", "pyarrow", "safetensors", "pooch"}


def test_every_part_has_its_layer():
    parts = {path.stem for path in PACKAGE.iterdir() if path.suffix == ".py" or (path / "__init__.py").exists()}
    assert parts == set(" ".join(LAYERS).split())


def test_the_example(tmp_path):
    subprocess.run([sys.executable, ROOT / "examples/quickstart.py", "-o", tmp_path], check=True)
    assert airr.validate_rearrangement(tmp_path / "restored.tsv")
    assert anndata.read_h5ad(tmp_path / "embedded.h5ad").obs["leiden"].nunique() > 3
    assert (tmp_path / "umap.png").read_bytes().startswith(b"\x89PNG")


def test_the_wheel_holds_all_that_a_restoration_needs(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    wheel = next(tmp_path.glob("*.whl"))
    assert wheel.stat().st_size < 40e6
    zipfile.ZipFile(wheel).extractall(tmp_path)
    code = f"import ablang_airr as ab; print(ab.__file__, ab.restore_table(['{HEAVY[3:]}']).sequence_aa_restored[0])"
    location, restored = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert location.startswith(str(tmp_path)) and restored == HEAVY
