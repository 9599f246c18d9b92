"""Ray Serve: a model behind HTTP.

A request passes `access`, arrives by `uploads`, is read by `bodies`, is checked and cut into blocks by `admission`,
queues in `batcher` and leaves through `replies`. `api` holds the routes, and none of these needs Ray. `deployment` puts
the routes on replicas, and `server` runs those inside a ``with`` statement.
"""

from qtd_ray.cluster.serve.config import Limits, ServeConfig
from qtd_ray.cluster.serve.deployment import build_app
from qtd_ray.cluster.serve.server import serving

__all__ = ["Limits", "ServeConfig", "build_app", "serving"]
