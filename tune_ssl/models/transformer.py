"""Transformers on packed tokens. Only attention sees rows, in bands of like length."""

from torch import Tensor, nn

from tune_ssl.corpus.tokenizing import START
from tune_ssl.models.attention import attend
from tune_ssl.models.base import Encoder, Shape
from tune_ssl.models.batch import Batch

HEAD_SIZE = 32


class Block(nn.Module):
    """Attention and a dense network, each on normalized input and added to it."""

    def __init__(self, size: int, causal: bool):
        super().__init__()
        self.causal = causal
        self.heads = max(heads for heads in range(1, max(1, size // HEAD_SIZE) + 1) if size % heads == 0)
        self.norm, self.queries_keys_values, self.mix = (
            nn.LayerNorm(size),
            nn.Linear(size, 3 * size),
            nn.Linear(size, size),
        )
        self.dense = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, 4 * size), nn.GELU(), nn.Linear(4 * size, size))

    def forward(self, states: Tensor, batch: Batch) -> Tensor:
        attended = []
        for band, words in zip(
            batch.in_bands(self.queries_keys_values(self.norm(states))), batch.band_words, strict=True
        ):
            # Each is (rows, heads, positions, size). Padding comes last, where a causal word never looks.
            queries, keys, values = band.reshape(*band.shape[:2], 3, self.heads, -1).permute(2, 0, 3, 1, 4).unbind()
            visible = None if self.causal else words[:, None, None]
            heads = attend(queries, keys, values, visible, is_causal=self.causal)
            attended.append(heads.transpose(1, 2).flatten(2))
        states = states + self.mix(batch.from_bands(attended))
        return states + self.dense(states)


class _Transformer(Encoder):
    reads_any_length = False
    vector_scale = 0.3

    def __init__(self, shape: Shape):
        super().__init__(shape)
        self.project = nn.Linear(shape.embedding_size, shape.hidden_size)
        self.positions = nn.Embedding(shape.width + 1, shape.hidden_size)
        self.positions.weight.detach().mul_(0.02)
        self.blocks = nn.ModuleList(Block(shape.hidden_size, self.sight == "forwards") for _ in range(shape.layers))
        self.norm = nn.LayerNorm(shape.hidden_size)

    def read(self, batch: Batch) -> Tensor:
        states = self.project(self.embed(batch)) + self.positions(batch.packing.position)
        for block in self.blocks:
            states = block(states, batch)
        return states

    def layers(self) -> list[list[nn.Parameter]]:
        embedding, project, positions, *blocks, norm = super().layers()
        blocks[0] += project + positions
        blocks[-1] += norm
        return [embedding, *blocks]


class Gpt(_Transformer):
    """Each word attends to those before it, and the classifier reads the last."""

    sight = "forwards"

    def states(self, batch: Batch) -> Tensor:
        return self.norm(self.read(batch))

    def forward(self, batch: Batch) -> Tensor:
        return self.norm(batch.last(self.read(batch)))


class Bert(_Transformer):
    """Each word attends to all, and the classifier reads a leading class token."""

    sight = "both_ways"

    def states(self, batch: Batch) -> Tensor:
        return self.norm(self.read(batch.after(START))[batch.tokens.shape[0] :])

    def forward(self, batch: Batch) -> Tensor:
        return self.norm(self.read(batch.after(START))[: batch.tokens.shape[0]])
