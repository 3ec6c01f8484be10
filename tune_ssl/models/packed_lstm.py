"""An LSTM layer over packed tokens, built like the GRU of `packed_gru` and for the same reason."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tune_ssl.models.batch import before
from tune_ssl.models.padded import Grid


class PackedLstm(nn.LSTMCell):
    """The parameters, initial values and results of one direction of a one-layer `nn.LSTM`."""

    def forward(self, inputs: Tensor, sizes: list[int] | Grid) -> Tensor:  # type: ignore[override]
        """(packed, input_size) to (packed, hidden_size): the state after each token."""
        if isinstance(sizes, Grid):
            return sizes.recur(self, inputs)
        projected = F.linear(inputs, self.weight_ih, self.bias_ih + self.bias_hh)
        return _Recurrence.apply(projected, self.weight_hh.to(projected.dtype), sizes)


class _Recurrence(torch.autograd.Function):
    """With u = projected input + weight @ previous state, in four parts:

    admit, forget, show = sigmoid(u[0], u[1], u[3])
    cell = forget * previous cell + admit * tanh(u[2])
    state = show * tanh(cell)
    """

    @staticmethod
    def forward(ctx: Any, projected: Tensor, weight: Tensor, sizes: list[int]) -> Tensor:
        hidden, transposed, gates = weight.shape[1], weight.T, projected.clone()
        cells, squashed, states = (projected.new_empty(len(projected), hidden) for _ in range(3))
        parts = gates, gates[:, : 2 * hidden], *gates.chunk(4, 1), cells, squashed, states
        previous_cell = previous = states[:0]
        for position, (u, both, admit, forget, candidate, show, cell, tanh, state) in enumerate(
            zip(*(part.split(sizes) for part in parts), strict=True)
        ):
            if position:
                u.addmm_(previous[: sizes[position]], transposed)
            both.sigmoid_()
            torch.mul(admit, candidate.tanh_(), out=cell)
            if position:
                cell.addcmul_(forget, previous_cell[: sizes[position]])
            previous_cell, previous = cell, torch.mul(show.sigmoid_(), torch.tanh(cell, out=tanh), out=state)
        ctx.save_for_backward(gates, cells, squashed, states, weight)
        ctx.sizes = sizes
        return states

    @staticmethod
    def backward(ctx: Any, from_above: Tensor) -> tuple[Tensor, Tensor, None]:
        gates, cells, squashed, states, weight = ctx.saved_tensors
        sizes, (admit, forget, candidate, show), aten = ctx.sizes, gates.chunk(4, 1), torch.ops.aten
        first, hidden = sizes[0], weight.shape[1]

        # How the cell moves with the first three parts of u, and the state with the fourth, is known for all at once.
        slopes = torch.empty_like(gates)
        by_admit, by_forget, by_candidate, by_show = slopes.chunk(4, 1)
        aten.sigmoid_backward(candidate, admit, grad_input=by_admit)
        by_forget[:first].zero_()
        aten.sigmoid_backward(before(cells, sizes), forget[first:], grad_input=by_forget[first:])
        aten.tanh_backward(admit, candidate, grad_input=by_candidate)
        aten.sigmoid_backward(squashed, show, grad_input=by_show)

        # From the last position back, slopes become u's gradients. A cell's gradient starts as the state's slope.
        of_states, of_cells = (
            from_above.clone(memory_format=torch.contiguous_format),
            aten.tanh_backward(show, squashed),
        )
        parts = of_states, of_cells, slopes, slopes[:, : 3 * hidden].unflatten(1, (3, hidden)), by_show, forget
        later = None
        for of_state, of_cell, of_u, of_three, of_show, kept in reversed(
            list(zip(*(part.split(sizes) for part in parts), strict=True))
        ):
            if later:
                of_state[: len(later[0])].addmm_(later[0], weight)
            of_cell.mul_(of_state)
            if later:
                of_cell[: len(later[0])].addcmul_(*later[1:])
            of_three.mul_(of_cell[:, None])
            of_show.mul_(of_state)
            later = of_u, of_cell, kept
        return slopes, slopes[first:].T @ before(states, sizes), None
