"""Which device and precision this machine trains with."""

import warnings

import torch

from tune_ssl.errors import InputError
from tune_ssl.training.config import Hardware


def gpu_memories(device: str = "auto") -> list[int]:
    """The bytes of each GPU to train on. One that torch can't use is refused, since the CPU is no fair stand-in."""
    if device == "cpu":
        return []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The error below says the same.
        try:
            cards = [torch.cuda.get_device_properties(number) for number in range(torch.cuda.device_count())]
        except RuntimeError as error:
            cause = str(error).partition("\n")[0].partition(". Please")[0].rstrip(".")
            raise InputError(
                f"torch {torch.__version__} can't use this machine's GPU: {cause}. Update the driver to one for CUDA "
                f"{torch.version.cuda}, or install the build of torch for the CUDA version that nvidia-smi shows. "
                "--device cpu trains without the GPU."
            ) from error
    if device == "cuda" and not cards:
        cause = "sees none here" if torch.version.cuda else "is a build without CUDA"
        raise InputError(f"--device cuda needs a GPU, and torch {torch.__version__} {cause}. Leave the option out.")
    return [card.total_memory for card in cards]


def detect(precision: str = "auto", device: str = "auto") -> Hardware:
    """`auto` takes bf16 only where instructions for it exist. Emulated, it is slower than fp32."""
    if device != "cpu" and torch.cuda.is_available():
        device, has_bf16 = "cuda", torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        device, has_bf16 = "cpu", torch.cpu._is_avx512_bf16_supported()
    return Hardware(device, ("bf16" if has_bf16 else "fp32") if precision == "auto" else precision)


def is_out_of_memory(error: Exception) -> bool:
    """Whether memory ran out. Only torch's GPU allocator has an error class for that; others say it in words."""
    words = "out of memory", "ALLOC_FAILED", "can't allocate memory"
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(each in str(error) for each in words)
