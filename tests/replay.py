"""A CUDA graph's rules on a CPU: a step's operations are recorded once, and then repeated without its Python."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tune_ssl.training.executors import ThreadExecutor
from tune_ssl.training.graphs import proven_replay


class Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        # The first reads a value on the host, the second needs one to size its output, and the third copies one in.
        masks = operation is torch.ops.aten.index.Tensor and any(
            i is not None and i.dtype == torch.bool for i in arguments[1]
        )
        assert torch.Tag.data_dependent_output not in operation.tags, operation
        assert torch.Tag.dynamic_output_shape not in operation.tags or (
            operation is torch.ops.aten.index.Tensor and not masks
        ), operation
        assert operation is not torch.ops.aten.lift_fresh.default
        outputs = operation(*arguments, **(options or {}))
        # Detached, so that a later in-place change of a tensor's shape leaves the record alone.
        kept = [each.detach() if isinstance(each, torch.Tensor) else each for each in tree_leaves(outputs)]
        self.operations.append((operation, arguments, options or {}, kept))
        return outputs

    @torch.no_grad()
    def replay(self):
        for operation, arguments, options, outputs in self.operations:
            if operation.is_view or torch.Tag.inplace_view in operation.tags:
                continue
            for output, fresh in zip(outputs, tree_leaves(operation(*arguments, **options)), strict=True):
                if isinstance(output, torch.Tensor) and output.data_ptr() != fresh.data_ptr():
                    output.copy_(fresh)


class FixedShapeExecutor(ThreadExecutor):
    fixed_shapes = True


class ReplayExecutor(FixedShapeExecutor):
    def prepare(self, step, generator, changed):
        return proven_replay(step, recorded, generator, changed)


def recorded(step):
    with Recording() as recording:
        step()
    return recording.replay
