"""The backbone that both methods share, and the precision it runs in.

Activations are (features, B), rows last: every reduction over features or cells then runs along
contiguous rows, which is what vector units and GPU warps want.
"""

import functools
from collections.abc import Callable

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


class Backbone(nn.Module):
    """A residual MLP from (width, B) to (width, B) that starts as the identity.

    Each block is h + W·(silu(A·h) ⊙ B·h). The product lets a mean be weighted by its precision, as Bayes' rule asks.
    There are no biases: each would cost a pass over the activations, and the input can carry a constant.
    """

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.expand = nn.Parameter(torch.randn(depth, 2 * width, width) / width**0.5)
        self.contract = nn.Parameter(torch.zeros(depth, width, width))

    def fold(self, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
        """The network with its weights cast once, for many calls."""
        blocks = list(zip(self.expand.to(dtype), self.contract.to(dtype), strict=True))

        def run(h: Tensor) -> Tensor:
            for expand, contract in blocks:
                gate, value = (expand @ normalize(h)).chunk(2)
                h = torch.addmm(h, contract, F.silu(gate) * value)
            return h

        return run

    def forward(self, h: Tensor) -> Tensor:
        return self.fold(h.dtype)(h)
