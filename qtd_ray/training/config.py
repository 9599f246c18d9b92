"""The settings of training."""

import math
from dataclasses import dataclass
from numbers import Real


@dataclass(frozen=True)
class TrainConfig:
    """How to train. What is left open follows from the data and the device.

    Attributes:
        seed: Fixes the batches and their noise. Without a time budget, it fixes the weights on a given machine.
        time_budget: Seconds to train for at most. The learning rate's decay is fitted into them.
        max_steps: Steps to train for at most. With neither limit, the number of rows sets one.
        batch_size: Rows per step, over all workers together.
        learning_rate: AdamW's peak rate.
    """

    seed: int | None = None
    time_budget: float | None = None
    max_steps: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None

    def __post_init__(self) -> None:
        if self.seed is not None and not 0 <= self.seed < 2**63:
            raise ValueError(f"seed must be a whole number from 0 to 2^63 - 1, not {self.seed}")
        for name in "time_budget", "max_steps", "batch_size", "learning_rate":
            if (value := getattr(self, name)) is not None and not (
                isinstance(value, Real) and 0 < float(value) < math.inf
            ):
                raise ValueError(f"{name} must be a positive number, not {value!r}")
