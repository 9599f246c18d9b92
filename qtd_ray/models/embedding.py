"""Input and output embeddings of cells, in a basis in which the neighbouring cells of a number learn together."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import ndtri
from torch import Tensor, nn

from qtd_ray.bits import Field
from qtd_ray.models.cube import Cube
from qtd_ray.models.layers import take_rows


def smooth_basis(field: Field, curves: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """(K, curves) shapes that a field's cells share, and (K,) how far each cell may depart from them.

    The shapes are the normal score and its square, which span every Gaussian, then cosines that fade with their
    frequency. Under weight decay these sizes are a prior: a sharp peak costs little, and a wiggle that fits a few rows
    costs much. A cell may depart further if it is frequent or its field has few. Unordered cells share nothing.
    """
    shapes, freedom = np.zeros((field.size, curves)), np.ones(field.size)
    if (count := field.ordered) > 2:
        mass = field.prior[:count] / field.prior[:count].sum()
        z = ndtri(np.cumsum(mass) - mass / 2)
        frequency = np.arange(1, min(count, curves - 1))
        cosines = np.cos(np.pi * np.outer((np.arange(count) + 0.5) / count, frequency)) / frequency**0.9
        shapes[:count, : 2 + len(frequency)] = np.column_stack([2 * z, 0.6 * (z * z - 1), cosines])
        freedom[:count] = np.minimum(1, mass + (8 / count) ** 2)
    return shapes, freedom


class CellEmbedding(nn.Module):
    """For each cell of ``cube``, a vector by which a network reads it and one by which it scores it."""

    shapes: Tensor
    freedom: Tensor

    def __init__(self, cube: Cube, width: int, curves: int) -> None:
        super().__init__()
        fields = cube.layout.fields
        shapes, freedom = np.zeros((cube.cells, curves), np.float32), np.zeros((cube.cells, 1), np.float32)
        for field, span in zip(fields, cube.cell_spans, strict=True):
            shapes[span], freedom[span, 0] = smooth_basis(field, curves)
        # Saved with the weights, so that a model file does not depend on the formula above.
        self.register_buffer("shapes", torch.from_numpy(shapes))
        self.register_buffer("freedom", torch.from_numpy(freedom))
        scale = (torch.arange(2 * width) < width) / len(fields) ** 0.5  # it writes nothing at first
        self.own = nn.Parameter(scale * torch.randn(cube.cells, len(scale)))
        self.shared = nn.Parameter(scale * torch.randn(len(fields), curves, len(scale)))
        # Free of decay, so that a field which others determine can be sharp, and one that is noise can be flat.
        self.log_gain = nn.Parameter(torch.zeros(len(fields), 1))
        self.bias = nn.Parameter(torch.zeros(cube.cells, 1))

    def prepare(self, cube: Cube, dtype: torch.dtype) -> list[Tensor]:
        """The (N, width) input embeddings, the (N, width) output embeddings, and the (N, 1) output bias."""
        shared = self.shared.to(dtype).split_with_sizes([len(stack.fields) for stack in cube.stacks])
        smooth = cube.join([torch.bmm(*pair) for pair in zip(cube.split(self.shapes.to(dtype)), shared, strict=True)])
        weights = torch.addcmul(smooth, self.freedom.to(dtype), self.own.to(dtype))
        read, write = weights.chunk(2, dim=1)
        gain = take_rows((self.log_gain / 2).exp(), cube.field_of_cell).to(dtype)
        return [read.contiguous(), gain * write, self.bias.to(dtype)]
