"""A name for this process that another can check, to tell what a dead run left from what a live one is using."""

import os
import platform
import zlib
from contextlib import suppress
from pathlib import Path


def _host() -> str:
    """Equal where process numbers mean the same: on one machine, since one boot, in one container."""
    marks = [platform.node()]
    with suppress(OSError):
        marks += [os.readlink("/proc/self/ns/pid"), Path("/proc/sys/kernel/random/boot_id").read_text()]
    return f"{zlib.crc32(repr(marks).encode()):08x}"


def own_name() -> str:
    return f"{_host()}.{os.getpid()}"


def is_alive(name: str) -> bool | None:
    """None if the process is elsewhere. One whose number has been given to another seems alive."""
    import psutil

    host, _, number = name.partition(".")
    if host != _host() or not number.isdecimal():
        return None
    try:
        return bool(psutil.Process(int(number)).status() != psutil.STATUS_ZOMBIE)
    except (psutil.NoSuchProcess, OverflowError):
        return None if psutil.POSIX and _is_hidden(int(number)) else False
    except psutil.Error:
        return None


def _is_hidden(number: int) -> bool:
    """Shared machines may leave other users' processes out of /proc."""
    try:
        os.kill(number, 0)
    except (OSError, OverflowError) as error:
        return isinstance(error, PermissionError)
    return True
