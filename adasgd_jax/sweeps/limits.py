"""The cores and memory that this process may use, within the limits of its container."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

_MEMBERSHIP, _CONTROL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# In versions 2 and 1 of Linux's control groups: the limit, the use, and the cache in that use.
_MEMORY_NAMES = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def _words(path: Path) -> list[str]:
    return path.read_text().split() if os.access(path, os.R_OK) else []


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of those above it."""
    for line in _words(_MEMBERSHIP):
        _, controllers, path = [*line.split(":", 2), "", ""][:3]
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (_CONTROL_GROUPS / controllers / part for part in (group, *group.parents))


def cores() -> int:
    found = [len(os.sched_getaffinity(0)) if psutil.LINUX else os.cpu_count() or 1]
    for group in _groups("cpu"):
        files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        quota = [word for name in files for word in _words(group / name)]
        if len(quota) == 2 and quota[0].isdigit():
            found.append(math.ceil(int(quota[0]) / int(quota[1])))
    return min(found)


def free_memory() -> int:
    found = [psutil.virtual_memory().available]
    for group in _groups("memory"):
        for limit_name, use_name, cache_name in _MEMORY_NAMES:
            limit, use = ("".join(_words(group / name)) for name in (limit_name, use_name))
            if limit.isdigit() and use.isdigit():
                details = _words(group / "memory.stat")
                cache = dict(zip(details[::2], details[1::2], strict=True)).get(cache_name, 0)
                found.append(int(limit) - int(use) + int(cache))
    return max(0, min(found))


def require_room(result_bytes: int) -> None:
    free = free_memory()
    if 2 * result_bytes > free:
        raise MemoryError(
            f"the result would take {result_bytes / 2**30:,.1f} GiB, over half of the "
            f"{free / 2**30:.1f} GiB that is free; record fewer steps or pass keep='summary'"
        )
