"""Cells as points of a Euclidean space.

A field's ordered cells lie on a *line*: each is the interval of normal scores that has its prior mass, and a row
takes a random point of it, so the coordinate is exactly standard normal. Cells with no order, such as categories
and null, are the *options* of a one-hot group. A field with both has one more option, which means "on the line".
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from qtd_ray.bits import BitLayout

HEIGHT = 1.5
"""The coordinate of a chosen option. The others are 0."""
_TAIL = 1e-6


class Space(nn.Module):
    """The coordinates of a layout: its L lines, then the M options of its G groups. It has no weights."""

    line_fields: Tensor
    last_on_line: Tensor
    levels: Tensor
    group_fields: Tensor
    skipped: Tensor
    group_of_option: Tensor
    place_of_option: Tensor
    log_prior: Tensor
    field_of_coordinate: Tensor

    def __init__(self, layout: BitLayout) -> None:
        super().__init__()
        self.fields = len(layout.fields)
        lines = {j: field.prior[: field.ordered] for j, field in enumerate(layout.fields) if field.ordered > 2}
        levels = np.ones((len(lines), 1 + max(map(len, lines.values()), default=1)), np.float32)
        for row, prior in zip(levels, lines.values(), strict=True):
            row[: len(prior)] = (np.cumsum(prior) - prior) / prior.sum()
        # The first option of a group stands for all the cells of its field's line, if there is one.
        skipped = {j: len(lines[j]) - 1 if j in lines else 0 for j in range(self.fields)}
        groups = {
            j: np.add.reduceat(field.prior, [0, *range(skipped[j] + 1, field.size)])
            for j, field in enumerate(layout.fields)
            if len(lines.get(j, ())) < field.size
        }
        options = [(g, j, k, p) for g, (j, prior) in enumerate(groups.items()) for k, p in enumerate(prior.tolist())]
        indices = {
            "line_fields": list(lines),
            "last_on_line": [skipped[j] for j in lines],
            "group_fields": list(groups),
            "skipped": [skipped[j] for j in groups],
            "group_of_option": [g for g, _, _, _ in options],
            "place_of_option": [k for _, _, k, _ in options],
            "field_of_coordinate": [*lines, *(j for _, j, _, _ in options)],
        }
        for name, values in indices.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.int64), persistent=False)
        self.register_buffer("levels", torch.from_numpy(levels), persistent=False)
        self.register_buffer("log_prior", torch.tensor([p for *_, p in options]).log()[:, None], persistent=False)
        self.lines, self.coordinates = len(lines), len(lines) + len(options)

    def embed(self, cells: Tensor, generator: torch.Generator) -> Tensor:
        """(F, B) cells as (C, B) points. A line gets pure noise where its field is in an unordered cell."""
        on_line, last = cells[self.line_fields], self.last_on_line[:, None]
        low = self.levels.gather(1, on_line * (on_line <= last))
        high = self.levels.gather(1, torch.minimum(on_line, last) + 1)
        uniform = torch.rand(low.shape, generator=generator, device=low.device)
        scores = torch.special.ndtri(torch.lerp(low, high, uniform).clamp(_TAIL, 1 - _TAIL))
        chosen = (cells[self.group_fields] - self.skipped[:, None]).clamp(min=0)
        return torch.cat([scores, HEIGHT * (chosen[self.group_of_option] == self.place_of_option[:, None])])

    def cells(self, x: Tensor) -> Tensor:
        """(C, B) points as (F, B) cells. Every point gives a legal cell."""
        scores, options = x[: self.lines], x[self.lines :]
        cells = torch.zeros(self.fields, x.shape[1], dtype=torch.int64, device=x.device)
        cells[self.line_fields] = torch.searchsorted(self.levels[:, 1:].contiguous(), torch.special.ndtr(scores))
        is_top = options == self._greatest(options)[self.group_of_option]
        chosen = self._greatest(is_top * self.place_of_option[:, None])
        cells[self.group_fields] = torch.where(chosen > 0, chosen + self.skipped[:, None], cells[self.group_fields])
        return cells

    def log_softmax(self, logits: Tensor) -> Tensor:
        """(M, B) logits, normalised within each group."""
        shifted = logits - self._greatest(logits.detach()).index_select(0, self.group_of_option)
        totals = logits.new_zeros(len(self.group_fields), logits.shape[1])
        totals = totals.index_add(0, self.group_of_option, shifted.clamp(min=-60).exp())
        return shifted - totals.log().index_select(0, self.group_of_option)

    def _greatest(self, values: Tensor) -> Tensor:
        """(M, B) to (G, B)."""
        greatest = values.new_zeros(len(self.group_fields), values.shape[1])
        groups = self.group_of_option[:, None].expand_as(values)
        return greatest.scatter_reduce_(0, groups, values, "amax", include_self=False)
