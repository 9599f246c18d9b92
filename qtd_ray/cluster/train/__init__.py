"""Ray Train: data-parallel training.

`job` is what the driver does from end to end. It starts a `group` of workers, which `backend` connects. Each runs the
one training loop in `worker`, and the driver hears from them through `events`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qtd_ray.cluster.train.group import Group
    from qtd_ray.cluster.train.job import Trained, train

__all__ = ["Group", "Trained", "train"]


def __getattr__(name: str) -> Any:
    """Only the driver needs these, and with them MLflow and scikit-learn, which would delay each worker by seconds."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.job"), name)
