"""The settings that a `TrainConfig` leaves open, from the size of the table and the device."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from qtd_ray.models.base import SMALL_TABLE, Model
from qtd_ray.training.config import TrainConfig

_PASSES_REMEMBERED = 20
"""Weight decay makes the weights an average of their updates. It reaches back this many passes through the rows."""

_FEWEST_STEPS_REMEMBERED = 20

_BUDGET_STRETCH = 8
"""A time budget buys up to this many times the default steps. Past that, a table has little more to teach."""


@dataclass(frozen=True)
class Recipe:
    """A `TrainConfig` with nothing left open.

    Attributes:
        real_share: The share of the training rows that are real. The rest are drawn from the model's prior, so that
            there are as many in all as a `SMALL_TABLE` has, or as the table had before it was thinned.
    """

    batch_size: int
    max_steps: int
    learning_rate: float
    weight_decay: float
    real_share: float

    @classmethod
    def of(cls, config: TrainConfig, model: Model, rows: int, unthinned: int = 0) -> Recipe:
        """How to train ``model`` on ``rows`` rows, which may be what is left of ``unthinned`` ones in each pass."""
        most = 1024 if model.device.type == "cpu" else 16_384
        batch_size = config.batch_size or 1 << int(np.log2(np.clip(rows / 64, 512, most) if rows >= 2000 else 256))
        topped_up = max(rows, SMALL_TABLE) if model.has_prior else rows
        real_share = rows / max(topped_up, unthinned) if model.has_prior else 1
        steps = default_steps(rows, len(model.layout.fields), real_share)
        steps = round(steps * model.step_share * (_BUDGET_STRETCH if config.time_budget else 1))
        rate = config.learning_rate or model.learning_rate
        remembered = max(_PASSES_REMEMBERED * topped_up / batch_size / model.decay_share, _FEWEST_STEPS_REMEMBERED)
        return cls(batch_size, config.max_steps or steps, rate, 1 / (rate * remembered), real_share)


def default_steps(rows: int, fields: int, real_share: float = 1.0) -> int:
    """More rows and more fields have more to teach; but past 50 fields a step costs so much that the count falls again.

    Where the prior supplies most of the rows it already knows what they teach, and half the steps will do.

    >>> [default_steps(rows, 15) for rows in (100, 1000, 30_000, 10**7)], default_steps(30_000, 1000)
    ([300, 500, 2700, 15500], 1100)
    """
    breadth = min(max(fields, 10), 2500 / fields)
    return max(300, int(round(2 * (1 + real_share) * (min(rows, 10**6) * breadth) ** 0.5, -2)))
