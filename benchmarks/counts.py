"""The operations and bytes of a GPU's training step for the thesis's stages, counted on a CPU.

python -m benchmarks.counts --data DIR [--models gru] [--list]

The step takes the GPU's branches and shapes, and Triton's launches are noted in place of being run. An operation's
bytes are those of its inputs and outputs. Views are free.
"""

import argparse
import contextlib
from collections import Counter
from collections.abc import Iterator
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from triton.runtime import JITFunction

from tests.helpers import in_precision, pair_of, training_of
from tests.replay import FixedShapeExecutor
from tune_ssl.corpus.dataset import Dataset, Datasets
from tune_ssl.corpus.options import DataOptions
from tune_ssl.corpus.sources import load_corpus
from tune_ssl.models import kernels
from tune_ssl.models.fused import Fused
from tune_ssl.spec.settings import Settings
from tune_ssl.stages.stage import Stage
from tune_ssl.training.config import Hardware

FREE = ("empty", "new_empty", "_unsafe_view", "detach")
LOOKUPS = ("embedding", "index", "index_select", "gather")
"""They read as much of their first argument as they write."""


class Count(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.operations, self.bytes = Counter[str](), Counter[str]()

    def note(self, name: str, size: int) -> None:
        self.operations[name] += 1
        self.bytes[name] += size

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        outputs, name = operation(*arguments, **options or {}), operation.overloadpacket.__name__
        if not operation.is_view and not name.startswith(FREE):
            read = [] if name.startswith(("new_", "zeros", "full")) else (*arguments, (options or {}).get("mat2"))
            read = (outputs, *arguments[1:]) if name in LOOKUPS else read
            written = (arguments[0], *arguments[2:4]) if name.startswith("_fused_adam") else outputs
            self.note(name, sum(_bytes(each) for each in tree_leaves((read, written)) if torch.is_tensor(each)))
        return outputs

    def launch(self, kernel: JITFunction, *arguments: object, **options: object) -> None:
        """A recurrence's launch touches its position's rows of each packed tensor, and all of the others."""
        named, size = dict(zip(kernel.arg_names, arguments, strict=False)), 0.0
        for name, tensor in ((name, each) for name, each in named.items() if torch.is_tensor(each)):
            by_row = "rows" in named and not name.endswith(("weight", "bias"))
            is_rewritten = "backward" in kernel.__name__ and name in ("logits", "gates", "carried")
            size += tensor.nbytes * (named["rows"] / tensor.shape[-2] if by_row else 1) * (1 + is_rewritten)
        self.note(kernel.__name__, int(size))


def _bytes(tensor: torch.Tensor) -> int:
    """A dimension that is only broadcast takes none."""
    sizes = [size for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if stride]
    return torch.Size(sizes).numel() * tensor.element_size()


@contextlib.contextmanager
def as_on_a_gpu(count: Count, fused: bool) -> Iterator[None]:
    def choose(self: Fused, *arguments: object) -> object:
        return getattr(kernels, self.name).apply if fused else self.plain

    with (
        mock.patch.object(torch.Tensor, "is_cuda", True),
        mock.patch.object(Fused, "__call__", lambda self, *arguments: choose(self)(*arguments)),
        mock.patch.object(JITFunction, "run", lambda kernel, *each, **options: count.launch(kernel, *each)),
    ):
        yield


def count_step(stage: Stage, dataset: Dataset, fused: bool) -> Count:
    with contextlib.closing(training_of(in_precision(stage, "bf16"), dataset, FixedShapeExecutor())) as training:
        next(steps := training.learners[0].epoch_steps(0))()
        learn = next(steps)
        with as_on_a_gpu(count := Count(), fused), count:
            learn()
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", required=True, help="a folder as `tune-ssl --data` takes")
    parser.add_argument("--models", nargs="+", default=["feedforward", "gru", "seq2seq"])
    parser.add_argument("--list", action="store_true", help="each kind of operation too")
    options = parser.parse_args()
    datasets = Datasets(load_corpus(DataOptions(options.data)))
    print(f"| Stage | Operations | without Triton | MB | without Triton |\n|{'---|' * 5}")
    for model in options.models:
        dataset = datasets.for_settings(settings := Settings(model=model))
        for stage in pair_of(settings, dataset, Hardware("cuda", "bf16"))[:2]:
            counts = [count_step(stage, dataset, fused) for fused in (True, False)]
            cells = [each.operations.total() for each in counts] + [round(each.bytes.total() / 1e6) for each in counts]
            print(f"| `{model}`, {stage.name} | {' | '.join(f'{each:,}' for each in cells)} |", flush=True)
            if options.list:
                kinds = counts[0].bytes.most_common()
                print(*(f"{counts[0].operations[name]} {name} {size / 1e6:.0f}" for name, size in kinds), sep=", ")


if __name__ == "__main__":
    main()
