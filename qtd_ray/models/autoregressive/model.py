"""The autoregressive model: q(x | evidence) = Π_j q(x_j | x_1, …, x_(j−1), evidence).

A field's own evidence already gives a belief π about its cells. The network reads the beliefs of all fields, and adds
a correction to the log π of the field that is next. Drawing a field makes its belief certain and changes no other, so
the first layer is updated for that field alone, and a field costs one pass of the backbone however long the row is.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from qtd_ray.bits import Evidence
from qtd_ray.models.autoregressive.calibration import fit_tilt
from qtd_ray.models.autoregressive.sampler import Conditionals, sample_fields
from qtd_ray.models.base import Draw, Model, SampleConfig
from qtd_ray.models.cube import Cube
from qtd_ray.models.embedding import CellEmbedding
from qtd_ray.models.evidence import DeviceEvidence, random_evidence
from qtd_ray.models.layers import Backbone, Layer, compute_dtype, normalize


class Autoregressive(Model):
    """The weights. Alone they are the sampler `fast`; given noisy bits as evidence, they are QTD's closing step."""

    tilt: Tensor

    def __init__(self, cube: Cube, width: int, depth: int) -> None:
        super().__init__(cube.layout)
        self.cube = cube
        self.embedding = CellEmbedding(self.cube, width, curves=16)
        self.queries = nn.Parameter(0.5 * torch.randn(len(cube.layout.fields), width, 1))
        self.backbone = Backbone(width, depth)
        self.register_buffer("tilt", torch.zeros(self.cube.cells, 1))

    def forward(self, cells: Tensor, generator: torch.Generator) -> Tensor:
        prepared, cells = self.prepare(compute_dtype(self.device, len(cells))), cells.T.long().contiguous()
        return prepared.nats(cells, random_evidence(self.cube, cells, generator))

    def prepare(self, dtype: torch.dtype) -> PreparedAutoregressive:
        read, write, bias = self.embedding.prepare(self.cube, dtype)
        queries, backbone = self.queries.to(dtype), self.backbone.prepare(dtype)
        return PreparedAutoregressive(self.cube, read, queries, backbone, write, bias, self.tilt)

    def detail_weights(self) -> list[Tensor]:
        return [*self.embedding.detail_weights(), *self.backbone.parameters()]

    def calibrate(self, cells: Tensor, rows: int, generator: torch.Generator) -> None:
        fit_tilt(self.tilt, self, "fast", self.cube, cells, rows, generator)


@dataclass(frozen=True)
class PreparedAutoregressive:
    """The model as plain matrices.

    Attributes:
        read: (N, width) what each cell adds to the first layer.
        queries: (F, width, 1) added to the first layer, to tell the backbone which field is next.
        write: (N, width) from the last layer to the correction of each cell's logit, with ``bias`` (N, 1).
        tilt: (N, 1) what calibration adds to the logits.
    """

    cube: Cube
    read: Tensor
    queries: Tensor
    backbone: Layer
    write: Tensor
    bias: Tensor
    tilt: Tensor

    @torch.inference_mode()
    def sample(self, evidence: Evidence, config: SampleConfig, generator: torch.Generator) -> Draw:
        """There is one way to sample, so ``config`` is not read."""
        known = DeviceEvidence.of(self.cube, evidence)
        conditionals = self.conditionals(known[:1] if evidence.is_empty else known)
        return Draw(sample_fields(conditionals, known.cells, generator).T, calls=0)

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
        return self.cube.join(logits).add_((self.bias + self.tilt).to(beliefs.dtype)), beliefs, hidden

    def nats(self, cells: Tensor, evidence: DeviceEvidence) -> Tensor:
        """(B,) −ln q of (F, B) ``cells``. By teacher forcing, all the fields that are drawn share one pass."""
        cube = self.cube
        sizes = [len(stack.fields) for stack in cube.stacks if not stack.context]
        fields, drawn = cube.stacked_fields[: sum(sizes)], slice(len(sizes))
        logits, beliefs, hidden = self.encode(evidence)
        changes = cube.split(_to_certainty(beliefs, cube.first_cell + cells))[drawn]
        updates = torch.cat([read.mT @ change for read, change in zip(cube.split(self.read), changes, strict=False)])
        earlier = (fields[:, None] > fields).to(updates.dtype)
        inputs = (earlier @ updates.flatten(1)).view_as(updates) + self.queries[fields] + hidden
        features = normalize(self.backbone(inputs.transpose(0, 1).flatten(1))).unflatten(1, (len(fields), -1))
        parts = zip(cube.split(logits), cube.split(self.write), features.transpose(0, 1).split(sizes), strict=False)
        log_probability = cube.join([torch.baddbmm(*part).log_softmax(1) for part in parts])
        return -log_probability.gather(0, (cube.first_cell + cells)[fields]).float().sum(0)

    def conditionals(self, evidence: DeviceEvidence) -> Conditionals:
        """Start drawing. One row of ``evidence`` can stand for many of which the same is known."""
        logits, beliefs, hidden = self.encode(evidence)
        return _Conditionals(self, logits, beliefs, hidden.float())  # a sum of many updates, too long for bfloat16


@dataclass
class _Conditionals:
    """Caches the first layer, and updates it as each field is observed."""

    model: PreparedAutoregressive
    own_logits: Tensor
    beliefs: Tensor
    hidden: Tensor

    def logits(self, field: int) -> Tensor:
        model, span = self.model, self.model.cube.cell_spans[field]
        features = normalize(model.backbone(self.hidden.to(model.queries.dtype) + model.queries[field]))
        return torch.addmm(self.own_logits[span], model.write[span], features)

    def observe(self, field: int, cells: Tensor) -> None:
        span = self.model.cube.cell_spans[field]
        change = _to_certainty(self.beliefs[span].expand(-1, len(cells)), cells[None])
        self.hidden = self.hidden + self.model.read[span].T @ change


def _to_certainty(beliefs: Tensor, cells: Tensor) -> Tensor:
    """one_hot(cells) − beliefs: the change in (K, B) ``beliefs`` when the (n, B) ``cells`` are observed."""
    return (-beliefs).scatter_add_(0, cells, torch.ones_like(cells, dtype=beliefs.dtype))
