"""Triton kernels for the two operations that a GPU step spends most on: the GRU's recurrence and the word loss.

Each has a plain twin with the formulas, in `packed_gru` and `words`. `fused` checks one against the other before use.
"""

import itertools
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from tune_ssl.models.batch import before

_OPTIONS = {"num_warps": 4, "num_stages": 3, "enable_fp_fusion": True}
FORWARD_TILE = {"ROWS": 64, "UNITS": 32, "DEPTH": 64, **_OPTIONS}
BACKWARD_TILE = {"ROWS": 64, "UNITS": 32, "DEPTH": 128, **_OPTIONS}
WORD_TILE = {"BLOCK": 2048, **_OPTIONS}
_COUNTS = ["tokens", "start", "earlier", "rows", "later_rows"]
"""They differ at every position. Triton would compile the kernel again for those that are 1 or a multiple of 16."""


@triton.jit(do_not_specialize=_COUNTS)
def _gru_forward(
    projected, weight, input_bias, bias, gates, states, tokens, start, earlier, rows,
    HIDDEN: tl.constexpr, ROWS: tl.constexpr, UNITS: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """One position of each layer. Its packed tokens begin at `start`, and those of the one before at `earlier`."""
    layer = tl.program_id(2).to(tl.int64)
    row = (tl.program_id(1) * ROWS + tl.arange(0, ROWS))[:, None]
    unit = (tl.program_id(0) * UNITS + tl.arange(0, UNITS))[None, :]
    inside, own = (row < rows) & (unit < HIDDEN), layer * 3 * HIDDEN + unit
    token, token_before = layer * tokens + start + row, layer * tokens + earlier + row
    reset = tl.zeros((ROWS, UNITS), tl.float32)
    update = tl.zeros((ROWS, UNITS), tl.float32)
    recalled = tl.zeros((ROWS, UNITS), tl.float32)
    for first in range(0, HIDDEN * (start > 0), DEPTH):
        depth = first + tl.arange(0, DEPTH)
        left = tl.load(states + token_before * HIDDEN + depth[None, :], (row < rows) & (depth[None, :] < HIDDEN), 0.0)
        right, there = weight + own * HIDDEN + depth[:, None], (unit < HIDDEN) & (depth[:, None] < HIDDEN)
        reset = tl.dot(left, tl.load(right, there, 0.0), reset, "ieee")
        update = tl.dot(left, tl.load(right + HIDDEN * HIDDEN, there, 0.0), update, "ieee")
        recalled = tl.dot(left, tl.load(right + 2 * HIDDEN * HIDDEN, there, 0.0), recalled, "ieee")

    x, x_bias, u_bias, is_unit = projected + token * 3 * HIDDEN + unit, input_bias + own, bias + own, unit < HIDDEN
    reset = tl.sigmoid(reset + tl.load(x, inside) + tl.load(x_bias, is_unit) + tl.load(u_bias, is_unit))
    update += tl.load(x + HIDDEN, inside)
    update = tl.sigmoid(update + tl.load(x_bias + HIDDEN, is_unit) + tl.load(u_bias + HIDDEN, is_unit))
    recalled += tl.load(u_bias + 2 * HIDDEN, is_unit)
    candidate = reset * recalled + tl.load(x + 2 * HIDDEN, inside) + tl.load(x_bias + 2 * HIDDEN, is_unit)
    candidate = 2 * tl.sigmoid(2 * candidate) - 1  # tanh
    previous = tl.load(states + token_before * HIDDEN + unit, inside & (row < start - earlier), 0.0)
    tl.store(states + token * HIDDEN + unit, candidate + update * (previous - candidate), inside)
    saved = gates + token * 4 * HIDDEN + unit
    tl.store(saved, recalled, inside)
    tl.store(saved + HIDDEN, reset, inside)
    tl.store(saved + 2 * HIDDEN, update, inside)
    tl.store(saved + 3 * HIDDEN, candidate, inside)


@triton.jit(do_not_specialize=_COUNTS)
def _gru_backward(
    from_above, weight, gates, states, carried, tokens, start, earlier, rows, later_rows,
    HIDDEN: tl.constexpr, ROWS: tl.constexpr, UNITS: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """One position, after the one behind it. Its `gates` become their gradients: the first three u's, the last x's.

    `carried` holds what reaches a state past the next one's update gate.
    """
    layer = tl.program_id(2).to(tl.int64)
    row = (tl.program_id(1) * ROWS + tl.arange(0, ROWS))[:, None]
    unit = (tl.program_id(0) * UNITS + tl.arange(0, UNITS))[None, :]
    inside, goes_on = (row < rows) & (unit < HIDDEN), row < later_rows
    token, token_before = layer * tokens + start + row, layer * tokens + earlier + row
    of_state = tl.zeros((ROWS, UNITS), tl.float32)
    for first in range(0, 3 * HIDDEN * (tl.program_id(1) * ROWS < later_rows), DEPTH):
        depth = first + tl.arange(0, DEPTH)
        later = gates + (token + rows) * 4 * HIDDEN + depth[None, :]
        left = tl.load(later, goes_on & (depth[None, :] < 3 * HIDDEN), 0.0)
        right = weight + (layer * 3 * HIDDEN + depth[:, None]) * HIDDEN + unit
        of_state = tl.dot(left, tl.load(right, (unit < HIDDEN) & (depth[:, None] < 3 * HIDDEN), 0.0), of_state, "ieee")
    carry = carried + (row * tl.num_programs(2) + layer) * HIDDEN + unit
    of_state += tl.load(carry, inside & goes_on, 0.0)
    of_state += tl.load(from_above + token * HIDDEN + unit, inside)

    saved = gates + token * 4 * HIDDEN + unit
    recalled, reset = tl.load(saved, inside), tl.load(saved + HIDDEN, inside).to(tl.float32)
    update = tl.load(saved + 2 * HIDDEN, inside).to(tl.float32)
    candidate = tl.load(saved + 3 * HIDDEN, inside).to(tl.float32)
    previous = tl.load(states + token_before * HIDDEN + unit, inside & (row < start - earlier), 0.0)
    of_candidate = of_state * (1 - update) * (1 - candidate * candidate)
    tl.debug_barrier()  # Another thread may read the entry that this one writes.
    tl.store(carry, of_state * update, inside)
    tl.store(saved, of_candidate * reset, inside)
    tl.store(saved + HIDDEN, of_candidate * recalled * reset * (1 - reset), inside)
    tl.store(saved + 2 * HIDDEN, of_state * (previous - candidate) * update * (1 - update), inside)
    tl.store(saved + 3 * HIDDEN, of_candidate, inside)


def _positions(sizes: list[int]) -> list[tuple[int, int, int, int, int]]:
    """For each position, the values of `_COUNTS`."""
    starts = [0, *itertools.accumulate(sizes)]
    return list(zip(itertools.repeat(starts[-1]), starts, [0, *starts], sizes, [*sizes[1:], 0]))


def _grid(states: Tensor, rows: int, tile: dict[str, int]) -> tuple[int, int, int]:
    return triton.cdiv(states.shape[2], tile["UNITS"]), triton.cdiv(rows, tile["ROWS"]), len(states)


class GruLayers(torch.autograd.Function):
    """One kernel for each position and pass of all the layers, where the plain twin launches nine for each layer."""

    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        input_weight: Tensor,
        input_bias: Tensor,
        weight: Tensor,
        bias: Tensor,
        sizes: list[int],
    ) -> Tensor:
        hidden = weight.shape[2]
        gates, states = (inputs.new_empty(*inputs.shape[:2], parts * hidden) for parts in (4, 1))
        tensors = inputs @ input_weight.mT, weight, input_bias, bias, gates, states
        for *counts, _ in _positions(sizes):
            _gru_forward[_grid(states, counts[3], FORWARD_TILE)](*tensors, *counts, hidden, **FORWARD_TILE)
        ctx.save_for_backward(inputs, input_weight, weight, gates, states)
        ctx.sizes = sizes
        return states

    @staticmethod
    def backward(ctx: Any, from_above: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, input_weight, weight, gates, states), sizes = ctx.saved_tensors, ctx.sizes
        hidden = weight.shape[2]
        carried = states.new_empty(sizes[0], len(states) * hidden, dtype=torch.float32)
        # In `gates`, u's last part comes first, so that x and u share the other two.
        tensors = from_above.contiguous(), weight.roll(hidden, 1), gates, states, carried
        for counts in reversed(_positions(sizes)):
            _gru_backward[_grid(states, counts[3], BACKWARD_TILE)](*tensors, *counts, hidden, **BACKWARD_TILE)
        of_x, sums = gates[:, :, hidden:], gates.sum(1)
        of_weight = gates[:, sizes[0] :, : 3 * hidden].mT @ before(states, sizes)
        of_hidden = (each.roll(-hidden, 1) for each in (of_weight, sums[:, : 3 * hidden]))
        return of_x @ input_weight, of_x.mT @ inputs, sums[:, hidden:], *of_hidden, None


@triton.jit
def _word_loss_forward(logits, targets, log_totals, losses, words, BLOCK: tl.constexpr):
    """One row, in one pass: the sum of exponentials is rescaled whenever a larger logit turns up."""
    row = tl.program_id(0).to(tl.int64)
    highest, total = -float("inf"), 0.0
    for first in range(0, words, BLOCK):
        word = first + tl.arange(0, BLOCK)
        values = tl.load(logits + row * words + word, word < words, -float("inf")).to(tl.float32)
        higher = tl.maximum(highest, tl.max(values))
        total = total * tl.exp(highest - higher) + tl.sum(tl.exp(values - higher))
        highest = higher
    log_total = highest + tl.log(total)
    tl.store(log_totals + row, log_total)
    tl.store(losses + row, log_total - tl.load(logits + row * words + tl.load(targets + row)))


@triton.jit
def _word_loss_backward(logits, targets, log_totals, from_above, words, BLOCK: tl.constexpr):
    """One block of a row. Its logits become their gradient."""
    row, word = tl.program_id(0).to(tl.int64), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    probabilities = tl.exp(tl.load(logits + row * words + word, word < words) - tl.load(log_totals + row))
    gradient = (probabilities - (word == tl.load(targets + row))) * tl.load(from_above + row)
    tl.store(logits + row * words + word, gradient, word < words)


class WordLoss(torch.autograd.Function):
    """Three passes over the logits and no second tensor of their size. The backward pass overwrites them."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Tensor) -> Tensor:
        logits, targets = logits.contiguous(), targets.contiguous()
        log_totals, losses = (torch.empty_like(targets, dtype=torch.float32) for _ in range(2))
        _word_loss_forward[(targets.numel(),)](logits, targets, log_totals, losses, logits.shape[-1], **WORD_TILE)
        ctx.save_for_backward(logits, targets, log_totals)
        return losses

    @staticmethod
    def backward(ctx: Any, from_above: Tensor) -> tuple[Tensor, None]:
        logits, targets, log_totals = ctx.saved_tensors
        grid = targets.numel(), triton.cdiv(words := logits.shape[-1], WORD_TILE["BLOCK"])
        _word_loss_backward[grid](logits, targets, log_totals, from_above.contiguous(), words, **WORD_TILE)
        return logits.detach(), None
