"""How much more memory this process may use."""

import sys
from pathlib import Path

import psutil

# The limit, the usage, and the entry of memory.stat that counts the file cache.
_CGROUP_FILES = [
    ("/sys/fs/cgroup", "memory.max", "memory.current", "file"),
    (
        "/sys/fs/cgroup/memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        "total_cache",
    ),
]


def _container_room() -> list[int]:
    """What a container's limit leaves; psutil sees only the host."""
    room = []
    for folder, limit_file, usage_file, cache_entry in _CGROUP_FILES:
        try:
            limit = int(Path(folder, limit_file).read_text())
            usage = int(Path(folder, usage_file).read_text())
            words = Path(folder, "memory.stat").read_text().split()
            room.append(limit - usage + int(words[words.index(cache_entry) + 1]))
        except OSError, ValueError:  # No such group, or a limit of "max".
            continue
    return room


def available_bytes() -> float:
    """The least that the machine, the container and the process's limits allow."""
    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        room += _container_room()
        process = psutil.Process()
        used = process.memory_info()
        for kind, size in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            limit = process.rlimit(kind)[0]
            if limit != psutil.RLIM_INFINITY:
                room.append(limit - size)
    return float(max(min(room), 0))
