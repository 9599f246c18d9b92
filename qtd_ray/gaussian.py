"""Where the manual of release 0.1 shows the baseline's maths. Both are defined in `qtd_ray.models.gaussian`."""

import sys

from qtd_ray.models.gaussian import samplers, schedule

sys.modules.update({f"{__name__}.samplers": samplers, f"{__name__}.schedule": schedule})
