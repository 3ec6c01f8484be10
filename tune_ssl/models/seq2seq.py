"""A bidirectional GRU, with an attention decoder to predict words."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from tune_ssl.corpus.tokenizing import PAD, START
from tune_ssl.models.base import Encoder, Scores, Shape
from tune_ssl.models.batch import Batch
from tune_ssl.models.directions import Directions, read_each_way, side_by_side
from tune_ssl.models.packed_gru import PackedGru
from tune_ssl.models.vectors import WordVectors
from tune_ssl.models.words import WordLogits, likeliest, mean_over_words, word_loss


class Seq2Seq(Encoder):
    sight = "both_ways"

    def __init__(self, shape: Shape):
        super().__init__(shape)
        hidden, self.state_size = shape.hidden_size, 2 * shape.hidden_size
        self.forwards = PackedGru(shape.embedding_size, hidden)
        self.backwards = PackedGru(shape.embedding_size, hidden)
        self.upper = nn.ModuleList(Directions(PackedGru, 2 * hidden, hidden) for _ in range(shape.layers - 1))
        self.merge = nn.Linear(2 * hidden, hidden)

    def read(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """A summary of each text, and each direction's states in the order that it read them."""
        ahead, back = read_each_way(self.forwards, self.backwards, self.embed(batch), batch)
        for layer in self.upper:
            ahead, back = layer(side_by_side(ahead, back, batch), batch)
        return self.merge(torch.cat([batch.last(ahead), batch.last(back)], 1)), ahead, back

    def forward(self, batch: Batch) -> Tensor:
        return self.read(batch)[0].sigmoid()

    def states(self, batch: Batch) -> Tensor:
        return side_by_side(*self.read(batch)[1:], batch)

    def layers(self) -> list[list[nn.Parameter]]:
        embedding, forwards, backwards, *above = super().layers()
        return [embedding, forwards + backwards, *above]

    def word_head(self) -> nn.Module:
        return AttentionDecoder(self.shape)


class AttentionDecoder(nn.Module):
    """Predicts words one after another, each from its own best guess at the one before. The loss is their mean."""

    def __init__(self, shape: Shape):
        super().__init__()
        self.vectors = WordVectors(shape.vocabulary_size, shape.embedding_size, shape.dropout)
        self.energy = nn.Linear(3 * shape.hidden_size, 1)
        self.cell = nn.GRUCell(2 * shape.hidden_size + shape.embedding_size, shape.hidden_size)
        self.logits = WordLogits(shape.hidden_size, shape.vocabulary_size, 1)

    def forward(self, encoder: Seq2Seq, batch: Batch, targets: Tensor) -> Scores:
        state, ahead, back = encoder.read(batch)
        packed = side_by_side(ahead, back, batch)
        memory = batch.unpack(packed).transpose(0, 1).contiguous()  # (rows, positions, 2 * hidden)
        # The energy is linear in the two states that it compares, so the encoder's share is the same at every step.
        for_state, for_memory = self.energy.weight.tensor_split([state.shape[1]], 1)
        memory_energy = batch.unpack(packed @ for_memory.T)[:, :, 0].T + self.energy.bias
        padding = batch.tokens == PAD

        targets = targets[:, : len(batch.packing.sizes)]
        guess, losses, guesses = torch.full_like(targets[:, 0], START), [], []
        for step, target in enumerate(targets.unbind(1), start=1):
            # A row has no more words to predict than it has packed tokens.
            if (rows := batch.packing.sizes[step - 1]) < len(state):
                state, guess, memory, memory_energy, padding = (
                    each[:rows] for each in (state, guess, memory, memory_energy, padding)
                )
            attention = (memory_energy + state @ for_state.T).relu().masked_fill(padding, -torch.inf).softmax(1)
            context = (attention[:, None] @ memory)[:, 0]
            state = self.cell(torch.cat([context, self.vectors(guess, batch.generator)], 1), state)
            logits = self.logits(state)[:, 0]
            losses.append(word_loss(logits, target[:rows]))
            if step < targets.shape[1] or not self.training:
                guess = likeliest(logits)
                guesses.append(guess)
        accuracy = None if self.training else mean_over_words(pad_sequence(guesses) == targets, targets)
        return Scores(mean_over_words(pad_sequence(losses), targets), accuracy)
