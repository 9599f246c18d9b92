"""What every model offers: a loss for each row of cells and, once it is prepared, new rows given some evidence."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn

from qtd_ray.bits import BitLayout, Evidence

SAMPLERS = ("exact", "fast", "paper", "uniformization", "euler", "tau-leaping", "ancestral", "sde", "ode")
MAIN_SAMPLERS = SAMPLERS[:2]

SMALL_TABLE = 6000
"""A network would learn fewer rows than this by heart, so a small table is learnt mostly by the model's prior."""


@dataclass(frozen=True)
class SampleConfig:
    """How to draw rows.

    Attributes:
        sampler: One of `SAMPLERS`. The last three belong to the Gaussian baseline.
        steps: Network calls per row, for the samplers that take steps. Each has its own default.
            `fast` takes none unless asked, and leaves the whole row to the closing step.
        tolerance: The total variation that a uniformization sampler may add to the network's own error.
    """

    sampler: str = "exact"
    steps: int | None = None
    tolerance: float = 1e-3

    def __post_init__(self) -> None:
        if self.sampler not in SAMPLERS:
            raise ValueError(f"there is no sampler {self.sampler!r}; choose one of {', '.join(SAMPLERS)}")
        if self.steps is not None and self.steps < 1:
            raise ValueError(f"steps must be at least 1, not {self.steps}")
        if not 1e-9 <= self.tolerance < 1:
            raise ValueError(f"tolerance must be at least 1e-9 and below 1, not {self.tolerance}")


@dataclass(frozen=True)
class Draw:
    """Sampled rows and what they cost.

    Attributes:
        cells: (B, F) the cell of each field.
        calls: The mean number of network calls per row, without those of the closing step.
        truncated: The share of those calls at which the rates passed their bound and were scaled down.
    """

    cells: Tensor
    calls: float
    truncated: float = 0.0


class PreparedModel(Protocol):
    """A model's weights, combined and cast once into the matrices that every later call multiplies by."""

    def sample(self, evidence: Evidence, config: SampleConfig, generator: torch.Generator) -> Draw:
        """Draw one row for each row of ``evidence``, which must give every context field."""

    def nll_bound(self, cells: Tensor, draws: int, generator: torch.Generator, sampler: str = "exact") -> Tensor:
        """(B, draws) independent estimates of an upper bound on −ln q(row | its context), for (B, F) ``cells``.

        q is the law that ``sampler`` draws, which is one of `MAIN_SAMPLERS`.
        """


class Model(nn.Module, ABC):
    """A generative model of the rows of ``layout``."""

    learning_rate = 0.004
    """The peak rate that suits the method, unless the user sets one."""

    decay_share = 1.0
    """How much of the usual weight decay suits it."""

    step_share = 1.0
    """And how many of the usual steps."""

    row_bytes = 0
    """The memory that each row of a training batch takes."""

    def __init__(self, layout: BitLayout) -> None:
        super().__init__()
        self.layout = layout

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return next(self.parameters()).device

    @abstractmethod
    def forward(self, cells: Tensor, generator: torch.Generator) -> Tensor:
        """(B,) the training loss of (B, F) cells. It is `forward` because DDP averages gradients only through that.

        A row's loss depends on no other row, and its mean over the noise depends neither on the row's place in the
        batch nor on the batch's size. So the losses can be weighted, or their gradients clipped, row by row.
        """

    @abstractmethod
    def prepare(self, dtype: torch.dtype) -> PreparedModel:
        """The model at its present weights, computing in ``dtype``. Gradients flow back through it."""

    @property
    def has_prior(self) -> bool:
        """Whether `fit_prior` has fitted one."""
        return False

    def fit_prior(self, cells: Tensor, subjects: Tensor, progress: Iterable[float], generator: torch.Generator) -> None:
        """Before training, fit a simple model to (B, F) ``cells`` of (B,) ``subjects``, in steps of ``progress``."""

    def draw_prior(self, cells: Tensor, generator: torch.Generator) -> Tensor:
        """(B, F) rows from that model, which have the context of ``cells``."""
        raise NotImplementedError

    def fitted(self) -> dict[str, Tensor]:
        """What is stored with the weights but not trained with them, such as the prior, by its path."""
        weights = dict(self.named_parameters())
        return {path: each for path, each in self.state_dict().items() if path not in weights}

    def calibrate(self, cells: Tensor, rows: int, generator: torch.Generator) -> None:
        """After training, draw up to ``rows`` rows to bring each field's frequencies to those in (B, F) ``cells``."""
