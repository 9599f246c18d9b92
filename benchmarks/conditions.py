"""Rows that are drawn under a condition, against the model's free rows that happen to meet it.

    python benchmarks/conditions.py DATA WORK

`auc` is that of boosted trees that tell the two apart, so 0.5 means that conditions agree with the model's own joint
law. The cost is CPU time over that of as many free rows.
"""

import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from fitted import arguments, default_model, header, row

import qtd_ray
from qtd_ray.report import score

FREE, MOST_COMPARED, TIMINGS = 80_000, 4096, 2
SAMPLERS = ("exact", "fast")
CONDITIONS: dict[str, list[dict[str, Any]]] = {
    "adult": [
        {"sex": "Female"},
        {"income": ">50K"},
        {"sex": "Female", "age": {"min": 40}, "education": ["Bachelors", "Masters"]},
    ],
    "magic": [{"class": "h"}, {"fWidth": {"min": 40}}],
    "shoppers": [{"Revenue": True}, {"Month": ["Nov", "Dec"], "PageValues": {"min": 5}}],
    "california": [{"ocean_proximity": "NEAR BAY"}, {"median_income": {"min": 7}}],
    "beijing": [{"pm2.5": None}, {"month": [12, 1, 2], "pm2.5": {"min": 200}}],
    "default": [{"PAY_0": {"min": 2}}],
    "gauss32": [{"x5": {"min": 2}}],
}


def written(given: dict[str, Any]) -> str:
    """As ``--given`` takes it."""

    def text(wanted: Any) -> str:
        if isinstance(wanted, dict):
            return f"{wanted.get('min', '')}..{wanted.get('max', '')}"
        return ",".join(map(str, wanted)) if isinstance(wanted, list) else "null" if wanted is None else str(wanted)

    return " ".join(f"`{name}={text(wanted)}`" for name, wanted in given.items())


def meets(column: pd.Series, wanted: Any) -> pd.Series:
    if isinstance(wanted, dict):
        return column.between(wanted.get("min", -np.inf), wanted.get("max", np.inf))
    return column.isna() if wanted is None else column.isin(wanted if isinstance(wanted, list) else [wanted])


def matching(frame: pd.DataFrame, given: dict[str, Any]) -> pd.DataFrame:
    for name, wanted in given.items():
        frame = frame[meets(frame[name], wanted)]
    return frame


def detection(model: qtd_ray.Synthesizer, free: pd.DataFrame, given: dict[str, Any], sampler: str) -> float:
    met = matching(free, given)[:MOST_COMPARED]
    drawn = model.sample(MOST_COMPARED, given=given, seed=1, sampler=sampler).to_pandas()
    if len(matching(drawn, given)) != len(drawn):
        raise SystemExit(f"some rows do not meet {given}")
    return score(met, drawn, holdout=met)["auc"]


def cost(model: qtd_ray.Synthesizer, given: dict[str, Any], sampler: str) -> float:
    """CPU time with the condition over that without, each the least of a few turns."""

    def seconds(given: dict[str, Any]) -> float:
        start = time.process_time()
        model.sample(2 * model.block_rows, given=given, seed=0, sampler=sampler)
        return time.process_time() - start

    with_it, without = np.min([(seconds(given), seconds({})) for _ in range(TIMINGS)], axis=0)
    return with_it / without


def main(data: Path, work: Path) -> None:
    torch.set_num_threads(1)
    header("table", "condition", "share", *(f"{figure}, `{each}`" for figure in ("`auc`", "cost") for each in SAMPLERS))
    for name, conditions in CONDITIONS.items():
        model = default_model(name, data, work)
        free = {each: model.sample(FREE, seed=0, sampler=each).to_pandas() for each in SAMPLERS}
        for given in conditions:
            row(
                name,
                written(given),
                f"{len(matching(free['exact'], given)) / FREE:.0%}",
                *(f"{detection(model, free[each], given, each):.3f}" for each in SAMPLERS),
                *(f"{cost(model, given, each):.1f}" for each in SAMPLERS),
            )


if __name__ == "__main__":
    main(**vars(arguments(__doc__).parse_args()))
