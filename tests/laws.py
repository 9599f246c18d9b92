"""Small known laws on the hypercube, with their exact denoisers, for the tests of samplers and losses."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.stats import chi2

from qtd_ray.bits import BitLayout, Evidence, Field
from qtd_ray.models.autoregressive.sampler import sample_fields
from qtd_ray.models.base import Draw
from qtd_ray.models.evidence import DeviceEvidence
from qtd_ray.models.paper.oracle import Oracle


@dataclass(frozen=True)
class Law:
    """A probability for each row of cells, as an array with one axis per field."""

    table: np.ndarray

    @property
    def layout(self):
        return BitLayout(tuple(Field(np.full(size, 1 / size), ordered=size) for size in self.table.shape))

    @property
    def entropy(self):
        p = self.table[self.table > 0]
        return float(-(p * np.log(p)).sum())

    def oracle(self, device="cpu"):
        support = torch.tensor(np.argwhere(self.table > 0), device=device)
        return Oracle(self.layout, support, torch.tensor(self.table[self.table > 0], device=device))

    def rows(self, count, seed=0):
        flat = np.random.default_rng(seed).choice(self.table.size, count, p=self.table.ravel())
        return np.stack(np.unravel_index(flat, self.table.shape), axis=1).astype(np.int32)

    def sample(self, sampler, rows, device="cpu", evidence=None, denoiser=None):
        """Run ``sampler`` and close with the exact posterior."""
        oracle, generator = self.oracle(device), torch.Generator(device).manual_seed(0)
        evidence = DeviceEvidence.of(oracle.cube, evidence or Evidence.none(self.layout, rows))
        run = sampler(denoiser or oracle, evidence, generator)
        return Draw(
            sample_fields(oracle.conditionals(evidence.with_noisy_bits(run.llr)), evidence.cells, generator).T,
            run.calls,
            run.truncated,
        )

    def frequencies(self, cells):
        flat = np.ravel_multi_index(tuple(torch.as_tensor(cells).cpu().numpy().T), self.table.shape)
        return np.bincount(flat, minlength=self.table.size).reshape(self.table.shape) / len(flat)

    def distance(self, cells):
        """The total variation between this law and the frequencies of (B, F) cells."""
        return np.abs(self.frequencies(cells) - self.table).sum() / 2

    def noise(self, rows):
        """A distance that true draws of this many rows pass once in 10,000 times or less (Cauchy-Schwarz)."""
        states = np.count_nonzero(self.table)
        return 0.5 * np.sqrt(chi2.isf(1e-4, states - 1) / rows) if states > 1 else 0.0


def normalised(weights):
    return Law(weights / weights.sum())


def on_cells(weights, shape):
    table = np.zeros(shape)
    for cells, weight in weights.items():
        table[cells] = weight
    return normalised(table)


LAWS = {
    "point": on_cells({(2, 5, 1): 1}, (4, 8, 2)),
    "sparse": on_cells({(0, 0, 0): 5, (2, 5, 1): 3, (3, 4, 0): 1.5, (1, 0, 1): 0.5}, (4, 6, 2)),
    "parity": normalised((np.indices((2,) * 5).sum(0) % 2 == 0) * 1.0),
    "dense": normalised(np.random.default_rng(0).gamma(0.7, size=(3, 4, 2))),
}
