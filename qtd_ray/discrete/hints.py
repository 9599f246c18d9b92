"""Random evidence about training rows, so that one model learns every conditional law.

A set or range is made by parting a field's cells at random, without looking at the row, and telling which part the
row is in. Its likelihood is then exactly the part's indicator, as it is for a condition that a user states.
"""

import math

import torch
from torch import Tensor

from qtd_ray.bits import FREE
from qtd_ray.discrete.cube import NEVER, Cube
from qtd_ray.discrete.denoiser import Clues


def random_hints(cube: Cube, cells: Tensor, generator: torch.Generator) -> Clues:
    """Clues that hold for (F, B) ``cells``: some values, and one or two sets or ranges."""
    fields, rows = cells.shape

    def uniform(*shape: int) -> Tensor:
        return torch.rand(*shape, rows, generator=generator, device=cells.device)

    # Users observe a few fields, to set a scenario, or nearly all, to impute: so does the arcsine law.
    observed = uniform(fields) < (uniform() * math.pi / 2).sin().square()
    hinted = ~observed & (uniform(fields) < uniform() * 3 / fields)
    first, second, sort = uniform(3, fields).index_select(1, cube.field_of_cell)
    in_range = (cube.position > first).float() + ((cube.position > second) & (sort < 0.65))  # one cut or two
    part = torch.where((cube.position < 0) | (sort < 0.15), 3.0 + (uniform(cube.cells) < first), in_range)
    own_part = part.gather(0, cube.first_cell + cells).index_select(0, cube.field_of_cell)
    excluded = (part != own_part) & hinted.index_select(0, cube.field_of_cell)
    return Clues.observing(cube, torch.where(observed, cells, FREE), NEVER * excluded)
