"""Weights with one row per cell, written so that neighbouring cells of a number learn together."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import ndtri
from torch import Tensor, nn

from qtd_ray.bits import Field
from qtd_ray.discrete.cube import Cube


def smooth_basis(field: Field, curves: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """(K, curves) shapes that a field's cells share, and (K,) how far each cell may depart from them.

    The shapes are the normal score and its square, which span every Gaussian, then cosines that fade with their
    frequency. A frequent cell, such as a spike, has the rows to learn more on its own. Unordered cells share nothing.
    """
    shapes, freedom = np.zeros((field.size, curves)), np.ones(field.size)
    if (count := field.ordered) > 2:
        mass = field.prior[:count] / field.prior[:count].sum()
        z = ndtri(np.cumsum(mass) - mass / 2)
        frequency = np.arange(1, min(count, curves - 1))
        cosines = np.cos(np.pi * np.outer((np.arange(count) + 0.5) / count, frequency)) / frequency**0.75
        shapes[:count, : 2 + len(frequency)] = np.column_stack([z, 0.3 * (z * z - 1), cosines])
        freedom[:count] = np.sqrt(mass).clip(0.1)
    return shapes, freedom


class CellWeights(nn.Module):
    """An (N, columns) matrix over the cells of ``cube``, in each field's `smooth_basis`."""

    shapes: Tensor
    freedom: Tensor

    def __init__(self, cube: Cube, columns: int, scale: float, curves: int) -> None:
        super().__init__()
        shapes, freedom = np.zeros((cube.cells, curves), np.float32), np.zeros((cube.cells, 1), np.float32)
        for field, span in zip(cube.layout.fields, cube.cell_spans, strict=True):
            shapes[span], freedom[span, 0] = smooth_basis(field, curves)
        # Saved with the weights, so that a model file does not depend on the formula above.
        self.register_buffer("shapes", torch.from_numpy(shapes))
        self.register_buffer("freedom", torch.from_numpy(freedom))
        self.own = nn.Parameter(scale * torch.randn(cube.cells, columns))
        self.shared = nn.Parameter(scale * torch.randn(len(cube.layout.fields), curves, columns))

    def forward(self, cube: Cube, dtype: torch.dtype) -> Tensor:
        shared = self.shared.to(dtype).split_with_sizes([len(stack.fields) for stack in cube.stacks])
        smooth = cube.join([torch.bmm(*pair) for pair in zip(cube.split(self.shapes.to(dtype)), shared, strict=True)])
        return torch.addcmul(smooth, self.freedom.to(dtype), self.own.to(dtype))
