"""Where the manual of release 0.1 imports the maths from. Each name is defined under `qtd_ray.models`."""

import sys
from types import SimpleNamespace

from qtd_ray.models import cube
from qtd_ray.models.autoregressive.model import PreparedAutoregressive
from qtd_ray.models.autoregressive.sampler import sample_fields
from qtd_ray.models.evidence import DeviceEvidence
from qtd_ray.models.paper import stepping, theory, uniformization
from qtd_ray.models.qtd import bridge as fast
from qtd_ray.models.qtd import clock, coarse, exact, hypercube, loss
from qtd_ray.models.qtd import model as method

chain = SimpleNamespace(Chain=PreparedAutoregressive)
closing = SimpleNamespace(close=sample_fields)
denoiser = SimpleNamespace(Clues=DeviceEvidence)

__all__ = ["chain", "clock", "closing", "coarse", "cube", "denoiser", "exact", "fast", "hypercube", "loss", "method"]
__all__ += ["stepping", "theory", "uniformization"]
sys.modules.update({f"{__name__}.{name}": globals()[name] for name in __all__})
