"""The training loop: one process or several under `torchrun`, resumable at any saved step."""

import json
import math
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch
from torch import distributed

from ablang_airr.atomic import atomic_path
from ablang_airr.errors import InputError
from ablang_airr.model.checkpoint import read_single_network, read_single_shape, weights_digest, write_network
from ablang_airr.model.hardware import choose_device, has_bfloat16
from ablang_airr.training.corpus import Corpus, read_corpus
from ablang_airr.training.objective import Examples, Objective, new_network, set_offset
from ablang_airr.training.recipes import Masking, Recipe
from ablang_airr.training.sampling import Sampler

STATE, LOG = "training_state.pt", "training_log.jsonl"
_VALIDATION_MASKING = Masking(lowest_rate=0.15, highest_rate=0.15, replaced=0.0, kept=0.0)
_VALIDATION_CHAINS = 1024

Record = dict[str, float]


def rate_factor(step: int, steps: int, recipe: Recipe) -> float:
    """The share of the peak learning rate at a step, counted from 0."""
    warmup = max(1, round(recipe.warmup * steps))
    if step < warmup:
        return (step + 1) / warmup
    progress = (step - warmup) / (steps - warmup)
    return 0.5 * (1 + math.cos(math.pi * progress)) if recipe.cosine else 1 - progress


def _optimisers(objective: Objective, recipe: Recipe) -> list[torch.optim.Optimizer]:
    named = dict(objective.named_parameters())
    matrices = [name for name in named if named[name].ndim == 2]
    for_muon = [name for name in matrices if recipe.muon and ".blocks." in name]
    groups: list[dict[str, object]] = [
        {"params": [named[name] for name in matrices if name not in for_muon], "weight_decay": recipe.weight_decay},
        {"params": [named[name] for name in named if name not in matrices], "weight_decay": 0.0},
    ]
    optimisers: list[torch.optim.Optimizer] = [torch.optim.AdamW(groups, betas=(0.9, 0.98))]
    if for_muon:
        parameters = [named[name] for name in for_muon]
        optimisers.append(
            torch.optim.Muon(parameters, weight_decay=recipe.weight_decay, adjust_lr_fn="match_rms_adamw")
        )
    return optimisers


class _Run:
    """What changes as training goes on."""

    def __init__(self, corpus: Corpus, recipe: Recipe, start_from: Path | None, device: torch.device) -> None:
        torch.manual_seed(recipe.seed)
        network = read_single_network(start_from, recipe.dropout) if start_from else new_network(recipe)
        if start_from and recipe.gene_loss:
            set_offset(network, 0.0)
        self.corpus, self.recipe, self.sampler = corpus, recipe, Sampler(corpus, recipe)
        self.objective = Objective(network, corpus, recipe).to(device)
        self.optimisers = _optimisers(self.objective, recipe)
        self.stateful: list[torch.nn.Module | torch.optim.Optimizer] = [self.objective, *self.optimisers]
        self.autocast = torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))
        self.steps = recipe.steps or math.ceil(recipe.epochs * len(self.sampler.rows) / recipe.batch_size)
        start = weights_digest(start_from) if start_from else None
        self.identity = json.dumps([asdict(recipe), corpus.digest, start])
        self.history: list[Record] = []

    def take_step(self, step: int, rank: int, processes: int) -> float:
        """Update the weights once, and return the mean loss per selected residue."""
        recipe, parameters = self.recipe, list(self.objective.parameters())
        count = recipe.batch_size // recipe.micro_batch
        numbers = range(step * count, (step + 1) * count)
        rngs = [np.random.default_rng([recipe.seed, 1, number]) for number in numbers]
        drawn = [
            Examples.draw(self.corpus, self.sampler.micro_batch(number), recipe.masking, rng)
            for number, rng in zip(numbers, rngs, strict=True)
        ]
        n_selected = max(1, sum(int(examples.selected.sum()) for examples in drawn))
        total = torch.zeros((), device=parameters[0].device)
        self.objective.train()
        with self.autocast:  # Around the whole step, so that the weights are cast once.
            for index in range(rank, count, processes):
                torch.manual_seed(int(rngs[index].integers(2**62)))
                residue_loss, chain_loss = self.objective(drawn[index])
                with torch.autocast(total.device.type, enabled=False):
                    (residue_loss / n_selected + chain_loss / recipe.batch_size).backward()
                total += residue_loss.detach()
        if processes > 1:
            for tensor in (total, *(parameter.grad for parameter in parameters)):
                distributed.all_reduce(tensor)
        torch.nn.utils.clip_grad_norm_(parameters, 1.0, error_if_nonfinite=True)
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = recipe.learning_rate * rate_factor(step, self.steps, recipe)
            optimiser.step()
            optimiser.zero_grad()
        return float(total) / n_selected

    def validation_loss(self) -> float:
        """The loss with 15% masked, on the same held-out chains and masks every time."""
        rng = np.random.default_rng(0)
        rows = rng.permutation(np.flatnonzero(self.corpus.held_out))[:_VALIDATION_CHAINS]
        rows = rows[np.argsort(self.corpus.lengths[rows], kind="stable")]
        drawn = [
            Examples.draw(self.corpus, rows[first : first + 16], _VALIDATION_MASKING, rng)
            for first in range(0, len(rows), 16)
        ]
        self.objective.eval()
        with torch.no_grad(), self.autocast, torch.compiler.set_stance("force_eager"):
            total = sum(float(self.objective(examples)[0]) for examples in drawn)
        return total / max(1, sum(int(examples.selected.sum()) for examples in drawn))

    def save(self, folder: Path) -> None:
        """Write the state, and then what follows from it."""
        states = [part.state_dict() for part in self.stateful]
        with atomic_path(folder / STATE) as draft:
            torch.save({"identity": self.identity, "history": self.history, "states": states}, draft)
        self.publish(folder)

    def publish(self, folder: Path) -> None:
        """Write the model and the log."""
        write_network(self.objective.finished_network(), folder)
        with atomic_path(folder / LOG) as draft:
            draft.write_text("".join(json.dumps(record) + "\n" for record in self.history))

    def resume(self, folder: Path) -> int:
        """Take up a saved run, if there is one, and return the steps that it has done."""
        if not (folder / STATE).exists():
            return 0
        saved = torch.load(folder / STATE, map_location="cpu", weights_only=True)
        if saved["identity"] != self.identity:
            raise InputError(f"{folder}: holds a run with other data or settings; choose another output folder")
        for part, state in zip(self.stateful, saved["states"], strict=True):
            part.load_state_dict(state)
        self.history = saved["history"]
        return int(self.history[-1]["step"]) if self.history else 0


