"""Calibration: a tilt of the logits that brings each field's drawn frequencies to the table's.

The loss fits each conditional law on real rows. What is left of their errors adds up along a drawn row.
"""

import torch
from torch import Tensor

from qtd_ray.bits import Evidence
from qtd_ray.models.base import Model, SampleConfig
from qtd_ray.models.cube import Cube
from qtd_ray.models.layers import compute_dtype

_BLOCK_ROWS = 2048
_FEWEST_BLOCKS, _MOST_BLOCKS = 4, 128
"""Fewer would add more noise than they take away."""


@torch.no_grad()
def fit_tilt(
    tilt: Tensor, model: Model, sampler: str, cube: Cube, cells: Tensor, rows: int, generator: torch.Generator
) -> None:
    """Fit ``tilt`` in place, by one Robbins–Monro step for each block of drawn rows.

    Args:
        tilt: (N, 1) what ``model`` adds to the logits of the cells of ``cube`` when it samples by ``sampler``.
        cells: (B, F) real rows. They set the frequencies to reach, and lend their context to the drawn rows.
        rows: The most rows to draw.
    """
    wanted, blocks = cube.frequencies(cells.T), min(rows // _BLOCK_ROWS, _MOST_BLOCKS)
    tilt.zero_()
    for k in range(blocks if blocks >= _FEWEST_BLOCKS else 0):
        some = cells[torch.randint(len(cells), (_BLOCK_ROWS,), generator=generator, device=cells.device)]
        prepared = model.prepare(compute_dtype(model.device, _BLOCK_ROWS))
        drawn = prepared.sample(Evidence.of_context(model.layout, some.cpu().numpy()), SampleConfig(sampler), generator)
        tilt += 2 / (k + 2) * (wanted - cube.frequencies(drawn.cells.T)) / (wanted + 4 / _BLOCK_ROWS)
