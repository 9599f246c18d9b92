"""Seeding, and the random draws that all models share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


def generators(seeds: Sequence[int] | None, device: torch.device) -> tuple[np.random.Generator, torch.Generator]:
    """Random numbers for the host and for ``device``, both fixed by ``seeds`` if there are any."""
    rng = np.random.default_rng(seeds)
    return rng, torch.Generator(device).manual_seed(int(rng.integers(2**63)))


def stratified(rows: int, generator: torch.Generator) -> Tensor:
    """(B,) numbers that are each uniform on [0, 1), and together fall one in each B-th of it, to lower the variance."""
    strata = torch.randperm(rows, generator=generator, device=generator.device)
    quantiles = (strata + torch.rand(rows, generator=generator, device=generator.device)) / rows
    return quantiles.clamp_(max=1 - 2**-24)  # the sum can round up


def categorical(weights: Tensor, generator: torch.Generator, at_least: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Draw an index in proportion to (..., K, B) weights, by inverting their running sum.

    Where the weights sum to less than ``at_least``, the rest of it goes to the index K, meaning none.

    Returns:
        The indices and the sums of the weights, each (..., B).
    """
    running = weights.float().mT.contiguous().cumsum(-1)
    total = running[..., -1]
    scale = total if at_least is None else torch.maximum(total, at_least)
    # In (0, 1], so that neither end of the range can land on a weight of zero.
    uniform = 1 - torch.rand(total.shape, generator=generator, device=total.device)
    return torch.searchsorted(running, (uniform * scale)[..., None])[..., 0], total
