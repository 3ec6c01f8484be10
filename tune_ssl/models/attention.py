"""Attention by the kernels that are quick on short texts of ever-changing shapes."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

ALL_BUT_CUDNN = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def with_quick_kernels(attention: Callable[..., Any]) -> Callable[..., Any]:
    """In bf16, cuDNN builds a plan for every shape, and the CPU's backward pass is several times slower than fp32's."""

    def run(*arguments: Any, **options: Any) -> Any:
        if torch.is_autocast_enabled("cuda"):
            with sdpa_kernel(ALL_BUT_CUDNN):
                return attention(*arguments, **options)
        wide = [each.float() if getattr(each, "dtype", None) == torch.bfloat16 else each for each in arguments]
        with torch.autocast("cpu", enabled=False):
            return attention(*wide, **options)

    return run


attend = with_quick_kernels(F.scaled_dot_product_attention)
