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
_COUNTS = ["start", "earlier", "rows", "later_rows"]
"""They differ at every position. Triton would compile the kernel again for those that are 1 or a multiple of 16."""


@triton.jit(do_not_specialize=_COUNTS)
def _gru_forward(
    projected, weight, bias, gates, states, start, earlier, rows,
    HIDDEN: tl.constexpr, ROWS: tl.constexpr, UNITS: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """One position, whose packed tokens begin at `start`. Those of the position before begin at `earlier`."""
    row = (tl.program_id(1) * ROWS + tl.arange(0, ROWS))[:, None].to(tl.int64)
    unit = (tl.program_id(0) * UNITS + tl.arange(0, UNITS))[None, :]
    inside = (row < rows) & (unit < HIDDEN)
    zeros = tl.zeros((ROWS, UNITS), tl.float32)
    reset = zeros + tl.load(bias + unit, unit < HIDDEN)
    update = zeros + tl.load(bias + HIDDEN + unit, unit < HIDDEN)
    recalled = zeros + tl.load(bias + 2 * HIDDEN + unit, unit < HIDDEN)
    for first in range(0, HIDDEN * (start > 0), DEPTH):
        depth = first + tl.arange(0, DEPTH)
        left = tl.load(
            states + (earlier + row) * HIDDEN + depth[None, :], (row < rows) & (depth[None, :] < HIDDEN), 0.0
        )
        right, there = weight + unit * HIDDEN + depth[:, None], (unit < HIDDEN) & (depth[:, None] < HIDDEN)
        reset = tl.dot(left, tl.load(right, there, 0.0), reset, "ieee")
        update = tl.dot(left, tl.load(right + HIDDEN * HIDDEN, there, 0.0), update, "ieee")
        recalled = tl.dot(left, tl.load(right + 2 * HIDDEN * HIDDEN, there, 0.0), recalled, "ieee")

    x = projected + (start + row) * 3 * HIDDEN + unit
    reset = tl.sigmoid(reset + tl.load(x, inside))
    update = tl.sigmoid(update + tl.load(x + HIDDEN, inside))
    candidate = 2 * tl.sigmoid(2 * (tl.load(x + 2 * HIDDEN, inside) + reset * recalled)) - 1  # tanh
    previous = tl.load(states + (earlier + row) * HIDDEN + unit, inside & (row < start - earlier), 0.0)
    tl.store(states + (start + row) * HIDDEN + unit, candidate + update * (previous - candidate), inside)
    saved = gates + (start + row) * 4 * HIDDEN + unit
    tl.store(saved, reset, inside)
    tl.store(saved + HIDDEN, update, inside)
    tl.store(saved + 2 * HIDDEN, recalled, inside)
    tl.store(saved + 3 * HIDDEN, candidate, inside)


@triton.jit(do_not_specialize=_COUNTS)
def _gru_backward(
    from_above, weight, gates, states, carried, of_x, of_u, start, earlier, rows, later_rows,
    HIDDEN: tl.constexpr, ROWS: tl.constexpr, UNITS: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """One position, after the one behind it. `carried` holds what reaches a state past the next one's update gate."""
    row = (tl.program_id(1) * ROWS + tl.arange(0, ROWS))[:, None].to(tl.int64)
    unit = (tl.program_id(0) * UNITS + tl.arange(0, UNITS))[None, :]
    inside, goes_on = (row < rows) & (unit < HIDDEN), row < later_rows
    of_state = tl.zeros((ROWS, UNITS), tl.float32)
    for first in range(0, 3 * HIDDEN * (tl.program_id(1) * ROWS < later_rows), DEPTH):
        depth = first + tl.arange(0, DEPTH)
        later = of_u + (start + rows + row) * 3 * HIDDEN + depth[None, :]
        left = tl.load(later, goes_on & (depth[None, :] < 3 * HIDDEN), 0.0)
        right = tl.load(weight + depth[:, None] * HIDDEN + unit, (unit < HIDDEN) & (depth[:, None] < 3 * HIDDEN), 0.0)
        of_state = tl.dot(left, right, of_state, "ieee")
    of_state += tl.load(carried + row * HIDDEN + unit, inside & goes_on, 0.0)
    of_state += tl.load(from_above + (start + row) * HIDDEN + unit, inside)

    saved = gates + (start + row) * 4 * HIDDEN + unit
    reset, update = tl.load(saved, inside).to(tl.float32), tl.load(saved + HIDDEN, inside).to(tl.float32)
    recalled, candidate = tl.load(saved + 2 * HIDDEN, inside), tl.load(saved + 3 * HIDDEN, inside).to(tl.float32)
    previous = tl.load(states + (earlier + row) * HIDDEN + unit, inside & (row < start - earlier), 0.0)
    of_candidate = of_state * (1 - update) * (1 - candidate * candidate)
    of_update = of_state * (previous - candidate) * update * (1 - update)
    of_reset = of_candidate * recalled * reset * (1 - reset)
    tl.store(carried + row * HIDDEN + unit, of_state * update, inside)
    offset = (start + row) * 3 * HIDDEN + unit
    tl.store(of_x + offset, of_reset, inside)
    tl.store(of_u + offset, of_reset, inside)
    tl.store(of_x + offset + HIDDEN, of_update, inside)
    tl.store(of_u + offset + HIDDEN, of_update, inside)
    tl.store(of_x + offset + 2 * HIDDEN, of_candidate, inside)
    tl.store(of_u + offset + 2 * HIDDEN, of_candidate * reset, inside)


def _positions(sizes: list[int]) -> list[tuple[int, int, int, int]]:
    """For each position, the values of `_COUNTS`."""
    starts = [0, *itertools.accumulate(sizes)]
    return list(zip(starts, [0, *starts], sizes, [*sizes[1:], 0], strict=False))


def _grid(rows: int, hidden: int, tile: dict[str, int]) -> tuple[int, int]:
    return triton.cdiv(hidden, tile["UNITS"]), triton.cdiv(rows, tile["ROWS"])


class GruRecurrence(torch.autograd.Function):
    """One kernel for each position and pass, where the plain twin launches nine in all."""

    @staticmethod
    def forward(ctx: Any, projected: Tensor, weight: Tensor, bias: Tensor, sizes: list[int]) -> Tensor:
        hidden = weight.shape[1]
        gates, states = (projected.new_empty(len(projected), parts * hidden) for parts in (4, 1))
        tensors = projected.contiguous(), weight, bias, gates, states
        for start, earlier, rows, _ in _positions(sizes):
            _gru_forward[_grid(rows, hidden, FORWARD_TILE)](*tensors, start, earlier, rows, hidden, **FORWARD_TILE)
        ctx.save_for_backward(weight, gates, states)
        ctx.sizes = sizes
        return states

    @staticmethod
    def backward(ctx: Any, from_above: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        (weight, gates, states), sizes = ctx.saved_tensors, ctx.sizes
        hidden = weight.shape[1]
        of_x, of_u = (states.new_empty(len(states), 3 * hidden) for _ in range(2))
        carried = states.new_empty(sizes[0], hidden, dtype=torch.float32)
        tensors = from_above.contiguous(), weight, gates, states, carried, of_x, of_u
        for counts in reversed(_positions(sizes)):
            _gru_backward[_grid(counts[2], hidden, BACKWARD_TILE)](*tensors, *counts, hidden, **BACKWARD_TILE)
        return of_x, of_u[sizes[0] :].T @ before(states, sizes), of_u.sum(0), None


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
