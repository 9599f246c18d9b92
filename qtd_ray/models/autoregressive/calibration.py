"""Calibration: a tilt of the logits that gives drawn rows the table's frequencies and regression slopes.

The loss fits each conditional law on real rows. What is left of their errors adds up along a drawn row. So many rows
are drawn together, a field at a time, and before each field is drawn its law is tilted until it has the table's
frequencies, and the table's least-squares slopes on the fields before it. The slopes are between *scores*: each field's
first feature in the pairwise model, which for a number is close to its normal score.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from qtd_ray.models.autoregressive.pairwise import Pairwise, keeps_slopes
from qtd_ray.models.autoregressive.sampler import Conditionals
from qtd_ray.models.cube import Cube
from qtd_ray.models.evidence import DeviceEvidence
from qtd_ray.models.memory import rows_at_once
from qtd_ray.models.randomness import categorical

_BLOCK_ROWS, _MOST_BLOCKS, _MOST_CELLS = 2048, 16, 1 << 26
_FEWEST_ROWS = 256
"""If the memory holds fewer drawn rows than this, their errors would be mostly chance, and nothing is done."""

_ITERATIONS = 4
_COVARIANCE_RIDGE, _VARIANCE_RIDGE = 0.001, 0.005
"""They keep a tilt small where fields are collinear, or where one follows from others and cannot move."""


class Tilt(nn.Module):
    """What calibration adds: (N, 1) to the logits of the ``cells``, and (F, F) ``slopes`` to the pairwise weights."""

    cells: Tensor
    slopes: Tensor

    def __init__(self, cube: Cube) -> None:
        super().__init__()
        self.register_buffer("cells", torch.zeros(cube.cells, 1))
        self.register_buffer("slopes", torch.zeros(len(cube.cell_spans), len(cube.cell_spans)))

    @torch.no_grad()
    def fit(
        self,
        pairwise: Pairwise,
        start: Callable[[DeviceEvidence], Conditionals],
        cells: Tensor,
        rows: int,
        generator: torch.Generator,
    ) -> None:
        """Fit the tilt in place.

        Args:
            start: Starts drawing rows that have some context, without any tilt.
            cells: (B, F) real rows. They set what to reach, and lend their context to the drawn rows.
            rows: The most rows to draw. With less than a block, nothing is done.
        """
        cube, real = pairwise.cube, cells.T.long()
        if not (blocks := min(rows // _BLOCK_ROWS, _MOST_BLOCKS, max(1, _MOST_CELLS // cube.cells // _BLOCK_ROWS))):
            return
        if (drawn_rows := rows_at_once(blocks * _BLOCK_ROWS, 20 * cube.cells, cells.device)) < _FEWEST_ROWS:
            return
        lent = real[:, torch.randint(len(cells), (drawn_rows,), generator=generator, device=cells.device)]
        drawing = [start(DeviceEvidence.of_context(cube, each)) for each in lent.split(_BLOCK_ROWS, 1)]
        frequencies, regression = cube.frequencies(real), _Regression.of(pairwise.basis[:, 0][cube.first_cell + real])
        innovations, has_slopes = self.slopes.new_zeros(lent.shape), keeps_slopes(real)
        for j, span in enumerate(cube.cell_spans):
            score, drawn, earlier = pairwise.basis[span, :1], lent[j], slice(j if has_slopes else 0)
            predicted = regression.means[j] + regression.factor[j, :j] @ innovations[:j]
            if not cube.layout.fields[j].context:
                logits = torch.cat([each.logits(j) for each in drawing], 1)
                tilt, slopes, chances = _project(logits, frequencies[span], score, innovations[earlier], predicted)
                self.slopes[j, earlier] = slopes @ regression.whitening[earlier, earlier]
                self.cells[span] = tilt - score * (self.slopes[j] @ regression.means)
                drawn = categorical(chances, generator)[0]
            for each, part in zip(drawing, drawn.split(_BLOCK_ROWS), strict=True):
                each.observe(j, part)
            innovations[j] = (score[drawn, 0] - predicted) / regression.factor[j, j]


@dataclass(frozen=True)
class _Regression:
    """Each score on those before it: scores = means + factor · innovations. ``whitening`` is the factor's inverse."""

    means: Tensor
    factor: Tensor
    whitening: Tensor

    @classmethod
    def of(cls, scores: Tensor) -> _Regression:
        identity = torch.eye(len(scores), dtype=torch.float64, device=scores.device)
        factor = torch.linalg.cholesky(scores.double().cov() + _COVARIANCE_RIDGE * identity)
        whitening = torch.linalg.solve_triangular(factor, identity, upper=False)
        return cls(scores.mean(1), factor.float(), whitening.float())


def _project(
    logits: Tensor, frequencies: Tensor, score: Tensor, innovations: Tensor, predicted: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Tilt one field's (K, B) ``logits``, by iterative scaling for the cells and Newton steps for the slopes.

    Args:
        frequencies: (K, 1) those to reach.
        score: (K, 1) the field's first feature.
        innovations: (J, B) the earlier fields' scores, whitened.
        predicted: (B,) the score that the table's regression gives each row.

    Returns:
        The (K, 1) tilt of the cells, the (J,) slopes on the innovations, and the (K, B) probabilities with both.
    """
    chances, rows = logits.softmax(0), logits.shape[1]
    tilt, slopes = torch.zeros_like(frequencies), innovations.new_zeros(len(innovations))
    wanted = frequencies - _noise(frequencies - chances, frequencies + 1 / rows)
    noise = _noise(innovations * (predicted - score[:, 0] @ chances), 1.0)[:, 0]
    for _ in range(_ITERATIONS):
        mean, square = torch.cat([score, score.square()], 1).T @ chances
        error = innovations @ (predicted - mean) / rows - noise
        curvature = ((error @ innovations).square() * (square - mean.square() + _VARIANCE_RIDGE)).mean()
        slopes += error * error.square().sum() / curvature.clamp(min=1e-30)
        chances = torch.addmm(logits + tilt, score, (slopes @ innovations)[None]).softmax(0)
        scaling = (wanted + 1 / rows) / (chances.mean(1, keepdim=True) + 1 / rows)
        tilt += scaling.log()
        chances = chances.mul_(scaling).div_(chances.sum(0))
    return tilt, slopes, chances


def _noise(errors: Tensor, scale: Tensor | float) -> Tensor:
    """(n, 1) the part of the mean of (n, B) ``errors`` that is chance, by the James–Stein estimate."""
    mean = errors.mean(1, keepdim=True)
    variance = (errors.square().mean(1, keepdim=True) - mean.square()) / errors.shape[1]
    return mean * ((variance / scale).sum() / (mean.square() / scale).sum().clamp(min=1e-30)).clamp(max=1)
