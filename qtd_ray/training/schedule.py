"""When to cool the learning rate, and when to stop."""

from __future__ import annotations

import math
from dataclasses import dataclass

_WARM_UP_STEPS = 50
_STEADY_SHARE = 0.3
_PATIENCE, _LEAST_PATIENCE = 0.4, 200


@dataclass
class Schedule:
    """Warm up, hold the rate, then cool it linearly to zero at the first of the limits.

    A held-out loss that stops improving sets a limit of its own, so that a small table ends early and still cools.

    Attributes:
        max_steps: The limit in steps, if any.
        max_seconds: The limit in seconds, if any.
        stalled_at: The step at which the held-out loss was found to have stopped improving.
    """

    max_steps: int | None
    max_seconds: float | None
    step: int = 0
    seconds: float = 0.0
    best: float = math.inf
    best_step: int = 0
    stalled_at: int | None = None

    @property
    def fraction(self) -> float:
        """How much of the training is done, from 0 to 1."""
        last = self.stalled_at + self.stalled_at // 3 if self.stalled_at else None
        limits = (self.step, self.max_steps), (self.seconds, self.max_seconds), (self.step, last)
        return min(1.0, max(used / (limit or math.inf) for used, limit in limits))

    @property
    def rate(self) -> float:
        """The learning rate, as a share of its peak."""
        return min(1.0, (self.step + 1) / _WARM_UP_STEPS, (1 - self.fraction) / (1 - _STEADY_SHARE))

    def record(self, held_out: float) -> bool:
        """Note the held-out loss at the current step, and say whether it is the best so far."""
        if held_out < self.best:
            self.best, self.best_step = held_out, self.step
            return True
        waited = self.step - self.best_step >= max(_LEAST_PATIENCE, _PATIENCE * self.best_step)
        # Early on, a loss that is flat and not rising may be a plateau that the network has yet to leave.
        settled = self.fraction >= _STEADY_SHARE or held_out - self.best > 0.01 * abs(self.best)
        if waited and settled and not self.stalled_at:
            self.stalled_at = self.step
        return False
