"""The paper's Algorithm 2, and the untruncated uniformization that it generalises.

Each row has a Poisson clock whose rate on a segment of the `Partition` is that segment's β. At an event the
score is evaluated once, and bit i flips with probability v_i / β. Where Σv passes Lemma 3.3's bound at the
event's own time, Eq. 16 first scales the rates down to it; so the algorithm is defined for any score.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from qtd_ray.models.evidence import DeviceEvidence
from qtd_ray.models.paper.score import Score, ScoreSampler, partition_for, stopped_at
from qtd_ray.models.paper.theory import Partition
from qtd_ray.models.qtd.hypercube import flip_one, uniform_bits
from qtd_ray.models.qtd.sampler import NoisyBits
from qtd_ray.models.randomness import categorical

_SHAPES = 8
"""The batch shrinks in this many steps as rows finish."""


def event_times(partition: Partition, counts: Tensor, generator: torch.Generator) -> Iterator[tuple[Tensor, Tensor]]:
    """For each event in turn, (B,) its time t in float64 and the clock's rate there, which is β / D.

    Given their number, a row's events are sorted uniform points of the clock's intensity. They are drawn one at
    a time, as the share of it still to come, since a row has thousands. A finished row's times mean nothing.
    """
    times, rates, intensity = (
        torch.tensor(each[::-1], dtype=torch.float64, device=counts.device)
        for each in (partition.times, partition.rates, partition.intensity)
    )
    to_come = partition.calls - intensity
    left = torch.full_like(counts, partition.calls, dtype=torch.float64)
    for event in range(int(counts.max())):
        uniform = 1 - torch.rand(len(counts), generator=generator, device=counts.device)
        left *= uniform.double() ** (1 / (counts - event).clamp(min=1).double())
        segment = torch.searchsorted(to_come[1:-1], left)
        rate = rates.take(segment)
        yield times.take(segment) + (left - to_come.take(segment)) / rate, rate / partition.bits


def uniformize(score: Score, evidence: DeviceEvidence, partition: Partition, generator: torch.Generator) -> NoisyBits:
    """Algorithm 2 for a batch. Each row has its own clock, at a rate in proportion to its own free bits."""
    bits, rows = evidence.free.shape
    expected = evidence.free.sum(0).double() * (partition.calls / partition.bits)
    # With the rows of most events first, the unfinished rows are always a prefix, whose length is known in advance.
    counts, order = torch.poisson(expected, generator).long().sort(descending=True, stable=True)
    unfinished = (rows - counts.bincount().cumsum(0))[:-1].tolist()
    live = evidence[order]
    free_bits = live.free.sum(0).clamp(min=1)

    y = active = uniform_bits(bits, rows, generator)
    truncated = torch.zeros(rows, device=y.device)
    stride = max(32, rows // _SHAPES)
    for count, (t, rate) in zip(unfinished, event_times(partition, counts, generator), strict=True):
        if (n := min(rows, -(-count // stride) * stride)) < len(live):
            y[:, : len(live)] = active
            live, active = live[:n], active[:, :n].contiguous()
        v = score(active, t[:n], live) * live.free
        v[:, count:] = 0
        excess = v.sum(0) * t[:n].clamp(max=1).float() / (partition.constant * free_bits[:n])
        chosen, _ = categorical(v, generator, at_least=rate[:n].float() * free_bits[:n] * excess.clamp(min=1))
        flip_one(active, chosen)
        truncated[:n] += excess > 1
    y[:, : len(live)] = active
    calls = sum(unfinished)
    return stopped_at(partition.stop_time, y[:, order.argsort()], calls / rows, float(truncated.sum()) / max(calls, 1))


@dataclass(frozen=True)
class Paper(ScoreSampler):
    """Algorithm 2 with Theorem 4.1's T, δ and partition for ε = ``tolerance``."""

    tolerance: float = 1e-3

    def run(self, score: Score, evidence: DeviceEvidence, generator: torch.Generator) -> NoisyBits:
        return uniformize(score, evidence, partition_for(evidence, self.tolerance), generator)


@dataclass(frozen=True)
class Uniformization(ScoreSampler):
    """Uniformization that assumes Σv ≤ C · D · max(1, 1/t), the paper's Eq. 15, and refuses a score that breaks it.

    Attributes:
        constant: C. The default is just above coth 1, the least that holds for the score of every posterior.
    """

    tolerance: float = 1e-3
    constant: float = 4 / 3

    def run(self, score: Score, evidence: DeviceEvidence, generator: torch.Generator) -> NoisyBits:
        bits = uniformize(
            score, evidence, replace(partition_for(evidence, self.tolerance), constant=self.constant), generator
        )
        if bits.truncated:
            raise ValueError(
                f"the score passed the assumed bound at {bits.truncated:.2%} of the events; "
                f"raise the constant from {self.constant:.3g}, or use the sampler 'paper'"
            )
        return bits
