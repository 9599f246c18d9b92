"""The one training loop, for one process or many."""

from qtd_ray.training.config import TrainConfig
from qtd_ray.training.corpus import Corpus
from qtd_ray.training.loop import Progress, train
from qtd_ray.training.state import TrainState

__all__ = ["Corpus", "Progress", "TrainConfig", "TrainState", "train"]
