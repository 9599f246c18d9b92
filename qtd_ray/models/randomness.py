"""Seeding, and the random draws that all models share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

_LONGEST_SUM, _GROUP, _FEW_WEIGHTS = 12, 8, 1 << 13


def generators(seeds: Sequence[int] | None, device: torch.device) -> tuple[np.random.Generator, torch.Generator]:
    """Random numbers for the host and for ``device``, both fixed by ``seeds`` if there are any."""
    rng = np.random.default_rng(seeds)
    return rng, torch.Generator(device).manual_seed(int(rng.integers(2**63)))


def stratified(rows: int, generator: torch.Generator) -> Tensor:
    """(B,) numbers that are each uniform on [0, 1), and together fall one in each B-th of it, to lower the variance."""
    strata = torch.randperm(rows, generator=generator, device=generator.device)
    quantiles = (strata + torch.rand(rows, generator=generator, device=generator.device)) / rows
    return quantiles.clamp_(max=1 - 2**-24)  # the sum can round up


def bernoulli_signs(shape: torch.Size, chance: Tensor | float, generator: torch.Generator) -> Tensor:
    """(D, B) signs that are each −1 with the given ``chance``, and independent within a row.

    On a CPU the random bits are most of the cost, so each sign takes only 16. The finer part of its uniform number is
    shared with the same bit of the other rows, and decides one sign in 65,536.
    """
    (bits, rows), device = shape, generator.device
    words = torch.empty(-(-bits * rows // 4), dtype=torch.int64, device=device)
    words.random_(-(2**63), None, generator=generator)
    fraction = torch.rand(bits, 1, generator=generator, device=device)
    uniform = words.view(torch.int16)[: bits * rows].view(shape).float().add_(2**15)
    return fraction.new_ones(()).copysign(uniform.sub_(chance, alpha=2**16).add_(fraction))


def categorical(weights: Tensor, generator: torch.Generator, at_least: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Draw an index in proportion to (..., K, B) weights, by inverting their running sum.

    Where the weights sum to less than ``at_least``, the rest of it goes to the index K, meaning none.
    A long running sum is slow, so of many weights a group is drawn first, and then one within it.

    Returns:
        The indices and the sums of the weights, each (..., B).
    """
    weights, size = weights.float(), weights.shape[-2]
    if size > _LONGEST_SUM and weights.numel() > _FEW_WEIGHTS:
        whole = F.pad(weights, (0, 0, 0, -size % _GROUP)) if size % _GROUP else weights
        groups = whole.unflatten(-2, (-1, _GROUP))
        group, total = categorical(groups.sum(-2), generator, at_least)
        index = group.clamp(max=groups.shape[-3] - 1)[..., None, None, :].expand_as(groups[..., :1, :, :])
        within = categorical(groups.gather(-3, index).squeeze(-3), generator)[0]
        return within.add_(group, alpha=_GROUP).clamp_(max=size), total
    running = weights.cumsum(-2)
    total = running[..., -1, :].clone()
    scale = total if at_least is None else torch.maximum(total, at_least)
    # In (0, 1], so that neither end of the range can land on a weight of zero.
    uniform = 1 - torch.rand(total.shape, generator=generator, device=total.device)
    return running.lt_((uniform * scale)[..., None, :]).sum(-2).long(), total
