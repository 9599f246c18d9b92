"""The pairwise model: a log-linear law for each field given those before it, with no hidden layer.

    logits of field j = ln prior + bias + φ_j · Σ_(i<j) W_ji · φ_i(x_i) + the penalties of the exclusions

φ are a field's `features`. A few products of two earlier features, which are interactions, count among the φ_i.
The model is fitted first, by `relevance`, and is the networks' prior in two ways. The autoregressive network learns
only what it lacks, since its terms are added to the logits; and a small table is topped up with rows drawn from it.
"""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from qtd_ray.bits import Field
from qtd_ray.models.autoregressive.exclusions import Exclusions
from qtd_ray.models.cube import Cube
from qtd_ray.models.embedding import smooth_basis

_MOST_PER_FIELD, _USUAL_PER_FIELD, _FEWEST_ALLOWED, _MOST_ALLOWED = 64, 10, 512, 2048
"""The weights are a square of the features, so all the fields share an allowance of them. What is finer, or rarer, is
left to the networks. These numbers and the next set the shapes in a model file, so they change only with its format."""

_PRODUCTS_PER_FIELD, _MOST_PRODUCTS = 4, 64
_ROWS_PER_FIELD = 10


def keeps_slopes(cells: Tensor) -> bool:
    """Whether (F, B) cells are so many rows that even their weak regression slopes should be kept as they are.

    With fewer, those slopes are mostly noise, and all of them together would bring drawn rows close to the real ones.
    """
    return cells.shape[1] >= _ROWS_PER_FIELD * len(cells)


def features(field: Field, count: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The (K, count) leading principal components of the field's `smooth_basis`, and their (count,) sizes.

    Under the prior they are centred and orthonormal. A number's first is close to its normal score.
    """
    shapes, freedom = smooth_basis(field, max(count, 12) + 4)
    freest = np.argsort(-field.prior * freedom**2, kind="stable")[: 2 * _MOST_PER_FIELD]
    basis = np.hstack([shapes, (np.arange(field.size)[:, None] == freest) * freedom[freest]])
    root = np.sqrt(field.prior)[:, None]
    directions, sizes, _ = np.linalg.svd(root * (basis - field.prior @ basis), full_matrices=False)
    return (directions / root)[:, :count], sizes[:count]


def _feature_counts(fields: tuple[Field, ...]) -> NDArray[np.int64]:
    """As many as a field has cells to tell apart, or half as many in a long number; fewer if they must share."""
    wanted = np.array([max(each.size - 1 - each.ordered // 2 * (each.ordered > 16), 1) for each in fields])
    allowed = np.clip(_USUAL_PER_FIELD * len(fields), _FEWEST_ALLOWED, _MOST_ALLOWED)
    fitting = (most for most in range(1, _MOST_PER_FIELD + 1) if wanted.clip(max=most).sum() <= allowed)
    return wanted.clip(max=max(fitting, default=1))


class Pairwise(nn.Module):
    """Its M features are the fields' own, end to end. It holds buffers only: training leaves it as it was fitted.

    It computes in float32. A sharp law is a small difference of large terms, which bfloat16 would lose.

    Attributes:
        basis: (N, d) the features of each cell, padded with zeros.
        factors: (2, P) the two features of each product.
        weights: (M, M + P) the blocks W_ji, which are zero from the diagonal up; then the weights of the products.
        bias: (N, 1) for each cell.
        exclusion_bias: (R, 1) for each exclusion that has exceptions, so as to keep their rate.
        spans: Each field's features, and ``first`` (F,) the first of them.
        field: (M,) the field of each feature, ``rank`` its place there, and ``sizes`` its size.
    """

    basis: Tensor
    factors: Tensor
    weights: Tensor
    bias: Tensor
    exclusion_bias: Tensor
    field: Tensor
    rank: Tensor
    first: Tensor
    sizes: Tensor
    place: Tensor

    def __init__(self, cube: Cube) -> None:
        super().__init__()
        self.cube, self.exclusions, fields = cube, Exclusions(cube, cube.layout.exclusions), cube.layout.fields
        counts = _feature_counts(fields)
        self.spans = [slice(stop - count, stop) for stop, count in np.c_[counts.cumsum(), counts].tolist()]
        basis, sizes = np.zeros((cube.cells, counts.max()), np.float32), np.zeros(counts.sum(), np.float32)
        for each, cells, own, count in zip(fields, cube.cell_spans, self.spans, counts, strict=True):
            basis[cells, :count], sizes[own] = features(each, count)
        self.register_buffer("basis", torch.from_numpy(basis))
        products = min(_PRODUCTS_PER_FIELD * len(fields), _MOST_PRODUCTS)
        self.register_buffer("factors", torch.zeros(2, products, dtype=torch.int64))
        self.register_buffer("weights", torch.zeros(len(sizes), len(sizes) + products))
        self.register_buffer("bias", torch.zeros(cube.cells, 1))
        self.register_buffer("exclusion_bias", torch.zeros_like(self.exclusions.penalty))
        field, rank = np.repeat(np.arange(len(fields)), counts), np.concatenate([np.arange(each) for each in counts])
        place = cube.unstacked_fields.numpy()[field] * counts.max() + rank
        buffers = {"field": field, "rank": rank, "sizes": sizes, "place": place, "first": counts.cumsum() - counts}
        for name, value in buffers.items():
            self.register_buffer(name, torch.from_numpy(value), persistent=False)

    def read(self, cells: Tensor) -> Tensor:
        """(M, B) the features of (F, B) cells."""
        rows = (self.cube.first_cell + cells).index_select(0, self.field)
        return self.basis.take(rows * self.basis.shape[1] + self.rank[:, None])

    def products(self, features: Tensor) -> Tensor:
        """(P, B) from (M, B) features."""
        return features.index_select(0, self.factors[0]).mul_(features.index_select(0, self.factors[1]))

    def inputs(self, cells: Tensor) -> Tensor:
        """(M + P, B) the features of (F, B) cells, and their products."""
        return torch.cat([features := self.read(cells), self.products(features)])

    def write(self, coefficients: Tensor) -> Tensor:
        """(N, B) for each cell, the sum of its features times their (M, B) coefficients."""
        return self.cube.combine(self.basis, self.place, coefficients)

    def moment(self, probabilities: Tensor, power: int) -> Tensor:
        """(M, B) the mean of each feature to this power, when the cells have these (N, B) probabilities."""
        pairs = zip(self.cube.split(self.basis**power), self.cube.split(probabilities), strict=True)
        return self.cube.join([torch.bmm(own.mT, p) for own, p in pairs]).index_select(0, self.place)

    def with_slopes(self, slopes: Tensor) -> Tensor:
        """`weights`, with (F, F) more between the fields' first features."""
        return torch.zeros_like(self.weights).index_put_((self.first[:, None], self.first), slopes).add_(self.weights)

    def terms(self, cells: Tensor, weights: Tensor) -> Tensor:
        """(N, B) what it adds to the logits of each field, given those of the (F, B) cells that are before it."""
        return self.exclusions.add_to(self.write(weights @ self.inputs(cells)) + self.bias, cells, self.exclusion_bias)
