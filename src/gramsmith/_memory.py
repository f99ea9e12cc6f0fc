"""Refusal of work that cannot fit in memory, before any of it is allocated."""

from pathlib import Path

from gramsmith._errors import InputError

# Below this no machine that runs SciPy is in danger, and asking the system would cost more than the work.
_ALWAYS_FITS = 64 * 2**20
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_memory() -> int:
    """Bytes that this process can still take, under the machine's, a container's and its own limit."""
    import psutil

    limits = [int(psutil.virtual_memory().available)]
    process = psutil.Process()
    for path in _CONTAINER_LIMITS:
        try:
            limits.append(int(Path(path).read_text()) - process.memory_info().rss)
        except (OSError, ValueError):
            continue
    if hasattr(psutil, "RLIMIT_AS"):
        address_space = process.rlimit(psutil.RLIMIT_AS)[0]
        if address_space != psutil.RLIM_INFINITY:
            limits.append(address_space - process.memory_info().vms)
    return max(0, min(limits))


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Raise `InputError` if `what` needs more memory than is available."""
    if n_bytes <= _ALWAYS_FITS:
        return
    available = available_memory()
    if n_bytes > available:
        raise InputError(
            f"{what} needs about {n_bytes / 2**30:,.1f} GiB of memory and {available / 2**30:,.1f} GiB is available. "
            f"{remedy}"
        )
