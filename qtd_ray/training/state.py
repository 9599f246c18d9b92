"""All that training needs to go on from where it was. `formats.checkpoint` stores it."""

from dataclasses import dataclass

from torch import Tensor

from qtd_ray.training.schedule import Schedule


@dataclass(frozen=True)
class TrainState:
    """The position in the schedule, and `Learner.tensors`: the weights and the optimizer's moments."""

    schedule: Schedule
    tensors: dict[tuple[str, str], Tensor]
