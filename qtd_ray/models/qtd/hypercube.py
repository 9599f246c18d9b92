"""The forward process and its reversal, in the one time variable of this package.

Each bit flips at rate 1 in the paper's forward time t. We use u = ln coth t, the log-likelihood
ratio that a noisy bit carries about the clean one: u = 0 is pure noise and u = ∞ is data. With
p = P(the bit is wrong | y, u), the reverse process flips a bit at the rate

    ρ = c(u) + p,      c(u) = 1 / (e^(2u) − 1)

per unit of u. The part c needs no network, and is simulated in closed form.
"""

import torch
from torch import Tensor

from qtd_ray.models.randomness import bernoulli_signs


def u_of_t(t: Tensor) -> Tensor:
    """u = ln coth t."""
    return torch.log1p(2 / torch.expm1(2 * t))


def t_of_u(u: Tensor) -> Tensor:
    """The inverse of `u_of_t`."""
    return torch.log1p(2 / torch.expm1(u)) / 2


def wrong_probability(u: Tensor) -> Tensor:
    """f(u), the chance that a noisy bit differs from the clean one."""
    return torch.sigmoid(-u)


def free_rate(u: Tensor) -> Tensor:
    """c(u), the part of the reverse rate that needs no network."""
    return 1 / torch.expm1(2 * u)


def free_flip_probability(start: Tensor, stop: Tensor) -> Tensor:
    """The chance that flips at the rate c alone change a bit between two levels of u."""
    return (1 - torch.expm1(-2 * start) / torch.expm1(-2 * stop)) / 2


def score(wrong: Tensor, t: Tensor) -> Tensor:
    """The paper's score v, the ratio of a neighbour's probability to y's, from P(bit is wrong) at forward time t."""
    return torch.tanh(t) + 2 * wrong / torch.sinh(2 * t)


def flip(y: Tensor, probability: Tensor | float, generator: torch.Generator) -> Tensor:
    """Flip each of the (D, B) signs ``y`` independently."""
    return y * bernoulli_signs(y.shape, probability, generator)


def flip_one(y: Tensor, bit: Tensor) -> Tensor:
    """Flip, in place, the (B,) ``bit`` of each row of the (D, B) signs ``y``. The bit D means none."""
    index = bit.clamp(max=len(y) - 1)[None]
    return y.scatter_(0, index, y.gather(0, index) * torch.where(bit < len(y), -1, 1))


def uniform_bits(bits: int, rows: int, generator: torch.Generator) -> Tensor:
    """(D, B) signs of pure noise."""
    return bernoulli_signs(torch.Size((bits, rows)), 0.5, generator)