@contextmanager
def _processes(device_name: str) -> Iterator[tuple[torch.device, int, int]]:
    device = choose_device(device_name)
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield device, 0, 1
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield device, distributed.get_rank(), distributed.get_world_size()
    finally:
        distributed.destroy_process_group()


def train(
    files: Sequence[Path],
    output: Path,
    chain: str,
    recipe: Recipe,
    *,
    start_from: Path | None = None,
    validation_donors: Sequence[str] = (),
    device: str = "auto",
    compiled: bool = False,
    save_every: int = 250,
    report: Callable[[Record], None] = lambda record: None,
) -> list[Record]:
    """Train one chain's network on corpus Parquet files into `output/chain`, or go on with the run saved there.

    `start_from` is a weights file to fine-tune; its sizes replace the recipe's. `compiled` needs a C++ compiler.
    Returns the log.
    """
    folder = output / chain
    if folder.is_dir() and not (folder / STATE).exists() and any(folder.glob("[!.]*")):
        raise InputError(f"{folder}: holds files that training would replace; choose another output folder")
    if start_from:
        recipe = replace(recipe, shape=read_single_shape(start_from))
    output.mkdir(parents=True, exist_ok=True)
    with _processes(device) as (place, rank, processes), tempfile.TemporaryFile(dir=output) as spill:
        if recipe.batch_size % recipe.micro_batch or recipe.batch_size < recipe.micro_batch * processes:
            raise InputError("the batch size must be a multiple of the micro-batch, with one or more per process")
        corpus = read_corpus(files, chain, recipe.shape.max_residues, validation_donors, spill)
        run = _Run(corpus, recipe, start_from, place)
        if compiled:
            for block in run.objective.network.rep.blocks:
                block.compile(dynamic=True)
        done, losses = run.resume(folder), []
        if done and rank == 0:  # It may have been killed between the state and the model.
            run.publish(folder)
        for step in range(done, run.steps):
            losses.append(run.take_step(step, rank, processes))
            if rank == 0 and ((step + 1) % save_every == 0 or step + 1 == run.steps):
                record = {"step": step + 1, "of": run.steps, "loss": float(np.mean(losses))}
                run.history.append(record | {"validation_loss": run.validation_loss()})
                run.save(folder)
                report(run.history[-1])
                losses.clear()
        return run.history
