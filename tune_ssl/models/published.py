"""A network from `transformers`, behind the interface of the built-in encoders."""

from collections import OrderedDict
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tune_ssl.corpus.tokenizing import MASK, SPECIAL_TOKENS
from tune_ssl.imported.architecture import HEAD, Architecture, library
from tune_ssl.imported.inspection import attention_mask
from tune_ssl.models.base import Encoder, Shape
from tune_ssl.models.batch import Batch
from tune_ssl.models.own_draws import OwnDraws
from tune_ssl.models.vectors import WordVectors, dropout
from tune_ssl.models.words import TiedHead

OURS = len(SPECIAL_TOKENS)
"""A token's number here is its published one plus this."""


class Published(Encoder):
    """Its pooling includes the tokens which open and close a text, as it does in sentence-transformers."""

    first_word = OURS

    def __init__(self, shape: Shape):
        super().__init__(shape)
        self.architecture = Architecture.parse(shape.architecture or "")
        self.sight, self.network = self.architecture.sight, self.architecture.build()
        self.feature_size = self.state_size = self.network.config.hidden_size

    def make_vectors(self) -> WordVectors:
        """An empty table: a Hugging Face model brings its own embeddings."""
        return WordVectors(1, 0, 0)

    def states(self, batch: Batch) -> Tensor:
        first = len(self.architecture.opening)
        bands = zip(self._bands(batch), batch.band_words, strict=True)
        return batch.from_bands([states.narrow(1, first, words.shape[1]) for (states, _), words in bands])

    def _bands(self, batch: Batch) -> Iterator[tuple[Tensor, Tensor]]:
        """For each band, the states of its texts with their opening and closing tokens, and (rows, 1) their lengths."""
        known = self.architecture
        numbers = (batch.packed_tokens - OURS).masked_fill(batch.packed_tokens == MASK, known.mask or 0)
        for tokens, words in zip(batch.in_bands(numbers.clamp(min=0)), batch.band_words, strict=True):
            ends = words.sum(1, keepdim=True)
            for token in known.closing:
                tokens, ends = F.pad(tokens, (0, 1)).scatter(1, ends, token), ends + 1
            for token in reversed(known.opening):
                tokens, ends = F.pad(tokens, (1, 0), value=token), ends + 1
            yield self._read(tokens, ends, batch.generator), ends

    def _read(self, tokens: Tensor, ends: Tensor, generator: torch.Generator) -> Tensor:
        vectors = dropout(self.network.get_input_embeddings()(tokens), self.shape.dropout * self.training, generator)
        if self.architecture.takes_own_mask:
            mask = attention_mask(ends, tokens.shape[1], self.sight)
        else:
            mask = torch.arange(tokens.shape[1], device=tokens.device) < ends
        with OwnDraws(generator):
            return self.network(inputs_embeds=vectors, attention_mask=mask).last_hidden_state

    def forward(self, batch: Batch) -> Tensor:
        if self.architecture.pooling == "words":
            return batch.mean(self.states(batch))
        return torch.cat([self.pooled(states, ends) for states, ends in self._bands(batch)])

    def pooled(self, states: Tensor, ends: Tensor) -> Tensor:
        """Of (rows, positions, size) states, and (rows, 1) lengths."""
        pooling, positions = self.architecture.pooling, torch.arange(states.shape[1], device=ends.device)
        read = positions < ends if pooling == "mean" else positions == (ends - 1 if pooling == "last" else ends * 0)
        features = (states * read[:, :, None]).sum(1) / read.sum(1, keepdim=True)
        # To a spread of one, where a length of one would need huge weights in the classifier.
        return F.layer_norm(features, [self.feature_size], eps=1e-12) if self.architecture.normalizes else features

    def layers(self) -> list[list[nn.Parameter]]:
        blocks = next(module for module in self.network.modules() if isinstance(module, nn.ModuleList))
        layers, everything = [list(block.parameters()) for block in blocks], list(self.network.parameters())
        within = [number for number, each in enumerate(everything) if each is layers[0][0] or each is layers[-1][-1]]
        layers[-1] += everything[within[-1] + 1 :]
        return [everything[: within[0]], *layers]

    def word_projection(self, feature_size: int, vector_size: int) -> nn.Module:
        """That of the published head. A causal network's states point at its words as they are."""
        if self.sight == "forwards" and feature_size == vector_size:
            return nn.Identity()
        config = self.network.config
        norm = nn.LayerNorm(vector_size, getattr(config, "layer_norm_eps", getattr(config, "norm_eps", 1e-12)))
        dense = nn.Linear(feature_size, vector_size)
        activation = library().activations.ACT2FN[self.architecture.head_activation or "gelu"]
        return nn.Sequential(OrderedDict(dense=dense, activation=activation, norm=norm))

    def load(self, weights: dict[str, Tensor], head: TiedHead | None) -> None:
        """The network's weights, and into `head` those of the published one, if there is one."""
        published = {name.removeprefix(HEAD): weights.pop(name) for name in list(weights) if name.startswith(HEAD)}
        self.network.load_state_dict(weights)
        if head and published:
            words = self.shape.vocabulary_size
            head.bias.detach()[OURS:words] = published.pop("bias")[: words - OURS]
            if "table" in published:
                head.own_table = nn.Parameter(self._renumbered(published.pop("table")))
            head.project.load_state_dict(published)

    def word_table(self) -> Tensor:
        return self._renumbered(self.network.get_input_embeddings().weight)

    def _renumbered(self, table: Tensor) -> Tensor:
        return F.pad(table[: self.shape.vocabulary_size - OURS], (0, 0, OURS, 0))
