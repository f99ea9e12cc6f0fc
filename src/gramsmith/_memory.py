"""Refusal of work that cannot fit in memory, before any of it is allocated."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from gramsmith._errors import InputError

# Below this no machine that runs SciPy is in danger, and asking the system would cost more than the work.
_ALWAYS_FITS = 64 * 2**20
_PROCESS_FOLDER = Path("/proc/self")
# By the type of file system: the files of a control group's limit and use, and the prefix of its totals in memory.stat.
_CONTROL_FILES = {
    "cgroup2": ("memory.max", "memory.current", ""),
    "cgroup": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}
_RECLAIMABLE = ("active_file", "inactive_file", "slab_reclaimable")  # counted as used, and given up before any kill


def _control_groups() -> Iterator[tuple[str, Path]]:
    """This process's group and all above it. Slurm and systemd put the limit on a parent."""
    try:
        memberships, mounts = (os.fsdecode((_PROCESS_FOLDER / name).read_bytes()) for name in ("cgroup", "mountinfo"))
    except OSError:
        return
    own = {
        "cgroup" if controllers else "cgroup2": PurePosixPath(path)
        for controllers, path in re.findall(
            r"^\d+:(|(?:[^:\n]*,)?memory(?:,[^:\n]*)?):(.*)$", memberships, re.MULTILINE
        )
    }
    for *paths, kind, options in re.findall(r"^(?:\S+ ){3}(\S+) (\S+) .* - (\S+) \S* (\S+)$", mounts, re.MULTILINE):
        if kind in own and (kind == "cgroup2" or "memory" in options.split(",")):
            root, mount = (re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path) for path in paths)
            # A container may have only its own part of the tree mounted.
            below = own[kind].relative_to(root) if own[kind].is_relative_to(root) else PurePosixPath()
            yield from ((kind, Path(mount, group)) for group in (below, *below.parents))


def _room_in_groups(own_use: int) -> Iterator[int]:
    for kind, folder in _control_groups():
        limit_file, use_file, prefix = _CONTROL_FILES[kind]
        try:
            limit = int((folder / limit_file).read_text())
        except (OSError, ValueError):  # "max" is no limit
            continue
        used = own_use
        with suppress(OSError, ValueError):
            totals = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
            used = int((folder / use_file).read_text()) - sum(int(totals.get(prefix + n, 0)) for n in _RECLAIMABLE)
        yield limit - max(0, used)


def available_memory() -> int:
    """Bytes that this process can still take, under the machine's, its control groups' and its own limit."""
    import psutil

    process = psutil.Process()
    limits = [int(psutil.virtual_memory().available), *_room_in_groups(process.memory_info().rss)]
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
