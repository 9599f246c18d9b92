"""The built-in example: a real table that is installed with scikit-learn."""

from __future__ import annotations

from importlib.metadata import distribution

import numpy as np
import pyarrow as pa

_COLUMNS = "age sex bmi blood_pressure cholesterol ldl hdl cholesterol_per_hdl log_triglycerides glucose progression"


def example_table() -> pa.Table:
    """Ten measurements of 442 diabetes patients, and their disease a year later (Efron and others, 2004)."""
    folder = distribution("scikit-learn").locate_file("sklearn/datasets/data")
    files = (f"{folder}/diabetes_data_raw.csv.gz", f"{folder}/diabetes_target.csv.gz")
    columns = np.column_stack([np.loadtxt(file) for file in files]).T
    typed = [column if (column % 1).any() else column.astype(np.int64) for column in columns]
    return pa.table(typed, _COLUMNS.split())
