"""The pairwise model a field at a time. Each feature and product is computed once, as soon as its fields are known."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from qtd_ray.models.autoregressive.pairwise import Pairwise
from qtd_ray.models.autoregressive.sampler import sample_fields


@dataclass(frozen=True)
class _Link:
    """One field's part of the model. The inputs are in the order in which they become known.

    Attributes:
        weights: (d, n) from the n inputs that are known before this field to the coefficients of its features.
        basis: (d, K) its features.
        features: Their place among the inputs, and ``products`` that of the products which it completes.
        factors: (2, p) the inputs that those multiply.
    """

    weights: Tensor
    basis: Tensor
    features: slice
    products: slice
    factors: Tensor


@dataclass(frozen=True, eq=False)
class PairwiseChain:
    """A fitted ``model``, with the (F, F) ``slopes`` that calibration adds to it."""

    model: Pairwise
    slopes: Tensor | None = None

    @cached_property
    def weights(self) -> Tensor:
        """(M, M + P) as `Pairwise.weights`."""
        return self.model.weights if self.slopes is None else self.model.with_slopes(self.slopes)

    @cached_property
    def links(self) -> list[_Link]:
        """For each field. Products that have no weight are left out."""
        model, features = self.model, len(self.model.field)
        used = self.weights[:, features:].any(0)
        completed_by = torch.where(used, model.field[model.factors].amax(0), len(model.spans))
        order = torch.cat([model.field, completed_by]).argsort(stable=True)
        place, counts = order.argsort(), completed_by.bincount(minlength=len(model.spans)).tolist()
        links, start = [], 0
        for own, cells, count in zip(model.spans, model.cube.cell_spans, counts, strict=False):
            stop = start + own.stop - own.start
            weights, basis = self.weights[own, order[:start]], model.basis[cells, : stop - start].T.contiguous()
            factors = place[model.factors[:, order[stop : stop + count] - features]]
            links.append(_Link(weights, basis, slice(start, stop), slice(stop, stop + count), factors))
            start = stop + count
        return links

    def conditionals(self, rows: int) -> PairwiseConditionals:
        """Start drawing so many rows."""
        cells = self.model.field.new_zeros(len(self.links), rows)
        return PairwiseConditionals(self, cells, self.weights.new_empty(self.links[-1].products.stop, rows))

    def sample(self, observed: Tensor, generator: torch.Generator) -> Tensor:
        """(F, B) cells from this model alone. A cell that is ``observed`` bears only on the fields after it."""
        return sample_fields(self.conditionals(observed.shape[1]), observed, generator)


@dataclass(frozen=True)
class PairwiseConditionals:
    """Keeps the (F, B) ``cells`` that are known so far, and the ``inputs`` that they give."""

    chain: PairwiseChain
    cells: Tensor
    inputs: Tensor

    def logits(self, field: int) -> Tensor:
        model, span = self.chain.model, self.chain.model.cube.cell_spans[field]
        return self.add_to(field, model.cube.log_prior[span] + model.bias[span])

    def add_to(self, field: int, logits: Tensor) -> Tensor:
        """The field's (K, B) ``logits``, with what the fields before it add."""
        model, link = self.chain.model, self.chain.links[field]
        logits = torch.addmm(logits, link.basis.T, link.weights @ self.inputs[: link.features.start])
        return model.exclusions.add_to_field(field, logits, self.cells, model.exclusion_bias)

    def observe(self, field: int, cells: Tensor) -> None:
        link, self.cells[field] = self.chain.links[field], cells
        torch.gather(link.basis, 1, cells.expand(len(link.basis), -1), out=self.inputs[link.features])
        if link.factors.numel():
            torch.mul(*self.inputs.index_select(0, link.factors.view(-1)).chunk(2), out=self.inputs[link.products])
