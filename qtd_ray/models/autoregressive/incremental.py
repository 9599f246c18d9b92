"""The autoregressive network a field at a time, with its first layer cached.

That layer is a sum of one term for each field, so observing a field adds one line of a table to it. Whatever many rows
share is computed once: the evidence, a field's few patterns of noisy bits, and the first few fields' cells.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from qtd_ray.models.autoregressive.pairwise_chain import PairwiseChain
from qtd_ray.models.autoregressive.sampler import score_fields
from qtd_ray.models.cube import Cube
from qtd_ray.models.graphs import Tensors, replayed
from qtd_ray.models.layers import GatedBlocks, inverse_rms

_LONGEST_LOW_PRECISION_SUM = 48
"""The first layer of a row with more fields is summed in float32. Up to here, bfloat16 loses about 1% of it."""


@dataclass(frozen=True, eq=False)
class Chain:
    """The weights, as tables. The first layer is kept `GatedBlocks.lifted`, so its width is W = 3·width.

    Attributes:
        read: (N, W) what each cell adds to the first layer.
        start: (1, W) the first field's query.
        turns: (F − 1, W) the change from each field's query to the next one's.
        write: (N, width) from the last layer to the correction of each cell's logit.
    """

    cube: Cube
    read: Tensor
    start: Tensor
    turns: Tensor
    backbone: GatedBlocks
    write: Tensor
    pairwise: PairwiseChain

    def reading(self, logits: Tensor, beliefs: Tensor, cases: Tensor | None) -> Reading:
        """From the (N, P) ``logits`` and ``beliefs`` of the fields' own evidence, with ``cases`` as in `Reading`."""
        cube, surprise = self.cube, beliefs - self.cube.prior.to(beliefs.dtype)
        if cases is None:
            first = torch.addmm(self.start, surprise.T, self.read)
        else:
            stacks = zip(cube.split(surprise), cube.split(self.read), strict=True)
            terms = cube.join([own.mT @ read for own, read in stacks])
            lines = cases.T + logits.shape[1] * cube.unstacked_fields
            first = F.embedding_bag(lines, terms, mode="sum").add_(self.start)
        first = first.float() if len(cube.cell_spans) > _LONGEST_LOW_PRECISION_SUM else first
        return Reading(self, logits + self.pairwise.model.bias, beliefs, first, cases)


@dataclass(frozen=True)
class Reading(Tensors):
    """Evidence as the network has read it, for any number of draws.

    Attributes:
        logits: (N, P) each field's own, in each of P cases, and ``beliefs`` their softmax.
        first: (B, W) the first layer; or (1, W) if there is one case.
        cases: (F, B) the case of each field of each row. None if there is one case, or one for each row.
    """

    chain: Chain
    logits: Tensor
    beliefs: Tensor
    first: Tensor
    cases: Tensor | None

    def __call__(self, rows: int) -> _Conditionals:
        """Start drawing so many rows."""
        return _Conditionals(self, rows)

    @replayed
    def nats(self, cells: Tensor) -> Tensor:
        """(B,) −ln q of (F, B) ``cells``, at the cost of drawing them."""
        return score_fields(self(cells.shape[1]), cells, frozenset(self.chain.cube.layout.drawn))


class _Conditionals:
    """While few prefixes are possible, the first layer has a line for each of them, and rows hold their numbers."""

    def __init__(self, reading: Reading, rows: int) -> None:
        self.reading, self.chain, self.pairwise = reading, reading.chain, reading.chain.pairwise.conditionals(rows)
        self.first, self.rows = reading.first, rows
        self.prefix = self.pairwise.cells.new_zeros(rows) if len(self.first) < rows else None

    def logits(self, field: int) -> Tensor:
        chain, cases, span = self.chain, self.reading.cases, self.chain.cube.cell_spans[field]
        own = self.reading.logits[span] if cases is None else self.reading.logits[span].index_select(1, cases[field])
        h = chain.backbone.from_lifted(self.first.to(chain.write.dtype))
        logits = torch.addcmul(own, (chain.write[span] @ h.T).float(), inverse_rms(h).T.float())
        return self.pairwise.add_to(field, logits if self.prefix is None else logits.index_select(1, self.prefix))

    def observe(self, field: int, cells: Tensor) -> None:
        self.pairwise.observe(field, cells)
        if field == len(self.chain.turns):
            return
        span, cases, dtype = self.chain.cube.cell_spans[field], self.reading.cases, self.first.dtype
        read = self.chain.read[span]
        # The field's expected term gives way to that of its cell.
        shift = torch.addmm(self.chain.turns[field], self.reading.beliefs[span].T, read, alpha=-1).to(dtype)
        if self.prefix is not None and 2 * len(self.first) * len(read) <= self.rows:
            self.first = (self.first[:, None] + (read + shift)).flatten(0, 1)
            self.prefix = cells.add(self.prefix, alpha=len(read))
            return
        if len(shift) * len(read) <= self.rows:
            lines = cells if cases is None else cells.add(cases[field], alpha=len(read))
            change = (shift[:, None] + read).flatten(0, 1).index_select(0, lines)
        else:
            change = read.index_select(0, cells) + (shift if cases is None else shift.index_select(0, cases[field]))
        self.first = change.add_(self.first if self.prefix is None else self.first.index_select(0, self.prefix))
        self.prefix = None
