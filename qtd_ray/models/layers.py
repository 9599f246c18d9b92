"""The layers that all models share, and the precision in which they run."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Layer = Callable[[Tensor], Tensor]
"""A layer with its weights cast once, for many calls."""

_SUMMED_AT_ONCE = 64


@functools.cache
def _has_bfloat16(device_type: str) -> bool:
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device_type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def compute_dtype(device: torch.device, rows: int) -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively, except for one row, which cannot repay its set-up."""
    return torch.bfloat16 if rows > 1 and _has_bfloat16(device.type) else torch.float32


def inverse_rms(h: Tensor) -> Tensor:
    """(B, 1) what brings each row of the (B, width) ``h`` to a root mean square of 1."""
    return torch.linalg.vector_norm(h, dim=-1, keepdim=True).square().div_(h.shape[-1]).add_(1e-3).rsqrt()


def normalize(h: Tensor) -> Tensor:
    """(B, width) ``h``, times its `inverse_rms`."""
    return h * inverse_rms(h)


def take_rows(table: Tensor, index: Tensor) -> Tensor:
    """``table[index]``, with a gradient that repeats. On a GPU, that of `index_select` is summed in any order."""
    return F.embedding(index, table) if table.is_cuda else table.index_select(0, index)


def sums_before(terms: Tensor) -> Tensor:
    """(n, B) for each of the (n, B) terms, the sum of those before it.

    Products with a triangle are far quicker than `cumsum` down a column, and in groups their cost is linear in n.

    >>> sums_before(torch.ones(100, 1))[[0, 1, 99], 0].tolist()
    [0.0, 1.0, 99.0]
    """
    size = min(len(terms), _SUMMED_AT_ONCE)
    triangle = terms.new_ones(size, size).tril_(-1)
    if size == len(terms):
        return triangle @ terms
    groups = F.pad(terms, (0, 0, 0, -len(terms) % size)).unflatten(0, (-1, size))
    return (triangle @ groups + sums_before(groups.sum(1))[:, None]).flatten(0, 1)[: len(terms)]


class Linear(nn.Module):
    """An affine map from (inputs, B) to (outputs, B)."""

    def __init__(self, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs) * gain / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(outputs, 1))

    def prepare(self, dtype: torch.dtype) -> Layer:
        """The map, computing in ``dtype``."""
        return functools.partial(torch.addmm, self.bias.to(dtype), self.weight.to(dtype))


class Backbone(nn.Module):
    """A residual MLP from (B, width) to (B, width) that starts as the identity.

    Each block is h + W·(silu(A·h) ⊙ B·h). The product lets a mean be weighted by its precision, as Bayes' rule asks.
    There are no biases: each would cost a pass over the activations, and the input can carry a constant.
    """

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.expand = nn.Parameter(torch.randn(depth, 2 * width, width) / width**0.5)
        self.contract = nn.Parameter(torch.zeros(depth, width, width))

    def prepare(self, dtype: torch.dtype) -> GatedBlocks:
        """The network, computing in ``dtype``."""
        return GatedBlocks(self.expand.to(dtype).mT.unbind(), self.contract.to(dtype).mT.unbind())


@dataclass(frozen=True, eq=False)
class GatedBlocks:
    """A `Backbone` as plain matrices.

    Normalising only scales a row, so the first product, which is a third of the work at a depth of 2, is linear in the
    input. A caller whose input is a running sum can sum its `lifted` terms, and never compute that product.
    """

    expand: tuple[Tensor, ...]
    contract: tuple[Tensor, ...]

    def __call__(self, h: Tensor) -> Tensor:
        return self._from(h, normalize(h) @ self.expand[0])

    def lifted(self, h: Tensor) -> Tensor:
        """(B, 3·width) the input, and its first product."""
        return torch.cat([h, h @ self.expand[0]], 1)

    def from_lifted(self, lifted: Tensor) -> Tensor:
        """The output for a `lifted` input."""
        h, expanded = lifted.tensor_split([len(self.contract[0])], 1)
        return self._from(h, expanded * inverse_rms(h))

    def _from(self, h: Tensor, expanded: Tensor) -> Tensor:
        for block, contract in enumerate(self.contract):
            gate, value = (normalize(h) @ self.expand[block] if block else expanded).chunk(2, 1)
            h = torch.addmm(h, F.silu(gate) * value, contract)
        return h
