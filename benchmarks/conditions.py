"""Conditional samples against the real rows that meet the same conditions, and what a condition costs.

A distance is the mean over columns of the Kolmogorov–Smirnov distance, for numbers, or the total variation, for
categories, in percent. Columns that the condition fixes are left out. Beside the model's distance stand

- noise: what a perfect model would score, from resampling the matching real rows; mean ± standard deviation;
- clamped: all real rows with the condition forced on them, which is what ignoring it would score.

The real rows are the whole table's, for a rare class has too few held-out ones.
"""

import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from fitted import arguments, default_model, header, row

import qtd_ray

DRAWN, RESAMPLES, TIMINGS = 20_000, 30, 3
SAMPLERS = ("exact", "fast")
CONDITIONS: dict[str, list[dict[str, Any]]] = {
    "adult": [
        {},
        {"income": ">50K"},
        {"native-country": "Vietnam"},
        {"education": ["Masters", "Doctorate", "Prof-school"]},
        {"age": {"min": 60, "max": 70}},
        {"sex": "Female", "occupation": ["Sales", "Exec-managerial"], "hours-per-week": {"min": 45}},
    ],
    "california": [
        {},
        {"ocean_proximity": "NEAR BAY"},
        {"median_income": {"min": 8}},
        {"latitude": {"min": 33.9, "max": 34.2}, "longitude": {"min": -118.5, "max": -118.1}},
    ],
    "beijing": [{}, {"pm2.5": None}, {"month": [12, 1, 2], "pm2.5": {"min": 300}}],
}


def written(given: dict[str, Any]) -> str:
    """As ``--given`` takes it."""

    def text(wanted: Any) -> str:
        if isinstance(wanted, dict):
            return f"{wanted.get('min', '')}..{wanted.get('max', '')}"
        return ",".join(map(str, wanted)) if isinstance(wanted, list) else "null" if wanted is None else str(wanted)

    return " ".join(f"`{name}={text(wanted)}`" for name, wanted in given.items()) or "none"


def meets(column: pd.Series, wanted: Any) -> pd.Series:
    if isinstance(wanted, dict):
        return column.between(wanted.get("min", -np.inf), wanted.get("max", np.inf))
    return column.isna() if wanted is None else column.isin(wanted if isinstance(wanted, list) else [wanted])


def matching(frame: pd.DataFrame, given: dict[str, Any]) -> pd.DataFrame:
    for name, wanted in given.items():
        frame = frame[meets(frame[name], wanted)]
    return frame


def clamped(frame: pd.DataFrame, given: dict[str, Any]) -> pd.DataFrame:
    frame = frame.copy()
    for name, wanted in given.items():
        if isinstance(wanted, dict):
            frame[name] = frame[name].clip(wanted.get("min"), wanted.get("max")).fillna(next(iter(wanted.values())))
        elif isinstance(wanted, list):
            frame[name] = frame[name].where(meets(frame[name], wanted), np.resize(wanted, len(frame)))
    return frame


def distance(first: pd.DataFrame, second: pd.DataFrame, names: list[str]) -> float:
    distances = []
    for name in names:
        a, b = (frame[name].value_counts(normalize=True, dropna=False) for frame in (first, second))
        gap = a.sub(b, fill_value=0)
        numeric = pd.api.types.is_numeric_dtype(first[name])
        distances.append(gap.sort_index().cumsum().abs().max() if numeric else gap.abs().sum() / 2)
    return 100 * float(np.mean(distances))


def cost(model: qtd_ray.Synthesizer, given: dict[str, Any], sampler: str) -> float:
    """CPU time with the condition over that without, each the least of a few turns."""

    def seconds(given: dict[str, Any]) -> float:
        start = time.process_time()
        model.sample(2 * model.block_rows, given=given, seed=0, sampler=sampler)
        return time.process_time() - start

    with_it, without = np.min([(seconds(given), seconds({})) for _ in range(TIMINGS)], axis=0)
    return with_it / without


def main(data: Path, work: Path) -> None:
    header("table", "condition", "real rows", "noise", *SAMPLERS, "clamped", *(f"cost, {each}" for each in SAMPLERS))
    for name, conditions in CONDITIONS.items():
        model = default_model(name, data, work)
        everything = qtd_ray.read_table(work / name / "all.csv", like=model.codec.schema).to_pandas()
        for given in conditions:
            real, rng = matching(everything, given), np.random.default_rng(0)
            names = [each for each in real if isinstance(given.get(each, []), dict | list)]
            noise = [
                distance(*(real.sample(rows, replace=True, random_state=rng) for rows in (len(real), DRAWN)), names)
                for _ in range(RESAMPLES)
            ]
            samples = [model.sample(DRAWN, given=given, seed=0, sampler=each).to_pandas() for each in SAMPLERS]
            if any(len(matching(sample, given)) != DRAWN for sample in samples):
                raise SystemExit(f"some rows do not meet {given}")
            row(
                name,
                written(given),
                f"{len(real):,}",
                f"{np.mean(noise):.1f} ± {np.std(noise):.1f}",
                *(f"{distance(real, sample, names):.1f}" for sample in samples),
                f"{distance(real, clamped(everything, given), names):.1f}" if given else "",
                *(f"{cost(model, given, each):.2f}" if given else "1" for each in SAMPLERS),
            )


if __name__ == "__main__":
    main(**vars(arguments(__doc__).parse_args()))
