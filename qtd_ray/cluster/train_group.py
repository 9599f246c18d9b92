"""Where the manual of release 0.1 imports `Group` from. It is defined in `qtd_ray.cluster.train`."""

from qtd_ray.cluster.train import Group

__all__ = ["Group"]
