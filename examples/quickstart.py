"""Restore, embed and cluster a repertoire: by default the simulated one beside this file.

python examples/quickstart.py [REARRANGEMENTS] [-o FOLDER]
"""

import argparse
import logging
import warnings
from pathlib import Path

import anndata
import matplotlib.pyplot as plt
import scanpy as sc

import ablang_airr as ab

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("table", nargs="?", type=Path, default=Path(__file__).with_name("simulated_repertoire.tsv.gz"))
parser.add_argument("-o", "--output", type=Path, default=Path("example_output"))
arguments = parser.parse_args()
warnings.simplefilter("ignore", anndata.ExperimentalFeatureWarning)
logging.basicConfig(format="%(message)s")
logging.getLogger("ablang_airr").setLevel(logging.INFO)

adata = ab.io.read_airr(arguments.table)
ab.pp.restore(adata)
ab.tl.embed(adata)
ab.tl.mutations(adata)
sc.pp.neighbors(adata, use_rep="X_ablang")
sc.tl.leiden(adata, flavor="igraph", n_iterations=2)
sc.tl.umap(adata)

ab.io.write_airr(adata, arguments.output / "restored.tsv")
adata.write_h5ad(arguments.output / "embedded.h5ad")
sc.pl.umap(adata, color=["leiden", "ablang_heavy_substitutions", "ablang_status"], wspace=0.3, show=False)
plt.suptitle(arguments.table.name, y=1.02)
plt.savefig(arguments.output / "umap.png", bbox_inches="tight")
print(f"Wrote restored.tsv, embedded.h5ad and umap.png in {arguments.output}")
