"""A GRU layer over packed tokens.

`nn.GRU` can't serve: on a CPU its backward pass makes a full-size gradient for every position of a packed batch.
Here only the product with the previous state is inside the loop, and everything else is done once for all tokens.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tune_ssl.models.batch import before
from tune_ssl.models.fused import Fused
from tune_ssl.models.padded import Grid

_PARAMETERS = "weight_ih", "bias_ih", "weight_hh", "bias_hh"


class PackedGru(nn.GRUCell):
    """The parameters, initial values and results of one direction of a one-layer `nn.GRU`."""

    def forward(self, inputs: Tensor, sizes: list[int] | Grid) -> Tensor:  # type: ignore[override]
        """(packed, input_size) to (packed, hidden_size): the state after each token."""
        if isinstance(sizes, Grid):
            return sizes.recur(self, inputs)
        if is_fused(inputs):
            return read_together([self], inputs[None], sizes).squeeze(0)
        return _layer(inputs, self.weight_ih, self.bias_ih, self.weight_hh, self.bias_hh, sizes)


def is_fused(inputs: Tensor) -> bool:
    return inputs.is_cuda and torch.is_autocast_enabled(inputs.device.type)


def read_together(layers: Sequence[nn.Module], inputs: Tensor, sizes: list[int]) -> Tensor:
    """Several `PackedGru`s in the launches of one: (layers, packed, input_size) to (layers, packed, hidden_size)."""
    by_name = ([getattr(each, name).bfloat16() for each in layers] for name in _PARAMETERS)
    stacked = (torch.stack(each) if len(each) > 1 else each[0][None] for each in by_name)
    return gru_layers(inputs.bfloat16(), *stacked, sizes)


def _layer(
    inputs: Tensor, input_weight: Tensor, input_bias: Tensor, weight: Tensor, bias: Tensor, sizes: list[int]
) -> Tensor:
    projected = F.linear(inputs, input_weight, input_bias)
    return _Recurrence.apply(projected, weight.to(projected.dtype), bias.to(projected.dtype), sizes)


class _Recurrence(torch.autograd.Function):
    """With x the projected input and u = weight @ previous + bias, each in three parts:

    reset, update = sigmoid(x[:2] + u[:2])
    candidate = tanh(x[2] + reset * u[2])
    state = (1 - update) * candidate + update * previous
    """

    @staticmethod
    def forward(ctx: Any, projected: Tensor, weight: Tensor, bias: Tensor, sizes: list[int]) -> Tensor:
        hidden = weight.shape[1]
        # Each token's row of `gates` starts as u, and ends as reset, update and u[2].
        gates = torch.empty_like(projected)
        candidates, states = (projected.new_empty(len(projected), hidden) for _ in range(2))
        parts = (
            *projected.split([2 * hidden, hidden], 1),
            gates,
            gates[:, : 2 * hidden],
            *gates.chunk(3, 1),
            candidates,
            states,
        )
        previous, transposed = projected.new_zeros(sizes[0], hidden), weight.T
        positions = zip(*(part.split(sizes) for part in parts), strict=True)
        for position, (x_gates, x_candidate, u, both, reset, update, u_candidate, candidate, state) in enumerate(
            positions
        ):
            previous = previous[: sizes[position]]
            if position:
                torch.addmm(bias, previous, transposed, out=u)
            else:
                u.copy_(bias)  # The first state is zero, and so is its product.
            both.add_(x_gates).sigmoid_()
            torch.addcmul(x_candidate, reset, u_candidate, out=candidate).tanh_()
            previous = torch.lerp(candidate, previous, update, out=state)
        ctx.save_for_backward(gates, candidates, states, weight)
        ctx.sizes = sizes
        return states

    @staticmethod
    def backward(ctx: Any, from_above: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        gates, candidates, states, weight = ctx.saved_tensors
        sizes, (reset, update, u_candidate) = ctx.sizes, gates.chunk(3, 1)

        # How a state moves with each part of u is known for all tokens at once.
        slopes = torch.empty_like(gates)
        by_reset, by_update, by_candidate = slopes.chunk(3, 1)
        admitted = 1 - update
        torch.sub(states, candidates, out=by_update).mul_(admitted)
        by_x_candidate = torch.ops.aten.tanh_backward(admitted, candidates)
        torch.mul(by_x_candidate, reset, out=by_candidate)
        torch.mul(by_candidate, u_candidate, out=by_reset)
        by_reset.addcmul_(by_reset, reset, value=-1)

        # From the last position back, slopes become u's gradients and pass each state's gradient to the one before.
        of_states = from_above.clone(memory_format=torch.contiguous_format)
        by_position = [part.split(sizes) for part in (of_states, slopes, update)]
        for position in reversed(range(len(sizes))):
            of_state, of_u, kept = (part[position] for part in by_position)
            of_u.view(sizes[position], 3, -1).mul_(of_state[:, None])
            if position:
                by_position[0][position - 1][: sizes[position]].addcmul_(of_state, kept).addmm_(of_u, weight)

        of_weight = slopes[sizes[0] :].T @ before(states, sizes)
        of_bias = slopes.sum(0)
        # x and u have the same gradient, but for the reset gate that only u[2] passes through.
        torch.mul(by_x_candidate, of_states, out=by_candidate)
        return slopes, of_weight, of_bias, None


def _each_layer(*arguments: Any) -> Tensor:
    *stacked, sizes = arguments
    return torch.stack([_layer(*its, sizes) for its in zip(*stacked, strict=True)])  # type: ignore[call-arg]


def _first_positions(inputs: Tensor, *others: Any) -> tuple[Any, ...]:
    *parameters, sizes = others
    return inputs[:, : sum(sizes[:4])], *parameters, sizes[:4]


gru_layers = Fused(_each_layer, "GruLayers", _first_positions)
