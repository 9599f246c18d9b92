"""The layers that all models share, and the precision in which they run. Activations are (features, B)."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Layer = Callable[[Tensor], Tensor]
"""A layer with its weights cast once, for many calls."""


@functools.cache
def _has_bfloat16(device_type: str) -> bool:
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device_type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def compute_dtype(device: torch.device, rows: int) -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively, except for one row, which cannot repay its set-up."""
    return torch.bfloat16 if rows > 1 and _has_bfloat16(device.type) else torch.float32


def normalize(h: Tensor) -> Tensor:
    """(features, B) scaled so that each row's features have a root mean square of 1."""
    return h * (h * h).mean(0).add_(1e-3).rsqrt()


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
    """A residual MLP from (width, B) to (width, B) that starts as the identity.

    Each block is h + W·(silu(A·h) ⊙ B·h). The product lets a mean be weighted by its precision, as Bayes' rule asks.
    There are no biases: each would cost a pass over the activations, and the input can carry a constant.
    """

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.expand = nn.Parameter(torch.randn(depth, 2 * width, width) / width**0.5)
        self.contract = nn.Parameter(torch.zeros(depth, width, width))

    def prepare(self, dtype: torch.dtype) -> Layer:
        """The network, computing in ``dtype``."""
        return functools.partial(_gated_blocks, list(zip(self.expand.to(dtype), self.contract.to(dtype), strict=True)))


def _gated_blocks(blocks: list[tuple[Tensor, Tensor]], h: Tensor) -> Tensor:
    for expand, contract in blocks:
        gate, value = (expand @ normalize(h)).chunk(2)
        h = torch.addmm(h, contract, F.silu(gate) * value)
    return h
