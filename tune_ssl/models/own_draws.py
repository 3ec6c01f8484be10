"""Dropout from a stage's own generator, inside code that asks torch for it."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from tune_ssl.models.attention import attend
from tune_ssl.models.vectors import dropout


class OwnDraws(TorchFunctionMode):
    """The global generator would unpair the arms. A mode holds for one thread, so stages can run side by side."""

    def __init__(self, generator: torch.Generator):
        super().__init__()
        self._generator = generator

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any = (), options: dict[str, Any] | None = None
    ) -> Any:
        if function is F.dropout:
            function = self._dropout
        elif function is F.scaled_dot_product_attention:
            function = self._attention
        return function(*arguments, **options or {})

    def _dropout(self, values: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
        return dropout(values, p * training, self._generator)

    def _attention(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attn_mask: Tensor | None = None,
        dropout_p: float = 0,
        **more: Any,
    ) -> Tensor:
        if attn_mask is not None and attn_mask.is_floating_point() and query.is_cuda:
            attn_mask = attn_mask.to(query.dtype)
        if not dropout_p:
            return attend(query, key, value, attn_mask, **more)
        # The fused kernels take no generator.
        key, value = (each.repeat_interleave(query.shape[1] // each.shape[1], 1) for each in (key, value))
        with torch.autocast(query.device.type, enabled=False):
            scores = query.float() @ key.float().mT * (more.get("scale") or query.shape[-1] ** -0.5)
            if more.get("is_causal"):
                attn_mask = torch.ones_like(scores[0, 0], dtype=torch.bool).tril()
            if attn_mask is not None:
                scores = scores + attn_mask if attn_mask.is_floating_point() else scores.where(attn_mask, -1e9)
            return dropout(scores.softmax(-1), dropout_p, self._generator) @ value.float()
