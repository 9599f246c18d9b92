"""Models in MLflow: packaged as a pyfunc, registered by name, and fetched by URI."""

from __future__ import annotations

import re
import tempfile
import warnings
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

import mlflow
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ParamSchema, ParamSpec

from qtd_ray.io import storage
from qtd_ray.tracking.store import database_file, tracking_uri, without_password

_REQUIREMENTS = "faker", "mlflow", "numpy", "pandas", "polars", "psutil", "pyarrow", "safetensors", "scipy", "torch"


@dataclass(frozen=True)
class Registration:
    """A name in the model registry, and perhaps an alias to move to the new version."""

    name: str
    alias: str | None = None

    @classmethod
    def parse(cls, text: str) -> Registration:
        """Read ``NAME`` or ``NAME@ALIAS``, so that a name the registry would refuse is refused before training.

        >>> Registration.parse("loans@champion")
        Registration(name='loans', alias='champion')
        """
        match = re.fullmatch(r"(\w[\w.-]*)(?:@(?!(?i:latest|v\d+)$)([\w-]+))?", text, re.ASCII)
        if not match:
            raise ValueError(
                f"cannot register a model as {text!r}: use NAME or NAME@ALIAS, of letters, digits, - and _ "
                "(the aliases 'latest' and 'v1', 'v2'... are MLflow's own)"
            )
        return cls(*match.groups())

    def add(self, client: mlflow.MlflowClient, run_id: str, source: str) -> str:
        """Register the pyfunc at ``source`` as a new version, and give its URI."""
        try:
            client.create_registered_model(self.name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        number = client.create_model_version(self.name, source, run_id).version
        if self.alias:
            client.set_registered_model_alias(self.name, self.alias, number)
        return f"models:/{self.name}/{number}"


def package(model: str, folder: Path) -> Path:
    """Make a pyfunc of the model file at ``model``, inside the empty ``folder``. It carries this package's source."""
    file = folder / "model.qtd"
    file.write_bytes(storage.read_bytes(model))
    params = [ParamSpec("rows", "long", 100), ParamSpec("seed", "long", -1), ParamSpec("sampler", "string", "exact")]
    # MLflow warns of input without a fixed schema, but here any of the table's columns may be left out.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        mlflow.pyfunc.save_model(
            folder / "pyfunc",
            python_model=str(Path(__file__).with_name("model_code.py")),
            artifacts={"model": str(file)},
            code_paths=[str(Path(__file__).parents[1])],
            signature=ModelSignature(params=ParamSchema(params)),
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in _REQUIREMENTS],
        )
    return folder / "pyfunc"


def fetch_model(uri: str) -> str:
    """Download the model at a ``models:/`` or ``runs:/`` URI, and give the path of its file.

    Only the file is used: the code that is stored beside it is never run. It lasts as long as this process.
    """
    store = tracking_uri()
    if (database := database_file(store)) and not database.exists():
        raise FileNotFoundError(f"cannot look up {uri}: there is no {database}; set MLFLOW_TRACKING_URI to your store")
    if re.fullmatch(r"runs:/[^/]+/?", uri):
        uri = f"{uri.rstrip('/')}/model"
    folder = tempfile.mkdtemp(dir=_downloads().name)
    try:
        mlflow.artifacts.download_artifacts(uri, dst_path=folder, tracking_uri=store)
    except (MlflowException, OSError) as error:
        reason = str(error).splitlines()[0]
        raise OSError(f"cannot fetch {uri} from {without_password(store)}: {reason}") from error
    if not (file := next(Path(folder).rglob("*.qtd"), None)):
        raise ValueError(f"{uri} holds no qtd-ray model")
    return str(file)


@cache
def _downloads() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="qtd-ray-models-")
