"""The autoregressive model: q(x | evidence) = Π_j q(x_j | x_1, …, x_(j−1), evidence).

A field's own evidence already gives a belief π about its cells. The `pairwise` model adds its terms to the log π of the
field that is next, and the network, which reads the beliefs of all fields, adds a correction. Drawing a field makes its
belief certain and changes no other, so the first layer is updated for that field alone, and a field costs one pass of
the backbone however long the row is.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from qtd_ray.bits import FREE, Evidence
from qtd_ray.models.autoregressive.calibration import Tilt
from qtd_ray.models.autoregressive.clustering import Clustering
from qtd_ray.models.autoregressive.exclusions import Exclusions
from qtd_ray.models.autoregressive.pairwise import Pairwise
from qtd_ray.models.autoregressive.relevance import fit_pairwise
from qtd_ray.models.autoregressive.resampling import Start, sample_given
from qtd_ray.models.autoregressive.sampler import Conditionals
from qtd_ray.models.base import Draw, Model, SampleConfig
from qtd_ray.models.cube import Cube
from qtd_ray.models.embedding import CellEmbedding
from qtd_ray.models.evidence import DeviceEvidence, random_evidence
from qtd_ray.models.layers import Backbone, Layer, compute_dtype, normalize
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
        queries, backbone, pairwise = self.queries.to(dtype), self.backbone.prepare(dtype), self.pairwise
        return PreparedAutoregressive(
            self.cube, read, queries, backbone, write, bias, pairwise, pairwise.weights, self.look_ahead
        )

    @property
    def has_prior(self) -> bool:
        return bool(self.pairwise.bias.any())

    def fit_prior(self, cells: Tensor, subjects: Tensor, progress: Iterable[float], generator: torch.Generator) -> None:
        fit_pairwise(self.pairwise, cells.T.long().contiguous(), progress, generator, Clustering.of(subjects))

    def draw_prior(self, cells: Tensor, generator: torch.Generator) -> Tensor:
        return self.pairwise.sample(torch.where(self.cube.is_context, cells.T.long(), FREE).contiguous(), generator).T

    @torch.no_grad()
    def calibrate(self, cells: Tensor, rows: int, generator: torch.Generator) -> None:
        prepared = self.untilted(compute_dtype(self.device, rows))

        def start(context: DeviceEvidence) -> Conditionals:
            return prepared.reading(context if self.layout.is_context.any() else context[:1])(len(context))

        self.tilt.fit(self.pairwise, start, cells, rows, generator)


@dataclass(frozen=True)
class PreparedAutoregressive:
    """The model as plain matrices.

    Attributes:
        read: (N, width) what each cell adds to the first layer.
        queries: (F, width, 1) added to the first layer, to tell the backbone which field is next.
        write: (N, width) from the last layer to the correction of each cell's logit, with ``bias`` (N, 1).
        pair_weights: The weights of the ``pairwise`` model, with what calibration adds to them.
        look_ahead: The exclusions as they bear on the first of their fields, when the later ones are given.
    """

    cube: Cube
    read: Tensor
    queries: Tensor
    backbone: Layer
    write: Tensor
    bias: Tensor
    pairwise: Pairwise
    pair_weights: Tensor
    look_ahead: Exclusions

    def tilted(self, tilt: Tilt) -> PreparedAutoregressive:
        """This model, calibrated."""
        return replace(self, bias=self.bias + tilt.cells, pair_weights=self.pairwise.with_slopes(tilt.slopes))

    @torch.inference_mode()
    def sample(self, evidence: Evidence, config: SampleConfig, generator: torch.Generator) -> Draw:
        """There is one way to sample, so ``config`` is not read."""
        told = DeviceEvidence.of(self.cube, evidence[:1] if evidence.is_shared else evidence)
        has_context = self.cube.layout.is_context.any()
        context = DeviceEvidence.of_context(self.cube, told.cells if has_context else told.cells[:, :1])
        return Draw(sample_given(self.reading, self.cube, told, context, len(evidence), generator).T, calls=0)

    @torch.inference_mode()
    def nll_bound(self, cells: Tensor, draws: int, generator: torch.Generator) -> Tensor:
        """The likelihood is exact, so every estimate is the same."""
        cells = cells.T.long().contiguous()
        return self.nats(cells, DeviceEvidence.of_context(self.cube, cells))[:, None].expand(-1, draws)

    def encode(self, evidence: DeviceEvidence) -> tuple[Tensor, Tensor, Tensor]:
        """Before any field is drawn: the (N, B) logits to correct, the (N, B) beliefs, and the (width, B) first layer.

        The first layer is 0 where nothing is known.
        """
        logits = self.cube.logits(evidence.known.to(self.read.dtype), evidence.log_weights)
        beliefs = self.cube.join([each.softmax(1) for each in logits])
        hidden = self.read.T @ (beliefs - self.cube.prior.to(beliefs.dtype))
        return self.cube.join(logits).add_(self.bias.to(beliefs.dtype)), beliefs, hidden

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
        updates = torch.cat([read.mT @ change for read, change in zip(cube.split(self.read), changes, strict=False)])
        earlier = (fields[:, None] > fields).to(updates.dtype)
        inputs = (earlier @ updates.flatten(1)).view_as(updates) + self.queries[fields] + hidden
        features = normalize(self.backbone(inputs.transpose(0, 1).flatten(1))).unflatten(1, (len(fields), -1))
        terms = self.look_ahead.add_to(self.pairwise.terms(cells, self.pair_weights), evidence.cells)
        parts = cube.split(logits), cube.split(self.write), features.transpose(0, 1).split(sizes), cube.split(terms)
        corrected = [torch.baddbmm(*network) + pairs for *network, pairs in zip(*parts, strict=False)]
        log_probability = cube.join([each.log_softmax(1) for each in corrected])
        return -log_probability.gather(0, (cube.first_cell + cells)[fields]).sum(0)

    def reading(self, evidence: DeviceEvidence) -> Start:
        """Read ``evidence`` once, for any number of draws. One row can stand for many of which the same is known."""
        logits, beliefs, hidden = self.encode(evidence)
        logits = logits if (evidence.cells == FREE).all() else self.look_ahead.add_to(logits, evidence.cells)
        hidden = hidden.float()  # a sum of many updates, too long for bfloat16
        return lambda rows: _Conditionals(
            self, self.pairwise.conditionals(rows, logits, self.pair_weights), beliefs, hidden
        )


@dataclass
class _Conditionals:
    """Caches the first layer, and updates it as each field is observed."""

    model: PreparedAutoregressive
    pairwise: Conditionals
    beliefs: Tensor
    hidden: Tensor

    def logits(self, field: int) -> Tensor:
        model, span = self.model, self.model.cube.cell_spans[field]
        features = normalize(model.backbone(self.hidden.to(model.queries.dtype) + model.queries[field]))
        return self.pairwise.logits(field).add_(model.write[span] @ features)

    def observe(self, field: int, cells: Tensor) -> None:
        self.pairwise.observe(field, cells)
        span = self.model.cube.cell_spans[field]
        change = _to_certainty(self.beliefs[span].expand(-1, len(cells)), cells[None])
        self.hidden = self.hidden + self.model.read[span].T @ change


def _to_certainty(beliefs: Tensor, cells: Tensor) -> Tensor:
    """one_hot(cells) − beliefs: the change in (K, B) ``beliefs`` when the (n, B) ``cells`` are observed."""
    return (-beliefs).scatter_add_(0, cells, torch.ones_like(cells, dtype=beliefs.dtype))
