"""The settings that a `TrainConfig` leaves open, from the size of the table and the device."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from qtd_ray.models.base import Model
from qtd_ray.training.config import TrainConfig

_BUDGET_STRETCH = 8
"""A time budget buys up to this many times the default steps. Past that, a table has little more to teach."""


@dataclass(frozen=True)
class Recipe:
    """A `TrainConfig` with nothing left open.

    Attributes:
        weight_decay: A prior of fixed strength, so it falls as the rows grow.
        detail_decay: For a small table, further decay of `Model.detail_weights`. It keeps the rows from being
            memorised; applied to every weight, it would shrink plain correlations by a quarter too.
    """

    batch_size: int
    max_steps: int
    learning_rate: float
    weight_decay: float
    detail_decay: float

    @classmethod
    def of(cls, config: TrainConfig, model: Model, rows: int) -> Recipe:
        """How to train ``model`` on a table of ``rows`` rows."""
        most = 1024 if model.device.type == "cpu" else 16_384
        batch_size = 1 << int(np.log2(np.clip(rows / 64, 512, most) if rows >= 2000 else 256))
        steps = default_steps(rows, len(model.layout.fields)) * (_BUDGET_STRETCH if config.time_budget else 1)
        decay = model.decay_share * 9000 / (rows + 400)
        return cls(
            config.batch_size or batch_size,
            config.max_steps or steps,
            config.learning_rate or model.learning_rate * min(max(decay, 1), 9) ** 0.5,
            weight_decay=min(decay, 1.0),
            detail_decay=2.3 * max(decay - 1, 0),
        )


def default_steps(rows: int, fields: int) -> int:
    """More rows and more fields have more to teach; but past 50 fields a step costs so much that the count falls again.

    >>> [default_steps(rows, 15) for rows in (100, 1000, 30_000, 10**7)], default_steps(30_000, 1000)
    ([400, 700, 4100, 23500], 1700)
    """
    breadth = min(max(fields, 10), 2500 / fields)
    return max(400, int(round(6.08 * (min(rows, 10**6) * breadth) ** 0.5, -2)))
