"""Build with `./run docs`. The notebooks are executed each time."""

import subprocess
import sys

from sphinx.application import Sphinx

from ablang_airr import __version__

project, release = "ablang_airr", __version__
author = copyright = "the ablang_airr contributors"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
html_theme, html_title = "sphinx_book_theme", "ablang_airr"
default_role = "literal"
autodoc_member_order, autodoc_typehints, autodoc_preserve_defaults = "bysource", "none", True
napoleon_use_rtype = False
myst_heading_anchors = 3
nb_execution_mode, nb_execution_timeout, nb_execution_raise_on_error = "force", 600, True
nb_output_stderr = "remove"


def add_commands(app: Sphinx, page: str, source: list[str]) -> None:
    """Let Typer write the command reference, from the commands' own help."""
    if page == "commands":
        command = [sys.executable, "-m", "typer", "ablang_airr.cli", "utils", "docs", "--name", "ablang-airr"]
        source[0] += subprocess.check_output(command, encoding="utf-8").split("\n", 1)[1]


def setup(app: Sphinx) -> None:
    """Sphinx calls this."""
    app.connect("source-read", add_commands)
