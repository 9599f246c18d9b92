"""Ray Train: data-parallel training.

`job` is what the driver does from end to end. It starts a `group` of workers, each of which runs the one training loop
in `worker`, and hears from them through `events`.
"""

from qtd_ray.cluster.train.group import Group
from qtd_ray.cluster.train.job import Trained, train

__all__ = ["Group", "Trained", "train"]
