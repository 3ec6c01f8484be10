"""Words to vectors, and dropout that a seed decides."""

import torch
from torch import Tensor, nn

from tune_ssl.corpus.tokenizing import PAD

LOTS = 2**16


def dropout(values: Tensor, rate: float, generator: torch.Generator) -> Tensor:
    """As torch's, but from a stage's own generator, which keeps stages that run side by side repeatable."""
    if not (dropped := min(round(rate * LOTS), LOTS - 1)):
        return values
    # Drawing is most of dropout's cost, so each 64-bit draw serves four entries.
    draws = values.new_empty(-(-values.numel() // 4), dtype=torch.long).random_(-(2**63), None, generator=generator)
    lots = draws.view(torch.int16)[: values.numel()].view(values.shape)
    least, scale = dropped - LOTS // 2, LOTS / (LOTS - dropped)
    if values.is_cuda:  # A GPU's time goes by bytes, and a CPU is slow with booleans.
        return (values * scale).where(lots >= least, 0)
    return values * lots.float().ge_(least).mul_(scale).to(values.dtype)


def autocast(values: Tensor) -> Tensor:
    """In the type that autocast would give them, so that several operations share one cast."""
    device = values.device.type
    return values.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else values


class WordVectors(nn.Module):
    """An embedding, then dropout."""

    def __init__(self, words: int, size: int, rate: float, scale: float = 1.0):
        """`scale` is the spread of the initial values."""
        super().__init__()
        self.table = nn.Embedding(words, size, padding_idx=PAD)
        self.table.weight.detach().mul_(scale)
        self.rate, self.scale = rate, scale
        self._whole: Tensor | None = None

    def narrow_to(self, words: Tensor) -> None:
        """Keep only these words' vectors in `table`. Adam would pass over the others at every step, in vain."""
        self._whole, self._words = self.table.weight.detach(), words
        self.table = nn.Embedding.from_pretrained(self._whole[words], freeze=False, padding_idx=PAD)
        self.rows = nn.Buffer(
            words.new_zeros(len(self._whole)).index_copy(0, words, torch.arange(len(words))), persistent=False
        )

    @property
    def set_aside(self) -> int:
        """The parameters that `narrow_to` took out."""
        return 0 if self._whole is None else self._whole.numel() - self.table.weight.numel()

    def whole_table(self) -> Tensor:
        table = self.table.weight.detach()
        return table if self._whole is None else self._whole.index_copy(0, self._words, table.cpu())

    def forward(self, tokens: Tensor, generator: torch.Generator) -> Tensor:
        vectors = self.table(tokens if self._whole is None else self.rows[tokens])
        return autocast(
            dropout(autocast(vectors) if vectors.is_cuda else vectors, self.rate * self.training, generator)
        )

    @torch.no_grad()
    def table_with(self, words: Tensor, vectors: Tensor) -> Tensor:
        """A copy of the table in which these words have vectors that were learned elsewhere.

        They are centered and given the spread of the initial ones, so that a gain is not just that of another scale.
        """
        centered = vectors - vectors.mean(0) if len(vectors) > 1 else vectors
        return self.table.weight.index_copy(
            0, words, centered * self.scale / centered.square().mean().sqrt().add(1e-12)
        )
