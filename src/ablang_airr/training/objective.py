"""The network under training, with its starting weights and its losses."""

import copy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ablang_airr.model.network import AbLang
from ablang_airr.model.tokens import MASK, Batch
from ablang_airr.training.corpus import Corpus
from ablang_airr.training.masking import damage
from ablang_airr.training.recipes import Masking, Recipe

_GENE_SHARPNESS, _OFFSET = 16.0, 1.0
_IDENTITY_MEAN, _IDENTITY_SPREAD = 0.94, 0.06


@dataclass(frozen=True)
class Examples:
    """One micro-batch of damaged chains."""

    rows: np.ndarray
    lengths: np.ndarray
    truth: np.ndarray
    damaged: np.ndarray
    selected: np.ndarray

    @classmethod
    def draw(cls, corpus: Corpus, rows: np.ndarray, masking: Masking, rng: np.random.Generator) -> "Examples":
        """Damage those chains of the corpus."""
        truth, lengths = corpus.residues(rows).astype(np.int64), corpus.lengths[rows].astype(np.int64)
        return cls(rows, lengths, truth, *damage(truth, lengths, masking, rng))

    def share(self, flags: np.ndarray) -> np.ndarray:
        """Return the share of each chain's residues that are flagged."""
        return np.add.reduceat(flags, np.cumsum(self.lengths) - self.lengths) / self.lengths


def new_network(recipe: Recipe) -> AbLang:
    """Start a network as RoBERTa does."""
    network = AbLang(recipe.shape, recipe.dropout)
    with torch.no_grad():
        for module in network.modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                module.weight.normal_(std=0.02)
            if isinstance(module, nn.Linear):
                module.bias.zero_()
        if recipe.muon:
            # Sinusoids let attention find a residue's neighbours from the first steps.
            places, width = network.rep.positions.weight.shape
            angles = torch.outer(torch.arange(places), 2.5 * torch.logspace(0, -2.2, width // 2))
            network.rep.positions.weight.copy_(0.2 * torch.cat([angles.sin(), angles.cos()], 1))
            network.rep.tokens.weight.normal_(std=0.15)
    return network


def set_offset(network: AbLang, offset: float) -> None:
    """Shift all res-codings so that their last bias averages `offset`. Distances and likelihoods do not change."""
    bias, dense = network.rep.blocks[-1].get_parameter("output_norm.bias"), network.head.dense
    with torch.no_grad():
        shift = offset - bias.mean()
        bias.add_(shift)
        dense.bias.sub_(shift * dense.weight.sum(1))


class Objective(nn.Module):
    """Masked-residue loss, and two losses that shape the seq-coding. Their heads are not part of the model."""

    def __init__(self, network: AbLang, corpus: Corpus, recipe: Recipe) -> None:
        super().__init__()
        self.network, self.corpus, self.recipe = network, corpus, recipe
        width = network.shape.hidden_size
        self.genes = nn.Parameter(0.1 * torch.randn(max(int(corpus.gene.max()) + 1, 1), width))
        self.identity = nn.Linear(width, 1)

    def finished_network(self) -> AbLang:
        """Return the network to save.

        The gene loss spreads seq-codings around zero, which is what a missing chain gets. So they are moved away.
        """
        network = copy.deepcopy(self.network)
        if self.recipe.gene_loss:
            set_offset(network, _OFFSET)
        return network

    def forward(self, examples: Examples) -> tuple[Tensor, Tensor]:
        """Return the loss summed over the selected residues, and the loss summed over the chains."""
        batch = Batch.pack(examples.damaged, examples.lengths, self.genes.device)
        codings = self.network.rep(batch)
        logits = self.network.head(codings[batch.residue_rows[self._tensor(examples.selected)]])
        truth = self._tensor(examples.truth[examples.selected])
        residue_loss = functional.cross_entropy(logits.float(), truth, reduction="sum")
        with torch.autocast(codings.device.type, enabled=False):
            return residue_loss, self._chain_loss(batch.mean_over_residues(codings), examples)

    def _chain_loss(self, pooled: Tensor, examples: Examples) -> Tensor:
        # By angle, so that chains of one gene end up as neighbours, not merely separable.
        angles = functional.normalize(pooled) @ functional.normalize(self.genes).T
        genes = self._tensor(self.corpus.gene[examples.rows])
        gene_loss = functional.cross_entropy(_GENE_SHARPNESS * angles, genes, ignore_index=-1, reduction="sum")

        # A residue replaced at random is one more mutation.
        replaced = (examples.damaged != examples.truth) & (examples.damaged != MASK)
        identity = self.corpus.identity[examples.rows] - examples.share(replaced)
        target = self._tensor((identity - _IDENTITY_MEAN) / _IDENTITY_SPREAD).float()
        known = target.isfinite()
        errors = functional.smooth_l1_loss(self.identity(pooled)[known, 0], target[known], reduction="none", beta=0.5)
        # Masks hide mutations, so lightly masked chains teach the most.
        identity_loss = errors @ self._tensor(examples.share(examples.damaged != MASK) ** 4).float()[known]
        return self.recipe.gene_loss * gene_loss + self.recipe.identity_loss * identity_loss

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.genes.device)
