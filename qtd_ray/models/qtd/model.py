"""QTD as a `Model`: a diffusion, and then a closing step.

The reverse process moves the leading bits of all fields together, from pure noise up to the level ``stop``. The
closing step then draws whole cells from P(cells | noisy bits), with the autoregressive model.

The paper instead stops at a small time δ and takes the bits as they are, which costs an error of about D·δ. The
closing step costs none, at any level. So the diffusion can stop long before the last wrong bits are mended, which is
where most of its network calls would go. Skipping it altogether gives the sampler `fast`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qtd_ray.bits import BitLayout, Evidence
from qtd_ray.models.autoregressive.calibration import Tilt
from qtd_ray.models.autoregressive.incremental import Reading
from qtd_ray.models.autoregressive.model import Autoregressive, PreparedAutoregressive
from qtd_ray.models.autoregressive.resampling import sample_given
from qtd_ray.models.autoregressive.sampler import Conditionals
from qtd_ray.models.base import Draw, Model, SampleConfig
from qtd_ray.models.evidence import CONDITIONED_SHARE, DeviceEvidence, random_evidence
from qtd_ray.models.graphs import replayed
from qtd_ray.models.layers import compute_dtype
from qtd_ray.models.qtd.bit_denoiser import BitDenoiserNetwork
from qtd_ray.models.qtd.cell_denoiser import CellDenoiserNetwork
from qtd_ray.models.qtd.coarse import Coarsening
from qtd_ray.models.qtd.denoiser import Denoiser
from qtd_ray.models.qtd.exact import Exact
from qtd_ray.models.qtd.loss import LAST_U, noised, path_nats, training_loss
from qtd_ray.models.qtd.sampler import Sampler
from qtd_ray.models.randomness import stratified

ChooseSampler = Callable[[SampleConfig, float], Sampler | None]
"""The sampler that a config names, for a diffusion that stops at the given level; or None, to skip the diffusion."""

_BOUND_LEVELS = 4
"""The levels of u at which one estimate of the likelihood bound evaluates the denoiser."""

_ROWS_PER_CLOSED = 4
"""The closing step trains on one row in this many, or on more if rows are short: each field costs it a pass."""

_ROWS_PER_PATTERN = 8
"""With this many, it is quicker to read each pattern of a field's leading bits once than each row's."""

_NARROW_FIELDS = 30
"""Beyond this many fields a row of `exact` costs far more than one of `fast`, so calibration draws fewer of them."""


class QTD(Model):
    """Quantized Transition Diffusion on the ``coarse_bits`` leading bits of each field, closed at u = ``stop``."""

    closing_levels: Tensor

    def __init__(
        self,
        layout: BitLayout,
        width: int,
        depth: int,
        coarse_bits: int,
        stop: float,
        denoiser: str,
        choose_sampler: ChooseSampler,
    ) -> None:
        super().__init__(layout)
        self.stop, self.choose_sampler = stop, choose_sampler
        self.coarsening = Coarsening(layout, coarse_bits)
        cube = self.coarsening.coarse
        self.denoiser = (
            BitDenoiserNetwork(cube, width) if denoiser == "bits" else CellDenoiserNetwork(cube, width, depth)
        )
        self.autoregressive = Autoregressive(self.coarsening.fine, width, depth)
        closing = self.autoregressive.row_bytes // (
            2 if len(layout.fields) < 2 * _ROWS_PER_CLOSED else _ROWS_PER_CLOSED
        )
        self.row_bytes = (
            closing + 16 * self.coarsening.fine.cells + 64 * self.coarsening.coarse.cells + 32 * width * depth
        )
        self.read_evidence = nn.Parameter(torch.zeros(width, width))
        # The levels that the closing step trains on: `exact`'s, 0 for `fast`, and now and then the paper's.
        self.register_buffer("closing_levels", torch.tensor([stop] * 8 + [0] * 7 + [LAST_U]), persistent=False)
        self.closing_tilt = Tilt(self.coarsening.fine)

    def forward(self, cells: Tensor, generator: torch.Generator) -> Tensor:
        rows, fields = cells.shape
        prepared = self.prepare(compute_dtype(self.device, rows))
        # The costly terms are computed for the first rows only. After a shuffle, those are a fair sample of any batch.
        order = torch.randperm(rows, generator=generator, device=cells.device)
        cells = cells[order].T.long().contiguous()
        closed = math.ceil(rows / min(_ROWS_PER_CLOSED, max(2, fields // 2))) if self.training else rows
        closing = self._closing_loss(prepared, cells[:, :closed], generator) * (rows / closed)
        losses = self._diffusion_loss(prepared, cells, generator) + F.pad(closing, (0, rows - closed))
        return torch.zeros_like(losses).index_copy(0, order, losses)

    def _diffusion_loss(self, prepared: PreparedQTD, cells: Tensor, generator: torch.Generator) -> Tensor:
        rows = cells.shape[1]
        informed = rows if self.layout.is_context.any() else math.ceil(CONDITIONED_SHARE * rows)
        evidence = random_evidence(
            self.coarsening.fine, cells[:, :informed], generator, CONDITIONED_SHARE * rows / informed
        )
        coarse = prepared.coarse_evidence(evidence).padded(rows)
        return training_loss(prepared.denoiser, self.coarsening.cells(cells), coarse, self.stop, generator)

    def _closing_loss(self, prepared: PreparedQTD, cells: Tensor, generator: torch.Generator) -> Tensor:
        u = self.closing_levels[(stratified(cells.shape[1], generator) * len(self.closing_levels)).long()]
        evidence = random_evidence(self.coarsening.fine, cells, generator)
        y = noised(self.coarsening.coarse.signs(self.coarsening.cells(cells)), u, generator)
        return prepared.closing.nats(cells, self.coarsening.with_leading_bits(evidence, u * y))

    def prepare(self, dtype: torch.dtype) -> PreparedQTD:
        untilted, denoiser = self.autoregressive.untilted(dtype), self.denoiser.prepare(dtype)
        closing, alone = untilted.tilted(self.closing_tilt), untilted.tilted(self.autoregressive.tilt)
        return PreparedQTD(
            self.coarsening, denoiser, self.read_evidence.to(dtype), closing, alone, self.stop, self.choose_sampler
        )

    @torch.no_grad()
    def nll_bound(self, cells: Tensor, draws: int, generator: torch.Generator) -> Tensor:
        """`PreparedQTD.nll_bound` at the present weights."""
        return self.prepare(compute_dtype(self.device, len(cells))).nll_bound(cells, draws, generator)

    @property
    def has_prior(self) -> bool:
        return self.autoregressive.has_prior

    def fit_prior(self, cells: Tensor, subjects: Tensor, progress: Iterable[float], generator: torch.Generator) -> None:
        self.autoregressive.fit_prior(cells, subjects, progress, generator)

    def draw_prior(self, cells: Tensor, generator: torch.Generator) -> Tensor:
        return self.autoregressive.draw_prior(cells, generator)

    @torch.no_grad()
    def calibrate(self, cells: Tensor, rows: int, generator: torch.Generator) -> None:
        """The autoregressive model errs in one way alone and in another as the closing step, so each has a tilt."""
        self.autoregressive.calibrate(cells, rows, generator)
        dtype, sampler = compute_dtype(self.device, rows), Exact(stop=self.stop)
        prepared = replace(self.prepare(dtype), closing=self.autoregressive.untilted(dtype))

        def start(context: DeviceEvidence) -> Conditionals:
            bits = sampler(prepared.denoiser, prepared.coarse_context(context), generator)
            return prepared.reading(replace(context.context(self.coarsening.fine), noisy=bits.llr))(len(context))

        rows //= max(1, len(self.layout.fields) // _NARROW_FIELDS)
        self.closing_tilt.fit(self.autoregressive.pairwise, start, cells, rows, generator)


@dataclass(frozen=True, eq=False)
class PreparedQTD:
    """QTD as plain matrices.

    Attributes:
        read_evidence: (width, width) from the closing step's encoding of the evidence to the denoiser's first layer.
        closing: The autoregressive model as calibrated for the closing step, and ``alone`` as calibrated for `fast`.
    """

    coarsening: Coarsening
    denoiser: Denoiser
    read_evidence: Tensor
    closing: PreparedAutoregressive
    alone: PreparedAutoregressive
    stop: float
    choose_sampler: ChooseSampler

    @torch.inference_mode()
    def sample(self, evidence: Evidence, config: SampleConfig, generator: torch.Generator) -> Draw:
        if (sampler := self.choose_sampler(config, self.stop)) is None:
            return self.alone.sample(evidence, config, generator)
        cube, rows = self.coarsening.fine, len(evidence)
        fine = DeviceEvidence.of(cube, evidence[:1] if evidence.is_shared else evidence)
        coarse = (self.coarsening.evidence(fine) if evidence.is_empty else self.coarse_evidence(fine)).expanded(rows)
        bits = sampler(self.denoiser, coarse, generator)
        if evidence.is_empty:
            told = untold = replace(fine, noisy=bits.llr)
        else:  # The model's own law has noisy bits of every field, given or not.
            u = bits.llr.abs().amax(0)
            llr = torch.where(coarse.free > 0, bits.llr, u * noised(coarse.known.sign(), u, generator))
            told, untold = replace(fine, noisy=llr), replace(fine.context(cube), noisy=llr)
        return Draw(sample_given(self.reading, cube, told, untold, rows, generator).T, bits.calls, bits.truncated)

    @replayed
    def reading(self, evidence: DeviceEvidence) -> Reading:
        """The closing step's reading of ``evidence`` and its noisy bits, which are all at one level."""
        coarsening, llr = self.coarsening, cast(Tensor, evidence.noisy)
        evidence, cases = replace(evidence, noisy=None), None
        if len(evidence) == 1 and _ROWS_PER_PATTERN * coarsening.most_patterns <= llr.shape[1]:
            signs, cases = coarsening.patterns(llr)
            llr = signs * llr[0, 0].abs()
        return self.closing.reading(coarsening.with_leading_bits(evidence, llr), cases)

    @torch.inference_mode()
    def nll_bound(self, cells: Tensor, draws: int, generator: torch.Generator, sampler: str = "exact") -> Tensor:
        if sampler == "fast":
            return self.alone.nll_bound(cells, draws, generator)
        cells = cells.T.long().contiguous()
        fine = DeviceEvidence.of_context(self.coarsening.fine, cells)
        coarse, context = self.coarse_context(fine), fine.context(self.coarsening.fine)
        return torch.stack([self._estimate(cells, coarse, context, generator) for _ in range(draws)], 1)

    @replayed
    def _estimate(
        self, cells: Tensor, coarse: DeviceEvidence, context: DeviceEvidence, generator: torch.Generator
    ) -> Tensor:
        """(B,) one estimate of the bound: the nats of the path, and those of the closing step."""
        leading, u = self.coarsening.cells(cells), torch.full_like(coarse.free[0], self.stop)
        y = noised(self.coarsening.coarse.signs(leading), u, generator)
        closing = self.reading(replace(context, noisy=u * y)).nats(cells)
        return closing + path_nats(self.denoiser, leading, coarse, self.stop, _BOUND_LEVELS, generator)

    def coarse_evidence(self, fine: DeviceEvidence) -> DeviceEvidence:
        """The evidence for the denoiser. A given cell says more than its coarse cell: the embedding carries that."""
        with torch.no_grad():
            hidden = self.closing.encode(fine)[2]
        return self.denoiser.absorb(replace(self.coarsening.evidence(fine), embedding=self.read_evidence @ hidden.T))

    def coarse_context(self, fine: DeviceEvidence) -> DeviceEvidence:
        """The same for evidence that is only the context, which may be none."""
        has_context = self.coarsening.fine.layout.is_context.any()
        return self.coarse_evidence(fine) if has_context else self.coarsening.evidence(fine)
