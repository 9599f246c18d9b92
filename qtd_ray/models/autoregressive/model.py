"""The autoregressive model: q(x | evidence) = Π_j q(x_j | x_1, …, x_(j−1), evidence).

A field's own evidence already gives a belief π about its cells. The `pairwise` model adds its terms to the log π of the
field that is next, and the network, which reads the beliefs of all fields, adds a correction. Drawing a field makes its
belief certain and changes no other, so the first layer is updated for that field alone, and a field costs one pass of
the backbone however long the row is.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor, nn

from qtd_ray.bits import FREE, Evidence
from qtd_ray.models.autoregressive.calibration import Tilt
from qtd_ray.models.autoregressive.clustering import Clustering
from qtd_ray.models.autoregressive.exclusions import Exclusions
from qtd_ray.models.autoregressive.incremental import Chain, Reading
from qtd_ray.models.autoregressive.pairwise import Pairwise
from qtd_ray.models.autoregressive.pairwise_chain import PairwiseChain
from qtd_ray.models.autoregressive.relevance import fit_pairwise
from qtd_ray.models.autoregressive.resampling import sample_given
from qtd_ray.models.autoregressive.sampler import Conditionals
from qtd_ray.models.base import Draw, Model, SampleConfig
from qtd_ray.models.cube import Cube
from qtd_ray.models.embedding import CellEmbedding
from qtd_ray.models.evidence import DeviceEvidence, random_evidence
from qtd_ray.models.graphs import replayed
from qtd_ray.models.layers import Backbone, GatedBlocks, compute_dtype, normalize, sums_before
from qtd_ray.models.memory import rows_at_once


class Autoregressive(Model):
    """The weights. Alone they are the sampler `fast`; given noisy bits as evidence, they are QTD's closing step."""

    def __init__(self, cube: Cube, width: int, depth: int) -> None:
        super().__init__(cube.layout)
        self.cube = cube
        self.embedding = CellEmbedding(self.cube, width, curves=16)
        self.queries = nn.Parameter(0.5 * torch.randn(len(cube.layout.fields), width, 1))
        self.backbone = Backbone(width, depth)
        self.row_bytes = 48 * cube.cells + 24 * len(cube.layout.fields) * width * (1 + depth)
        self.pairwise, self.tilt = Pairwise(cube), Tilt(cube)
        self.look_ahead = Exclusions(cube, (each for each in cube.layout.exclusions if len(each.cells) > 1), min)

    def forward(self, cells: Tensor, generator: torch.Generator) -> Tensor:
        prepared, cells = self.prepare(compute_dtype(self.device, len(cells))), cells.T.long().contiguous()
        return prepared.nats(cells, random_evidence(self.cube, cells, generator))

    def prepare(self, dtype: torch.dtype) -> PreparedAutoregressive:
        return self.untilted(dtype).tilted(self.tilt)

    def untilted(self, dtype: torch.dtype) -> PreparedAutoregressive:
        """As `prepare`, but not calibrated."""
        read, write, bias = self.embedding.prepare(self.cube, dtype)
        queries, backbone = self.queries[..., 0].to(dtype), self.backbone.prepare(dtype)
        return PreparedAutoregressive(
            self.cube, read, queries, backbone, write, bias, PairwiseChain(self.pairwise), self.look_ahead
        )

    @property
    def has_prior(self) -> bool:
        return bool(self.pairwise.bias.any())

    def fit_prior(self, cells: Tensor, subjects: Tensor, progress: Iterable[float], generator: torch.Generator) -> None:
        fit_pairwise(self.pairwise, cells.T.long().contiguous(), progress, generator, Clustering.of(subjects))

    def draw_prior(self, cells: Tensor, generator: torch.Generator) -> Tensor:
        observed = torch.where(self.cube.is_context, cells.T.long(), FREE).contiguous()
        return PairwiseChain(self.pairwise).sample(observed, generator).T

    @torch.no_grad()
    def calibrate(self, cells: Tensor, rows: int, generator: torch.Generator) -> None:
        prepared = self.untilted(compute_dtype(self.device, rows))

        def start(context: DeviceEvidence) -> Conditionals:
            return prepared.reading(context.context(self.cube))(len(context))

        self.tilt.fit(self.pairwise, start, cells, rows, generator)


