"""Sequential trees, the method of R's synthpop: the baseline to beat on a small table."""

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

LEAF_ROWS, MOST_LEVELS = 10, 60


def synthesize(real: pd.DataFrame, rows: int) -> pd.DataFrame:
    """Column by column, a new row copies the value of a real row in its leaf of a tree on the columns before."""
    rng, columns = np.random.default_rng(0), {}
    real_inputs, new_inputs = [np.zeros((len(real), 1))], [np.zeros((rows, 1))]
    for name, values in real.items():
        if pd.api.types.is_numeric_dtype(values) and values.nunique() > 5:
            target = values.rank(pct=True).fillna(-1).to_numpy()
            tree, inputs = DecisionTreeRegressor(min_samples_leaf=LEAF_ROWS, random_state=0), target[:, None]
        else:
            target = values.factorize(use_na_sentinel=False)[0]
            tree = DecisionTreeClassifier(min_samples_leaf=LEAF_ROWS, random_state=0)
            inputs = target[:, None] == np.arange(min(target.max() + 1, MOST_LEVELS))
        leaves = tree.fit(np.hstack(real_inputs), target).apply(np.hstack(real_inputs))
        by_leaf, wanted = leaves.argsort(), tree.apply(np.hstack(new_inputs))
        donors = by_leaf[rng.integers(*(leaves[by_leaf].searchsorted(wanted, side) for side in ("left", "right")))]
        columns[name] = values.iloc[donors].reset_index(drop=True)
        real_inputs.append(inputs)
        new_inputs.append(inputs[donors])
    return pd.DataFrame(columns)
