"""Attention, in the precision that is quickest on each device."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F


def in_fp32_on_a_cpu(attention: Callable[..., Any]) -> Callable[..., Any]:
    """On short texts, torch's bf16 attention has a backward pass several times as slow as that in fp32."""

    def widened(*arguments: Any, **options: Any) -> Any:
        if not torch.is_autocast_enabled("cpu"):
            return attention(*arguments, **options)
        wide = [each.float() if getattr(each, "dtype", None) == torch.bfloat16 else each for each in arguments]
        with torch.autocast("cpu", enabled=False):
            return attention(*wide, **options)

    return widened


attend = in_fp32_on_a_cpu(F.scaled_dot_product_attention)
