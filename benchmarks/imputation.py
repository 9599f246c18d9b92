"""Imputation of held-out rows: Adult's blanked income, then 20% of all cells beside scikit-learn's IterativeImputer.

Categories are scored by the share that is right. Numbers are scored by their mean absolute and root mean square
errors, and by the spread of the filled values, all over the true values' standard deviation. Each is a mean over
columns. IterativeImputer sees the training rows and the blanked ones together, with categories as integer codes.
"""

import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from fitted import arguments, default_model, header, row
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import IterativeImputer

import qtd_ray

TABLES, BLANKED, BEST_OF = ("adult", "california"), 0.2, 25

Imputer = Callable[[pd.DataFrame], pd.DataFrame]


class Forest(BaseEstimator):
    """As in missForest: a classifier for a column of codes 0, 1, 2..., and a regressor for any other."""

    def fit(self, x: np.ndarray, y: np.ndarray) -> Self:
        values = np.unique(y)
        kind = RandomForestClassifier if np.array_equal(values, np.arange(len(values))) else RandomForestRegressor
        self.forest_ = kind(30, min_samples_leaf=5, max_features=0.4, random_state=0).fit(x, y)
        return self

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.forest_.predict(x)


def categories(frame: pd.DataFrame) -> list[str]:
    return list(frame.select_dtypes(exclude="number"))


def constant(train: pd.DataFrame, gaps: pd.DataFrame) -> pd.DataFrame:
    return gaps.fillna({**train.mode().iloc[0], **train.median(numeric_only=True)})


def iterative(train: pd.DataFrame, gaps: pd.DataFrame, **settings: Any) -> pd.DataFrame:
    both = pd.concat([train, gaps], ignore_index=True)
    levels = {name: both[name].value_counts().index for name in categories(both)}
    for name, values in levels.items():
        both[name] = both[name].map({value: code for code, value in enumerate(values)})
    imputer = IterativeImputer(
        min_value=both.min(), max_value=both.max(), skip_complete=True, random_state=0, **settings
    ).set_output(transform="pandas")
    with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
        filled = imputer.fit_transform(both)[len(train) :].set_index(gaps.index)
    return filled.assign(**{name: values[filled[name].round().astype(int)] for name, values in levels.items()})


def imputers(model: qtd_ray.Synthesizer, train: pd.DataFrame) -> dict[str, Imputer]:
    def ours(gaps: pd.DataFrame, **settings: Any) -> pd.DataFrame:
        return model.impute(gaps, seed=0, **settings).to_pandas()

    return {
        "commonest value or median": partial(constant, train),
        "`IterativeImputer`, default": partial(iterative, train),
        "`IterativeImputer`, forests": partial(iterative, train, estimator=Forest(), max_iter=3),
        "one draw": ours,
        "one draw, `fast`": partial(ours, sampler="fast"),
        f"`best_of={BEST_OF}`": partial(ours, best_of=BEST_OF),
        f"`best_of={BEST_OF}`, `fast`": partial(ours, best_of=BEST_OF, sampler="fast"),
    }


def scores(truth: pd.DataFrame, filled: pd.DataFrame, blanked: pd.DataFrame) -> list[str]:
    pairs = {name: (truth[name][blanked[name]], filled[name][blanked[name]]) for name in truth}
    right = [(true == guess).mean() for name, (true, guess) in pairs.items() if name in categories(truth)]
    errors = [
        np.array([(true - guess).abs().mean(), ((true - guess) ** 2).mean() ** 0.5, guess.std()]) / true.std()
        for name, (true, guess) in pairs.items()
        if name not in categories(truth)
    ]
    return [f"{np.mean(right):.1%}", *(f"{each:.2f}" for each in np.mean(errors, axis=0))]


def load(name: str, data: Path, work: Path) -> tuple[dict[str, Imputer], pd.DataFrame]:
    """The imputers of a table, and its held-out rows."""
    model = default_model(name, data, work)
    train, test = (
        qtd_ray.read_table(work / name / f"{part}.csv", like=model.codec.schema).to_pandas()
        for part in ("train", "test")
    )
    return imputers(model, train), test


def main(data: Path, work: Path) -> None:
    methods, test = load("adult", data, work)
    header("method", "`income` right")
    for method, impute in methods.items():
        right = impute(test.assign(income=test["income"].mask([True] * len(test))))["income"] == test["income"]
        row(method, f"{right.mean():.1%} ± {right.sem():.1%}")

    header("table", "method", "categories right", "absolute error", "RMS error", "spread", "CPU s")
    for name in TABLES:
        methods, test = load(name, data, work)
        blanked = test.notna() & (np.random.default_rng(0).random(test.shape) < BLANKED)
        for method, impute in methods.items():
            start = time.process_time()
            filled = impute(test.mask(blanked))
            seconds = time.process_time() - start
            row(name, method, *scores(test, filled, blanked), f"{seconds:.1f}")


if __name__ == "__main__":
    main(**vars(arguments(__doc__).parse_args()))
