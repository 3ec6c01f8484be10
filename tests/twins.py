"""Each model again, from stock `torch.nn` layers on padded input, with the weights of ours."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.func import functional_call
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from tune_ssl.corpus.tokenizing import PAD, START


def stock(kind, layers, vectors, lengths):
    """`layers` holds each layer's directions. Gives the top states, and its last ones."""
    first = layers[0][0]
    module = kind(first.input_size, first.hidden_size, len(layers), bidirectional=len(layers[0]) == 2)
    weights = {
        f"{name}_l{number}{suffix}": weight
        for number, directions in enumerate(layers)
        for direction, suffix in zip(directions, ("", "_reverse"), strict=False)
        for name, weight in direction.named_parameters()
    }
    states, last = functional_call(module, weights, (pack_padded_sequence(vectors, lengths, batch_first=True),))
    last = last if kind is nn.GRU else last[0]
    return pad_packed_sequence(states, batch_first=True)[0], torch.cat(last[-len(layers[0]) :].unbind(), 1)


def highest(states, lengths):
    return states.masked_fill((torch.arange(states.shape[1]) >= lengths[:, None])[:, :, None], -torch.inf).amax(1)


def feedforward(encoder, tokens, lengths):
    flat = encoder.vectors.table(F.pad(tokens, (0, encoder.shape.width - tokens.shape[1]))).flatten(1)
    features = F.linear(flat, encoder.first_weight.flatten(0, 1).T, encoder.first_bias).sigmoid()
    return nn.Sequential(*(each for layer in (encoder.second, *encoder.upper) for each in (layer, nn.Sigmoid())))(
        features
    )


def gru(encoder, tokens, lengths):
    layers = [[layer] for layer in (encoder.gru, *encoder.upper)]
    return encoder.dense(stock(nn.GRU, layers, encoder.vectors.table(tokens), lengths)[1]).relu()


def seq2seq_states(encoder, tokens, lengths):
    layers = [[layer.forwards, layer.backwards] for layer in (encoder, *encoder.upper)]
    return stock(nn.GRU, layers, encoder.vectors.table(tokens), lengths)


def seq2seq(encoder, tokens, lengths):
    return encoder.merge(seq2seq_states(encoder, tokens, lengths)[1]).sigmoid()


def bag(encoder, tokens, lengths):
    return encoder.vectors.table(tokens).sum(1) / lengths[:, None].sqrt()


def lstm(encoder, tokens, lengths):
    states, last = stock(nn.LSTM, [[layer] for layer in encoder.stack], encoder.vectors.table(tokens), lengths)
    return torch.cat([last, states.sum(1) / lengths[:, None], highest(states, lengths)], 1)


def cove(encoder, tokens, lengths):
    vectors = encoder.vectors.table(tokens[:, : lengths[0]])
    states, _ = stock(nn.LSTM, [[layer.forwards, layer.backwards] for layer in encoder.stack], vectors, lengths)
    return highest(encoder.reader(torch.cat([vectors, states], 2)).relu(), lengths)


def elmo(encoder, tokens, lengths):
    def mirrored(states):
        return torch.stack(
            [torch.cat([row[:length].flip(0), row[length:]]) for row, length in zip(states, lengths, strict=True)]
        )

    ahead = back = encoder.project(encoder.vectors.table(tokens[:, : lengths[0]]))
    layers = [torch.cat([ahead, back], 2)]
    for forwards, backwards in zip(encoder.forwards, encoder.backwards, strict=True):
        ahead = stock(nn.LSTM, [[forwards]], ahead, lengths)[0]
        back = mirrored(stock(nn.LSTM, [[backwards]], mirrored(back), lengths)[0])
        layers.append(torch.cat([ahead, back], 2))
    return highest(encoder.reader(encoder.scale * torch.stack(layers, 3) @ encoder.mix.softmax(0)).relu(), lengths)


def transformer(encoder, tokens, causal):
    states = encoder.project(encoder.vectors.table(tokens)) + encoder.positions.weight[: tokens.shape[1]]
    later = torch.ones(tokens.shape[1], tokens.shape[1], dtype=torch.bool).triu(1) if causal else None
    for block in encoder.blocks:
        size, (norm, widen, _, narrow) = states.shape[2], block.dense
        layer = nn.TransformerEncoderLayer(size, block.heads, 4 * size, 0, "gelu", batch_first=True, norm_first=True)
        ours = {"self_attn.in_proj_": block.queries_keys_values, "self_attn.out_proj.": block.mix}
        ours |= {"norm1.": block.norm, "norm2.": norm, "linear1.": widen, "linear2.": narrow}
        weights = {start + name: each for start, module in ours.items() for name, each in module.named_parameters()}
        states = functional_call(layer, weights, (states, later, tokens == PAD))
    return encoder.norm(states)


def gpt(encoder, tokens, lengths):
    return transformer(encoder, tokens, causal=True)[torch.arange(len(lengths)), lengths - 1]


def bert(encoder, tokens, lengths):
    return transformer(encoder, F.pad(tokens, (1, 0), value=START), causal=False)[:, 0]


FEATURES = {each.__name__: each for each in (feedforward, gru, seq2seq, bag, lstm, cove, elmo, gpt, bert)}


def word_losses(model, task, tokens, lengths, targets):
    encoder, head, words = task.encoder, task.head, task.encoder.shape.vocabulary_size
    if model != "seq2seq":
        logits = head.logits(FEATURES[model](encoder, tokens, lengths))[:, :, :words]
        return F.cross_entropy(logits.transpose(1, 2), targets, reduction="none", ignore_index=PAD).sum(1)
    states, last = seq2seq_states(encoder, tokens, lengths)
    state, guess, losses = encoder.merge(last), torch.full_like(lengths, START), []
    for target in targets.T:
        energy = head.energy(torch.cat([state[:, None].expand(-1, states.shape[1], -1), states], 2)).relu()
        attention = energy.masked_fill((tokens[:, : states.shape[1]] == PAD)[:, :, None], -torch.inf).softmax(1)
        state = head.cell(torch.cat([(attention * states).sum(1), head.vectors.table(guess)], 1), state)
        logits = head.logits(state)[:, 0, :words]
        losses.append(F.cross_entropy(logits, target, reduction="none", ignore_index=PAD))
        guess = logits.argmax(1)
    return torch.stack(losses).sum(0) / (targets != PAD).sum(1).clamp(min=1)
