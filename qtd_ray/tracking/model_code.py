"""A model file as an MLflow pyfunc. MLflow stores this source and runs it to load the model, so nothing is pickled."""

from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel

from qtd_ray.synthesizer import Synthesizer


class Pyfunc(PythonModel):
    """Completes partial rows or, given none, draws ``params["rows"]`` new ones."""

    def load_context(self, context: Any) -> None:
        self.model = Synthesizer.load(context.artifacts["model"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        options = {"seed": None if params["seed"] < 0 else params["seed"], "sampler": params["sampler"]}
        try:
            rows = _frame(model_input)
            if rows.empty:
                return self.model.sample(len(rows) or params["rows"], **options).to_pandas()
            return self.model.sample(given=rows, **options).to_pandas()
        except ValueError as error:  # MLflow's server hides the cause of any error but its own.
            raise MlflowException.invalid_parameter_value(str(error)) from error


def _frame(data: Any) -> pd.DataFrame:
    """MLflow hands on ``instances`` and ``inputs`` as a list of rows, a list for each column, or one row."""
    if isinstance(data, pd.DataFrame):
        return data
    data = _plain(data)
    if isinstance(data, dict) and any(not isinstance(value, list) for value in data.values()):
        data = [data]
    return pd.DataFrame(data, dtype=object)


def _plain(value: Any) -> Any:
    """Without the arrays in which MLflow's server wraps each value."""
    match value:
        case np.ndarray():
            return _plain(value.tolist())
        case dict():
            return {name: _plain(each) for name, each in value.items()}
        case list():
            return [_plain(each) for each in value]
    return value


set_model(Pyfunc())
