"""Each model again, from stock `torch.nn` layers on padded input, with the weights of ours."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.func import functional_call
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from tune_ssl.corpus.tokenizing import PAD, START


def stock_gru(directions, vectors, lengths):
    layer = nn.GRU(directions[0].input_size, directions[0].hidden_size, bidirectional=len(directions) == 2)
    weights = {
        f"{name}_l0{suffix}": weight
        for direction, suffix in zip(directions, ("", "_reverse"), strict=False)
        for name, weight in direction.named_parameters()
    }
    states, last = functional_call(layer, weights, (pack_padded_sequence(vectors, lengths, batch_first=True),))
    return pad_packed_sequence(states, batch_first=True)[0], torch.cat(last.unbind(), 1)


def feedforward(encoder, tokens, lengths):
    flat = encoder.vectors.table(F.pad(tokens, (0, encoder.shape.width - tokens.shape[1]))).flatten(1)
    return encoder.second(F.linear(flat, encoder.first_weight.flatten(0, 1).T, encoder.first_bias).sigmoid()).sigmoid()


def gru(encoder, tokens, lengths):
    return encoder.dense(stock_gru([encoder.gru], encoder.vectors.table(tokens), lengths)[1]).relu()


def seq2seq(encoder, tokens, lengths):
    return encoder.merge(
        stock_gru([encoder.forwards, encoder.backwards], encoder.vectors.table(tokens), lengths)[1]
    ).sigmoid()


FEATURES = {"feedforward": feedforward, "gru": gru, "seq2seq": seq2seq}


def word_losses(model, task, tokens, lengths, targets):
    encoder, head, words = task.encoder, task.head, task.encoder.shape.vocabulary_size
    if model != "seq2seq":
        logits = head.logits(FEATURES[model](encoder, tokens, lengths))[:, :, :words]
        return F.cross_entropy(logits.transpose(1, 2), targets, reduction="none", ignore_index=PAD).sum(1)
    states, last = stock_gru([encoder.forwards, encoder.backwards], encoder.vectors.table(tokens), lengths)
    state, guess, losses = encoder.merge(last), torch.full_like(lengths, START), []
    for target in targets.T:
        energy = head.energy(torch.cat([state[:, None].expand(-1, states.shape[1], -1), states], 2)).relu()
        attention = energy.masked_fill((tokens[:, : states.shape[1]] == PAD)[:, :, None], -torch.inf).softmax(1)
        state = head.cell(torch.cat([(attention * states).sum(1), head.vectors.table(guess)], 1), state)
        logits = head.logits(state)[:, 0, :words]
        losses.append(F.cross_entropy(logits, target, reduction="none", ignore_index=PAD))
        guess = logits.argmax(1)
    return torch.stack(losses).sum(0) / (targets != PAD).sum(1).clamp(min=1)
