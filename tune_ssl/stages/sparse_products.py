"""A sparse matrix whose products with dense ones are torch's, which take a third of the time of SciPy's."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse

from tune_ssl.background import end_if_abandoned


class FastSparse(sparse.csr_array):
    """Those products are nearly all of the work of a logistic regression with many classes."""

    def __matmul__(self, other: Any) -> Any:
        end_if_abandoned()
        if not (isinstance(other, np.ndarray) and other.ndim == 2 and other.dtype == self.dtype):
            return super().__matmul__(other)
        arrays = self.indices, np.ascontiguousarray(other), self.indptr, self.data
        columns, dense, starts, values = map(torch.from_numpy, arrays)
        return F.embedding_bag(
            columns, dense, starts, mode="sum", per_sample_weights=values, include_last_offset=True
        ).numpy()

    def __rmatmul__(self, other: Any) -> Any:
        return (self._transposed @ other.T).T

    @cached_property
    def _transposed(self) -> "FastSparse":
        return FastSparse(self.T)
