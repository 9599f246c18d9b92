"""How much memory a device has for this process, and so how many rows to compute at once.

Callers give the bytes that a row takes. Those are peaks that were measured on a CPU in float32, and rounded up.
"""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import psutil
import torch

_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"

_BATCH_SHARE = 0.25
"""The rest is for the gradients, for what the allocator wastes, and for other processes."""

_SMALL_BYTES = 64 << 20
"""So little is taken without asking."""


def room(device: torch.device) -> int:
    """The bytes that this process may still take.

    What others use of the host's is left out, so that a seeded run repeats. A GPU has no swap, so there it counts.
    """
    if device.type == "cuda":
        free, total = torch.cuda.mem_get_info(device)
        allowed = int(torch.cuda.get_per_process_memory_fraction(device.index) * total)
        return min(free + torch.cuda.memory_reserved(device), allowed) - torch.cuda.memory_allocated(device)
    process = psutil.Process()
    used = process.memory_info()
    rooms = [psutil.virtual_memory().total - used.rss]
    for file in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # There is no such file, or it says "max".
            rooms.append(int(Path(file).read_text()) - used.rss)
    if psutil.LINUX and (addresses := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        rooms.append(addresses - used.vms)
    return min(rooms)


def rows_at_once(wanted: int, row_bytes: int, device: torch.device) -> int:
    """The ``wanted`` rows if they fit, or else the largest power of two that does."""
    if wanted * row_bytes <= _SMALL_BYTES:
        return wanted
    fitting = max(1, int(max(_BATCH_SHARE * room(device), _SMALL_BYTES) / row_bytes))
    return wanted if wanted <= fitting else 1 << fitting.bit_length() - 1
