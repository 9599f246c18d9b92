"""A bit layout on a device: from noisy bits to beliefs about cells, and from those beliefs back to bits.

Both directions are a product with one 0/1 matrix per field, which says which cells have each bit set and
which have it clear. Fields of equal width are stacked, so a row of any length takes a few batched products.
Their cells, padded to the largest field of the stack, make the N rows of every per-cell tensor. Context fields have
stacks of their own, after those of the fields that are drawn.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from qtd_ray.bits import BitLayout

NEVER = -1e4
"""The log of zero, kept finite so that sums and differences of it stay numbers."""


@dataclass(frozen=True)
class Stack:
    """The fields of one bit width, by their numbers, each padded to ``size`` cells."""

    fields: tuple[int, ...]
    width: int
    size: int
    context: bool


class Cube(nn.Module):
    """The hypercube of a layout. It has no weights, and is a module so that it moves with the model.

    Attributes:
        cells: N.
        cell_spans: Each field's rows in a per-cell tensor.
        prior: (N, 1) each cell's frequency, and 0 for padding.
        position: (N, 1) where an ordered cell lies along its field, between 0 and 1; and −1 for any other.
        first_cell: (F, 1) where each field's rows start.
        stacked_fields: (F,) the fields in the order of the stacks.
    """

    prior: Tensor
    log_prior: Tensor
    position: Tensor
    first_cell: Tensor
    is_context: Tensor
    field_of_cell: Tensor
    field_of_bit: Tensor
    place_of_bit: Tensor
    words: Tensor
    stacked_bits: Tensor
    unstacked_bits: Tensor
    stacked_fields: Tensor
    unstacked_fields: Tensor
    matches: Tensor

    def __init__(self, layout: BitLayout) -> None:
        super().__init__()
        self.layout = layout
        fields = layout.fields
        widths = np.array([field.width for field in fields])
        members = defaultdict(list)
        for j, field in enumerate(fields):
            members[field.context, field.width].append(j)
        self.stacks = [
            Stack(tuple(js), width, max(fields[j].size for j in js), context)
            for (context, width), js in sorted(members.items())
        ]
        padded = {j: stack.size for stack in self.stacks for j in stack.fields}
        starts = dict(zip(padded, np.cumsum([0, *padded.values()]).tolist(), strict=False))
        self.cells = sum(padded.values())
        self.cell_spans = [slice(starts[j], starts[j] + field.size) for j, field in enumerate(fields)]

        log_prior, words = np.full((self.cells, 1), NEVER, np.float32), np.zeros(self.cells, np.int32)
        prior, position = np.zeros_like(log_prior), np.full_like(log_prior, -1)
        for field, span in zip(fields, self.cell_spans, strict=True):
            prior[span, 0] = field.prior
            position[span][: field.ordered, 0] = (np.arange(field.ordered) + 0.5) / max(field.ordered, 1)
            log_prior[span, 0] = np.log(field.prior / field.prior.max())
            words[span] = field.codes @ (1 << np.arange(field.width))
        codes = [words[starts[j] : starts[j] + size, None] >> np.arange(widths[j]) & 1 for j, size in padded.items()]
        stacked_bits = np.concatenate([np.r_[layout.spans[j]] + half for j in padded for half in (0, layout.bits)])
        buffers = {
            "prior": prior,
            "log_prior": log_prior,
            "position": position,
            "words": words,
            "first_cell": np.array([[span.start] for span in self.cell_spans]),
            "is_context": layout.is_context[:, None].copy(),
            "field_of_cell": np.repeat(list(padded), list(padded.values())),
            "field_of_bit": np.repeat(np.arange(len(fields)), widths),
            "place_of_bit": np.concatenate([np.arange(width, dtype=np.int32) for width in widths])[:, None],
            "stacked_bits": stacked_bits,
            "unstacked_bits": np.argsort(stacked_bits),
            "stacked_fields": np.array(list(padded)),
            "unstacked_fields": np.argsort(list(padded)),
            "matches": np.concatenate([np.hstack([code, 1 - code]).ravel() for code in codes]).astype(np.float32),
        }
        for name, value in buffers.items():
            self.register_buffer(name, torch.from_numpy(value), persistent=False)
        self._cast: dict[tuple[torch.device, torch.dtype], list[tuple[Tensor, Tensor]]] = {}

    def split(self, per_cell: Tensor) -> list[Tensor]:
        """(N, B) as one (fields, K, B) view per stack."""
        parts = per_cell.split_with_sizes([len(stack.fields) * stack.size for stack in self.stacks])
        return [part.view(len(s.fields), s.size, -1) for part, s in zip(parts, self.stacks, strict=True)]

    def join(self, parts: Sequence[Tensor]) -> Tensor:
        """One (fields, K, B) tensor per stack as (N, B)."""
        return torch.cat([part.flatten(0, 1) for part in parts])

    def combine(self, vectors: Tensor, place: Tensor, coefficients: Tensor) -> Tensor:
        """(N, B) for each field, a linear combination of its own vectors.

        Args:
            vectors: (N, d) up to d of them for each field, over its cells.
            place: (n,) of each vector that is in use: d times its field's place in the stacks, plus its column.
            coefficients: (n, B) for those.
        """
        fields, rows = len(self.cell_spans), coefficients.shape[1]
        padded = coefficients.new_zeros(fields * vectors.shape[1], rows).index_copy_(0, place, coefficients)
        parts = padded.view(fields, vectors.shape[1], rows).split_with_sizes([len(s.fields) for s in self.stacks])
        return self.join([torch.bmm(*pair) for pair in zip(self.split(vectors), parts, strict=True)])

    def signs(self, cells: Tensor) -> Tensor:
        """(F, B) cells as (D, B) bits of ±1."""
        words = self.words.take(self.first_cell + cells).index_select(0, self.field_of_bit)
        return (words >> self.place_of_bit & 1) * 2.0 - 1

    def frequencies(self, cells: Tensor) -> Tensor:
        """(N, 1) the share of the (F, B) ``cells`` that each cell has."""
        return (self.first_cell + cells).flatten().bincount(minlength=self.cells)[:, None] / cells.shape[1]

    def logits(self, llr: Tensor, log_weights: Tensor | None) -> list[Tensor]:
        """Each field's log posterior given its own bits and evidence alone: ln prior − u · Hamming + ln weight.

        Args:
            llr: (D, B) each bit's log-likelihood ratio for being set: u·y for a noisy bit.
            log_weights: (N, B) further evidence for each cell.
        """
        # Only mismatches are counted, so likely cells have logits near 0, where bfloat16 is precise.
        costs = torch.cat([llr, -llr]).clamp_(max=0).index_select(0, self.stacked_bits)
        parts = costs.split_with_sizes([2 * stack.width * len(stack.fields) for stack in self.stacks])
        logits = [
            torch.baddbmm(log_prior, match, part.view(len(match), match.shape[2], -1))
            for (log_prior, match), part in zip(self._constants(llr), parts, strict=True)
        ]
        if log_weights is None:
            return logits
        return [own + weights for own, weights in zip(logits, self.split(log_weights.to(llr.dtype)), strict=True)]

    def bit_masses(self, probabilities: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """P(bit is set) and P(bit is clear), each (D, B). Summed apart, so that a tiny one keeps its precision."""
        constants = self._constants(probabilities[0])
        masses = self.join([torch.bmm(match.mT, p) for (_, match), p in zip(constants, probabilities, strict=True)])
        is_set, is_clear = masses.index_select(0, self.unstacked_bits).chunk(2)
        return is_set, is_clear

    def _constants(self, like: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Each stack's (fields, K, 1) log prior and (fields, K, 2·width) matches, in the precision of ``like``."""
        key = like.device, like.dtype
        if key not in self._cast:
            with torch.inference_mode(False):  # training may use what sampling has cached
                shapes = [(len(stack.fields), stack.size, 2 * stack.width) for stack in self.stacks]
                parts = self.matches.to(like).split_with_sizes([int(np.prod(shape)) for shape in shapes])
                matches = [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]
                self._cast[key] = list(zip(self.split(self.log_prior.to(like)), matches, strict=True))
        return self._cast[key]
