"""MLflow: a run for each training job, and models by URI."""

import os

# MLflow reads some of these as it is imported. The user's own settings win.
for _name, _value in {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # By default one call to a server that is down takes minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
}.items():
    os.environ.setdefault(_name, _value)

from qtd_ray.tracking.models import Registration, fetch_model  # noqa: E402
from qtd_ray.tracking.run import Record, Run  # noqa: E402

__all__ = ["Record", "Registration", "Run", "fetch_model"]
