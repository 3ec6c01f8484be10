"""What the exports for other libraries share: their tokenizer, and the check against `predict`."""

import numpy as np
import torch
from tokenizers import Tokenizer

from tune_ssl.imported.architecture import Architecture
from tune_ssl.inference.network import NetworkModel

CHECKED_TEXTS = ["Where is the card that I ordered last week?", "Rain", "A longer one, and then some more of it. " * 3]
TOLERANCE = 1e-3


def tokenizer_for(model: NetworkModel) -> Tokenizer:
    """The model's own, which also cuts a text where the model does."""
    tokenizer, described = Tokenizer.from_str(model.tokenizer.to_str()), model.config.network.architecture
    known = Architecture.parse(described) if described else None
    tokenizer.enable_truncation(model.tokens_read + (len(known.opening + known.closing) if known else 0))
    return tokenizer


def check_same(model: NetworkModel, probabilities: np.ndarray) -> None:
    """`probabilities` are the export's for `CHECKED_TEXTS`."""
    with torch.no_grad():
        ours = (model.exact_logits(CHECKED_TEXTS) / model.config.temperature).softmax(1).numpy()
    if not (error := np.abs(probabilities - ours).max()) < TOLERANCE:
        raise ValueError(f"its probabilities would differ by {error:.2g}")
