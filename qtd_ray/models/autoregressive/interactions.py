"""Chooses the pairwise model's products: the pairs of features whose joint effect on a later field it has missed."""

import math

import torch
from torch import Tensor

from qtd_ray.models.autoregressive.clustering import Clustering
from qtd_ray.models.autoregressive.pairwise import Pairwise
from qtd_ray.models.memory import rows_at_once

_MOST_RANK, _MOST_FEATURES, _MOST_ROWS = 4, 96, 8192
"""The search is cubic in the features, so it takes each field's leading ones, and in a wide table fewer."""


def choose_products(model: Pairwise, cells: Tensor, clustering: Clustering | None) -> Tensor:
    """Set the ``factors`` of ``model`` from (F, B) cells. Gives (F, P) which fields each product bears on.

    A product does if its score test passes z² = 2·ln(tests), which chance alone seldom reaches in so many tests.
    """
    cells, clustering = cells[:, :_MOST_ROWS], clustering and Clustering.of(clustering.subjects[:_MOST_ROWS])
    features = model.read(cells)
    parts = cells.split(rows_at_once(cells.shape[1], 16 * model.cube.cells, cells.device), 1)
    residuals = features - torch.cat([_expected_features(model, each) for each in parts], 1)
    searched = _searched(model)
    x, field = features[searched], model.field[searched]
    apart, z2 = field[:, None] > field, x.new_zeros(len(model.spans), len(x), len(x))
    rho = clustering.correlations(x) if clustering else x.new_zeros(len(x))
    for residual, j, own_rho in zip(residuals[searched], field.tolist(), rho, strict=True):
        earlier = x * (field < j)[:, None]
        weighted = earlier * residual
        score = (weighted @ earlier.T).square() / (weighted.square() @ earlier.square().T + 1e-9)
        score = score / clustering.design_effects(own_rho * rho[:, None] * rho) if clustering else score
        z2[j] = torch.maximum(z2[j], score * apart)
    tests = int((apart.sum(1) * (field[:, None] < field).sum(1)).sum())
    excess = (z2 - 2 * math.log(max(tests, 10))).clamp(min=0).flatten(1)
    pairs = excess.sum(0).topk(min(model.factors.shape[1], excess.shape[1])).indices
    model.factors[:, : len(pairs)] = searched[torch.stack([pairs // len(x), pairs % len(x)])]
    return torch.nn.functional.pad(excess[:, pairs] > 0, (0, model.factors.shape[1] - len(pairs)))


def _expected_features(model: Pairwise, cells: Tensor) -> Tensor:
    """(M, B) the mean of each feature, given those of the (F, B) cells that are before it."""
    logits = model.cube.split(model.terms(cells, model.weights) + model.cube.log_prior)
    return model.moment(model.cube.join([each.softmax(1) for each in logits]), 1)


def _searched(model: Pairwise) -> Tensor:
    """The features of lowest rank; among equals, those that the model weighs most."""
    weights = model.weights[:, : len(model.field)].square()
    order = (weights.sum(0) + weights.sum(1)).argsort(descending=True, stable=True)
    order = order[model.rank[order].argsort(stable=True)][:_MOST_FEATURES]
    return order[model.rank[order] < _MOST_RANK]
