"""A model file as an MLflow pyfunc. MLflow stores this source and runs it to load the model, so nothing is pickled."""

from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel

from qtd_ray.synthesizer import Synthesizer


class Pyfunc(PythonModel):
    """Completes a frame of partial rows or, given an empty frame, draws ``params["rows"]`` new ones."""

    def load_context(self, context: Any) -> None:
        self.model = Synthesizer.load(context.artifacts["model"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        options = {"seed": None if params["seed"] < 0 else params["seed"], "sampler": params["sampler"]}
        if len(model_input):
            return self.model.sample(given=model_input, **options).to_pandas()
        return self.model.sample(params["rows"], **options).to_pandas()


set_model(Pyfunc())
