"""Which device and precision this machine trains with."""

import torch

from tune_ssl.training.config import Hardware


def detect(precision: str = "auto") -> Hardware:
    """`auto` takes bf16 only where instructions for it exist. Emulated, it is slower than fp32."""
    if torch.cuda.is_available():
        device, has_bf16 = "cuda", torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        device, has_bf16 = "cpu", torch.cpu._is_avx512_bf16_supported()
    return Hardware(device, ("bf16" if has_bf16 else "fp32") if precision == "auto" else precision)


def is_out_of_memory(error: Exception) -> bool:
    """Whether memory ran out. Only torch's GPU allocator has an error class for that; others say it in words."""
    words = "out of memory", "ALLOC_FAILED", "can't allocate memory"
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(each in str(error) for each in words)