@dataclass(frozen=True, eq=False)
class PreparedAutoregressive:
    """The model as plain matrices.

    Attributes:
        read: (N, width) what each cell adds to the first layer.
        queries: (F, width) added to the first layer, to tell the backbone which field is next.
        write: (N, width) from the last layer to the correction of each cell's logit, with ``bias`` (N, 1).
        look_ahead: The exclusions as they bear on the first of their fields, when the later ones are given.
    """

    cube: Cube
    read: Tensor
    queries: Tensor
    backbone: GatedBlocks
    write: Tensor
    bias: Tensor
    pairwise: PairwiseChain
    look_ahead: Exclusions

    def tilted(self, tilt: Tilt) -> PreparedAutoregressive:
        """This model, calibrated."""
        return replace(self, bias=self.bias + tilt.cells, pairwise=replace(self.pairwise, slopes=tilt.slopes))

    @torch.inference_mode()
    def sample(self, evidence: Evidence, config: SampleConfig, generator: torch.Generator) -> Draw:
        """There is one way to sample, so ``config`` is not read."""
        told = DeviceEvidence.of(self.cube, evidence[:1] if evidence.is_shared else evidence)
        context = told if evidence.is_empty else told.context(self.cube)
        return Draw(sample_given(self.reading, self.cube, told, context, len(evidence), generator).T, calls=0)

    @torch.inference_mode()
    def nll_bound(self, cells: Tensor, draws: int, generator: torch.Generator, sampler: str = "exact") -> Tensor:
        """The likelihood is exact, so every estimate is the same."""
        cells = cells.T.long().contiguous()
        context = DeviceEvidence.of_context(self.cube, cells).context(self.cube)
        return self.reading(context).nats(cells)[:, None].expand(-1, draws)

    def encode(self, evidence: DeviceEvidence) -> tuple[Tensor, Tensor, Tensor]:
        """Before any field is drawn: the (N, B) logits to correct, the (N, B) beliefs, and the (B, width) first layer.

        The first layer is 0 where nothing is known.
        """
        logits, beliefs = self._beliefs(evidence)
        return logits, beliefs, (beliefs - self.cube.prior.to(beliefs.dtype)).T @ self.read

    def _beliefs(self, evidence: DeviceEvidence) -> tuple[Tensor, Tensor]:
        logits = self.cube.logits(evidence.known.to(self.read.dtype), evidence.log_weights)
        beliefs = self.cube.join([each.softmax(1) for each in logits])
        return self.cube.join(logits).add_(self.bias.to(beliefs.dtype)), beliefs

    def nats(self, cells: Tensor, evidence: DeviceEvidence) -> Tensor:
        """(B,) −ln q of (F, B) ``cells``. By teacher forcing, all the fields that are drawn share one pass."""
        if torch.is_grad_enabled():  # Training has sized its batch, and would keep every part for the gradient.
            return self._nats(cells, evidence)
        size = rows_at_once(len(evidence), 32 * self.cube.cells + 40 * self.queries.numel(), cells.device)
        parts = (slice(start, start + size) for start in range(0, len(evidence), size))
        return torch.cat([self._nats(cells[:, rows], evidence[rows]) for rows in parts])

    def _nats(self, cells: Tensor, evidence: DeviceEvidence) -> Tensor:
        cube = self.cube
        sizes = [len(stack.fields) for stack in cube.stacks if not stack.context]
        fields, drawn = cube.stacked_fields[: sum(sizes)], slice(len(sizes))
        logits, beliefs, hidden = self.encode(evidence)
        changes = cube.split(_to_certainty(beliefs, cube.first_cell + cells))[drawn]
        updates = torch.cat([change.mT @ read for read, change in zip(cube.split(self.read), changes, strict=False)])
        earlier = sums_before(updates.flatten(1).index_select(0, order := fields.argsort()))
        inputs = earlier.index_select(0, order.argsort()).view_as(updates) + hidden
        inputs += self.queries.index_select(0, fields)[:, None]
        features = normalize(self.backbone(inputs.flatten(0, 1))).view_as(inputs).mT
        terms = self.look_ahead.add_to(self.pairwise.model.terms(cells, self.pairwise.weights), evidence.cells)
        parts = cube.split(logits), cube.split(self.write), features.split(sizes), cube.split(terms)
        corrected = [torch.baddbmm(*network) + pairs for *network, pairs in zip(*parts, strict=False)]
        log_probability = cube.join([each.log_softmax(1) for each in corrected])
        return -log_probability.gather(0, (cube.first_cell + cells)[fields]).sum(0)

    @replayed
    def reading(self, evidence: DeviceEvidence, cases: Tensor | None = None) -> Reading:
        """Read ``evidence`` once, for any number of draws.

        Args:
            cases: (F, B) for each field of B rows to draw, the row of ``evidence`` that says what is known of it.
        """
        logits, beliefs = self._beliefs(evidence)
        return self._chain.reading(self.look_ahead.add_to(logits.float(), evidence.cells), beliefs, cases)

    @cached_property
    def _chain(self) -> Chain:
        read, queries = self.backbone.lifted(self.read), self.backbone.lifted(self.queries)
        return Chain(self.cube, read, queries[:1], queries.diff(dim=0), self.backbone, self.write, self.pairwise)


def _to_certainty(beliefs: Tensor, cells: Tensor) -> Tensor:
    """one_hot(cells) − beliefs: the change in (K, B) ``beliefs`` when the (n, B) ``cells`` are observed."""
    return (-beliefs).scatter_add_(0, cells, torch.ones_like(cells, dtype=beliefs.dtype))
