"""Fits the pairwise model by automatic relevance determination (MacKay): the rows set the prior's strength.

Each weight has a Gaussian prior, whose spread σ is a product of scales: one for its pair of fields, and one for each
of its two features. The scales maximise the marginal likelihood, in Laplace's approximation with a diagonal Hessian h.
With W = σ·V, the weights and the scales together minimise

    nats of the rows + ½·Σ V² + ½·Σ ln(1 + h·σ²).

The last term is the price of a weight's freedom. A pair that explains less than it costs gets a scale of 0, and a
strong pair is hardly shrunk, however many unrelated columns there are. Where a subject has several rows, each
weight's h is divided by its design effect, and its two terms are multiplied by it.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from qtd_ray.models.adam import AdamW
from qtd_ray.models.autoregressive.clustering import Clustering
from qtd_ray.models.autoregressive.interactions import choose_products
from qtd_ray.models.autoregressive.pairwise import Pairwise, keeps_slopes
from qtd_ray.models.graphs import Graphs, replayed
from qtd_ray.models.layers import take_rows
from qtd_ray.models.memory import rows_at_once

_BATCH_ROWS, _LEARNING_RATE, _WARM_UP_STEPS = 1024, 0.1, 10
_HESSIAN_STEPS = 10
"""The Hessian moves slowly, so it is measured once in this many steps."""

_PRODUCTS_FROM = 0.4
"""The products are chosen after this share of the steps, when the pairs have explained what they can."""

_LINEAR_SPREAD = 0.3
"""The least σ between the first features of two fields, if the table `keeps_slopes`. Those weights are what a
regression estimates, and this is wide enough to leave a weak one as the rows have it."""


class _Unknowns(nn.Module):
    """What is optimised.

    Attributes:
        unit: V.
        pair_scales: (F, F) and ``product_scales`` (F, P). They may have either sign, so that they can reach 0.
        log_scales: (2, M) for each feature, where it is written and where it is read.
        log_gains: (F, 1) a factor on all the terms of a field. One that others nearly determine needs large ones.
        has_product: (F, P) which products bear on each field.
    """

    def __init__(self, model: Pairwise, linear_spread: float) -> None:
        super().__init__()
        self.field, self.sizes, self.first, first = model.field, model.sizes, model.first, model.rank == 0
        fields, features, products = len(model.spans), len(model.field), model.factors.shape[1]
        self.earlier = (self.field[:, None] > self.field).float()
        self.least_variance = (linear_spread * (first[:, None] & first)).square() + 1e-12
        self.has_product = model.bias.new_zeros(fields, products, dtype=torch.bool)
        self.unit = nn.Parameter(torch.zeros_like(model.weights))
        self.pair_scales = nn.Parameter(torch.full((fields, fields), 0.1))
        self.product_scales = nn.Parameter(torch.full((fields, products), 0.1))
        self.log_scales = nn.Parameter(torch.zeros(2, features))
        self.log_gains = nn.Parameter(torch.zeros(fields, 1))
        self.intercepts = nn.Parameter(torch.zeros(features, 1))
        self.cell_bias = nn.Parameter(torch.zeros_like(model.bias))
        self.exclusion_bias = nn.Parameter(torch.zeros_like(model.exclusion_bias))

    def prior(self) -> tuple[Tensor, Tensor]:
        """(M, M + P) σ, and the (M, 1) gains that it includes."""
        written, read = self.sizes * self.log_scales.exp()
        pairs = take_rows(take_rows(self.pair_scales.T, self.field).T * read, self.field) * written[:, None]
        pairs = torch.addcmul(self.least_variance, pairs, pairs).sqrt() * self.earlier
        products = take_rows(self.product_scales * self.has_product, self.field) * written[:, None]
        gains = take_rows(self.log_gains.mul(0.3).exp(), self.field)  # a gain moves much, so it learns slowly
        return torch.cat([pairs, products], 1) * gains, gains

    def penalty(self, design_effects: Tensor) -> Tensor:
        """−ln of the Gaussian priors of V and of all that is not one of the scales that can reach 0."""
        own = design_effects.diagonal()
        scales = [(self.unit, design_effects), (self.log_scales, 2 * own), (self.log_gains, 4 * own[self.first, None])]
        biases = [(self.intercepts, 0.1), (self.cell_bias, 1), (self.exclusion_bias, 0.1)]
        terms: list[tuple[Tensor, Tensor | float]] = [*scales, *biases]
        return torch.stack([(precision * each.square()).sum() for each, precision in terms]).sum() / 2

    @torch.no_grad()
    def store(self, model: Pairwise) -> None:
        spread, gains = self.prior()
        model.weights.copy_(spread * self.unit)
        model.bias.copy_(model.write(gains * self.intercepts) + self.cell_bias)
        model.exclusion_bias.copy_(self.exclusion_bias)


@torch.enable_grad()
def fit_pairwise(
    model: Pairwise,
    cells: Tensor,
    progress: Iterable[float],
    generator: torch.Generator,
    clustering: Clustering | None = None,
) -> None:
    """Fit ``model`` in place to (F, B) ``cells``, by one step for each share of the work that ``progress`` gives."""
    batch_rows = min(cells.shape[1], _BATCH_ROWS)
    batch_rows = rows_at_once(batch_rows, 28 * model.cube.cells + 20 * len(model.field), cells.device)
    unknowns = _Unknowns(model, _LINEAR_SPREAD * keeps_slopes(cells)).to(cells.device)
    descent, graphs, searched = _Descent(model, unknowns, cells, batch_rows), Graphs(cells.device), False
    design_effects = _design_effects(model, cells, clustering)
    for step, fraction in enumerate(progress):
        if searching := fraction >= _PRODUCTS_FROM and not searched:
            unknowns.store(model)
            unknowns.has_product.copy_(choose_products(model, cells, clustering))
            design_effects, searched = _design_effects(model, cells, clustering), True
        descent.optimizer.learning_rate.fill_(_LEARNING_RATE * min(1, (step + 1) / _WARM_UP_STEPS, 2 * (1 - fraction)))
        with graphs:
            descent.step(design_effects, searching or step % _HESSIAN_STEPS == 0, generator)
    unknowns.store(model)


class _Descent:
    """Adam on the ``unknowns``, with batches of (F, B) ``cells``."""

    def __init__(self, model: Pairwise, unknowns: _Unknowns, cells: Tensor, batch_rows: int) -> None:
        self.model, self.unknowns, self.cells, self.batch_rows = model, unknowns, cells, batch_rows
        self.optimizer, self.hessian = AdamW((0.0, list(unknowns.parameters()))), torch.zeros_like(model.weights)

    @replayed
    def step(self, design_effects: Tensor, measures_hessian: bool, generator: torch.Generator) -> None:
        model, unknowns, cube, rows = self.model, self.unknowns, self.model.cube, self.cells.shape[1]
        batch = self.cells[:, torch.randperm(rows, generator=generator, device=generator.device)[: self.batch_rows]]
        inputs, (spread, gains) = model.inputs(batch), unknowns.prior()
        logits = model.write(torch.addmm(gains * unknowns.intercepts, spread * unknowns.unit, inputs))
        logits = model.exclusions.add_to(logits + (cube.log_prior + unknowns.cell_bias), batch, unknowns.exclusion_bias)
        log_probability = cube.join([each.log_softmax(1) for each in cube.split(logits)])
        if measures_hessian:
            chances = log_probability.detach().exp()
            variances = (model.moment(chances, 2) - model.moment(chances, 1).square()).clamp_(min=0)
            self.hessian.copy_(variances @ inputs.square().T * (rows / self.batch_rows / design_effects))
        nats = -log_probability.gather(0, cube.first_cell + batch).sum(0).mean() * rows
        freedom = torch.log1p(self.hessian * spread.square()) * design_effects
        (nats + unknowns.penalty(design_effects) + freedom.sum() / 2).backward()
        self.optimizer.step()


def _design_effects(model: Pairwise, cells: Tensor, clustering: Clustering | None) -> Tensor:
    """(M, M + P) that of each weight."""
    if clustering is None:
        return model.weights.new_ones(()).expand_as(model.weights)
    correlations = clustering.correlations(model.inputs(cells))
    return clustering.design_effects(correlations[: len(model.field), None] * correlations)
