"""Robust stepwise regression, for relations that hold up to rounding in nearly all rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from qtd_ray.codec.arrays import Mask
from qtd_ray.codec.rules.quantity import Floats

_KEPT = 0.85
"""Each fit is to this share of the rows, those that it suits best, so that exceptions do not bend it."""
_STANDARD_ERRORS = 6
"""A coefficient is always taken to be a rounder number that is this near."""
_LEADS = 16
"""The best pair of terms is sought among the pairs that have one of so many best single terms."""
_RESOLUTION = 1e-12
"""What least squares can tell apart, relative to the spread of its data."""


@dataclass(frozen=True)
class Fit:
    """y ≈ constant + x[:, terms] · slopes, on the ``rows`` that were not trimmed."""

    terms: list[int]
    slopes: Floats
    residuals: Floats
    rows: Mask


def stepwise(y: Floats, x: Floats, usable: Mask, most: int) -> Iterator[Fit]:
    """Fits with one more of the ``usable`` columns of (n, p) ``x`` each, while that helps more than chance would."""
    if (missing := np.isnan(x)).any():
        x = np.where(missing, np.nansum(x, axis=0) / np.maximum((~missing).sum(0), 1), x)
    x = x - x.mean(0)
    squares, terms = x * x, list[int]()
    fit = _trimmed(y, x, terms)
    for left in range(min(most, len(y) // 4), 0, -1):
        basis = np.linalg.qr(np.c_[np.ones(len(y)), _scaled(x[:, terms])] * fit.rows[:, None])[0]
        whole, residuals = fit.rows @ squares, fit.residuals * fit.rows
        unexplained = whole - np.square(basis.T @ x).sum(0)
        new = usable & (unexplained > 1e-13 * whole)
        gains = np.square(residuals @ x) * new / np.where(new, unexplained, 1)
        # If the terms that are left can explain the rest, the best of them explains about its share.
        least = max((2 * np.log(x.shape[1]) + 2) / fit.rows.sum(), 0.7 / left)
        if gains.max() <= least * (residuals @ residuals):
            return
        terms = _best_pair(y, x, usable, fit.rows) if len(terms) == 1 else [*terms, int(gains.argmax())]
        yield (fit := _trimmed(y, x, terms, fit.rows))


def _best_pair(y: Floats, x: Floats, usable: Mask, rows: Mask) -> list[int]:
    """The two columns that fit best together. Among columns that are all alike, the best one need not be of them."""
    y, x = y[rows] - y[rows].mean(), x[rows]
    x -= x.mean(0)
    x *= usable / (np.sqrt(np.einsum("ij,ij->j", x, x)) + 1e-300)
    alone = y @ x
    first = np.argsort(-np.abs(alone))[:_LEADS]
    shared = x[:, first].T @ x
    added = np.square(alone - alone[first, None] * shared) / np.where(shared**2 < 1 - 1e-13, 1 - shared**2, np.inf)
    i, j = np.unravel_index((np.square(alone[first, None]) + added).argmax(), added.shape)
    return [int(first[i]), int(j)]


def _scaled(x: Floats) -> Floats:
    return x / (np.abs(x).max(0, initial=0) + 1e-300)


def _trimmed(y: Floats, x: Floats, terms: list[int], rows: Mask | None = None) -> Fit:
    """Least trimmed squares, by two concentration steps from ``rows``."""
    x, kept = x[:, terms], int(_KEPT * len(y))
    rows = np.ones(len(y), bool) if rows is None else rows
    for _ in range(2):
        slopes, constant = least_squares(y[rows], x[rows])
        distances = np.abs(y - constant - x @ slopes)
        rows = distances <= np.partition(distances, kept)[kept]
    slopes, constant = least_squares(y[rows], x[rows])
    return Fit(terms, slopes, y - constant - x @ slopes, rows)


def least_squares(y: Floats, x: Floats) -> tuple[Floats, float]:
    """The slopes and the constant."""
    centre, middle = x.sum(0) / len(y), y.sum() / len(y)
    scale = np.abs(x - centre).max(0, initial=0) + 1e-300
    slopes = np.linalg.lstsq((x - centre) / scale, y - middle)[0] / scale
    return slopes, middle - centre @ slopes


def round_fit(y: Floats, x: Floats, errors: Floats) -> tuple[Floats, float]:
    """`least_squares` with the roundest coefficients that meet as many rows, within their ``errors``."""
    fits = [_rounded(y, x, slack) for slack in _slacks(len(y))]
    return fits[_first_as_good([np.abs(y - constant - x @ slopes) <= errors for slopes, constant in fits])]


def round_ratio(y: Floats, x: Floats, errors: Floats) -> float:
    """Likewise the c of y = c·x, or 0 if there is none."""
    ratios = y / x
    if not np.isfinite(ratios).all():
        return 0.0
    floor = _RESOLUTION * np.abs(ratios).max()
    factors = [roundest(ratios.mean(), slack * ratios.std() + floor) for slack in _slacks(len(y))]
    return factors[_first_as_good([np.abs(y - factor * x) <= errors for factor in factors])]


def _slacks(rows: int) -> tuple[float, ...]:
    """How far a coefficient may be rounded, in standard deviations of the residuals: boldly, then less so."""
    return 2, 0.5, _STANDARD_ERRORS / rows**0.5


def _first_as_good(hits: list[Mask]) -> int:
    """The first of some fits that misses hardly more rows than the best does."""
    misses = np.count_nonzero(~np.array(hits), axis=1)
    return int(np.argmax(misses <= 1.1 * misses.min() + 2 * np.sqrt(misses.min())))


def _rounded(y: Floats, x: Floats, slack: float) -> tuple[Floats, float]:
    """Each slope in turn is rounded, and the rest are fitted again."""
    slopes, floor = np.zeros(x.shape[1]), _RESOLUTION * y.std() + 1e-15 * np.abs(y).max()
    estimates, constant = least_squares(y, x)
    noise = slack * (y - constant - x @ estimates).std() + floor
    for j in range(x.shape[1]):
        others = x[:, j + 1 :]
        own = (x[:, j] - others @ least_squares(x[:, j], others)[0]).std()
        slopes[j] = roundest(least_squares(y, x[:, j:])[0][0], noise / own) if own else 0
        y = y - slopes[j] * x[:, j]
    return slopes, roundest(y.mean(), noise)


def roundest(estimate: float, error: float) -> float:
    """The number with fewest digits, itself or in its reciprocal, that is within ``error`` of ``estimate``.

    >>> roundest(0.0799, 0.001), roundest(0.3937008, 1e-6) == 1 / 2.54, roundest(0.3, 0.5)
    (0.08, True, 0.0)
    """
    if not abs(estimate) > error:
        return 0.0
    for digits in range(15):
        for candidate in float(f"{estimate:.{digits}e}"), 1 / float(f"{1 / estimate:.{digits}e}"):
            if abs(candidate - estimate) <= error:
                return candidate
    return float(estimate)
