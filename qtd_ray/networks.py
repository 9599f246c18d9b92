"""The backbone that both methods share, and the precision it runs in.

Activations are (features, B), rows last: every reduction over features or cells then runs along
contiguous rows, which is what vector units and GPU warps want.
"""

import functools

import torch
from torch import Tensor, nn
from torch.nn import functional as F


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
    """(inputs, B) to (outputs, B), in the precision of its input. The weights stay in float32."""

    def __init__(self, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs) * gain / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(outputs, 1))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(self.bias.to(x.dtype), self.weight.to(x.dtype), x)


class GatedBlock(nn.Module):
    """h + W·(silu(A·h) ⊙ B·h). The product lets a mean be weighted by its precision, as Bayes' rule asks."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.expand = Linear(width, 2 * width)
        self.contract = Linear(width, width, gain=0.0)

    def forward(self, h: Tensor) -> Tensor:
        gate, value = self.expand(normalize(h)).chunk(2)
        return h + self.contract(F.silu(gate) * value)


class Backbone(nn.Sequential):
    """A residual MLP from (width, B) to (width, B) that starts as the identity."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__(*(GatedBlock(width) for _ in range(depth)))
