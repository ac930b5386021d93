"""A general protein model of the ESM family, to compare with. Needs the `esm` extra."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch

from ablang_airr.errors import InputError
from ablang_airr.letters import ALPHABET

_BATCH = 16


class Esm:
    """A masked language model from the Hugging Face hub or a folder, at the same precision as ours."""

    def __init__(self, name: str, device: torch.device, precision: str) -> None:
        try:
            import transformers
        except ImportError as error:
            raise InputError("comparing with ESM needs the `esm` extra: pip install transformers") from error
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self._network = transformers.AutoModelForMaskedLM.from_pretrained(name).to(device).eval()
        self._autocast = torch.autocast(device.type, torch.bfloat16, enabled=precision != "float32")
        self._columns = self._tokenizer.convert_tokens_to_ids(list(ALPHABET))

    def _outputs(self, sequences: Iterable[str]) -> Iterator[tuple[Any, Any]]:
        """Yield each sequence's logits and last layer, for its residues only."""
        texts = list(sequences)
        for first in range(0, len(texts), _BATCH):
            batch = texts[first : first + _BATCH]
            masked = [text.replace("X", self._tokenizer.mask_token) for text in batch]
            tokens = self._tokenizer(masked, padding=True, return_tensors="pt").to(self._network.device)
            with torch.inference_mode(), self._autocast:
                output = self._network(**tokens, output_hidden_states=True)
            for text, logits, codings in zip(batch, output.logits, output.hidden_states[-1], strict=True):
                yield logits[1 : len(text) + 1].float(), codings[1 : len(text) + 1].float()

    def likelihoods(self, sequences: Iterable[str], chain: str) -> list[np.ndarray]:
        return [logits[:, self._columns].softmax(1).cpu().numpy() for logits, _ in self._outputs(sequences)]

    def seq_codings(self, sequences: Iterable[str], chain: str) -> np.ndarray:
        return np.stack([codings.mean(0).cpu().numpy() for _, codings in self._outputs(sequences)])
