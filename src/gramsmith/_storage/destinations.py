"""Writing to a path: a plain file is replaced once its successor is complete, and anything else is written through."""

import errno
import io
import os
import re
import secrets
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import IO

from gramsmith._errors import InputError
from gramsmith._processes import is_alive, own_name
from gramsmith._types import PathLike

_SCRATCH = re.compile(r"\.part-(?:(?P<writer>[0-9a-f]{8}\.\d+)\.)?[0-9a-f]{8}-(?P<name>.+)", re.DOTALL)
_NAME_BYTES = 100  # of the target's, kept for its suffixes; some file systems allow only 143 in all
_MOST_LINKS = 40
_ENTRIES_SEARCHED = 1000  # at each write, so that filling a folder with files does not take quadratic time
# A writer on another machine cannot be asked, so its scratch file is judged by how long it has lain untouched.
_IDLE_SECONDS, _IDLE_SECONDS_IF_SUPERSEDED = 7 * 24 * 3600, 3600


def descriptor_of(path: PathLike) -> int | None:
    """The open file of this process that a path such as /dev/stdout or /dev/fd/63 stands for."""
    name, own = os.fsdecode(path), rf"/dev/fd|/proc/{os.getpid()}(/task/\d+)?/fd"
    for _ in range(_MOST_LINKS):
        folder, last = os.path.split(name)
        if last.isdecimal() and re.fullmatch(own, os.path.realpath(folder)):
            return int(last)
        if not os.path.islink(name):
            break
        name = os.path.join(folder, os.readlink(name))
    return None


def is_stream(path: PathLike) -> bool:
    """Whether this is a pipe, a terminal, the null device or a file that the shell has opened for us."""
    with suppress(OSError, ValueError):
        return descriptor_of(path) is not None or stat.S_IFMT(os.stat(path).st_mode) in (stat.S_IFIFO, stat.S_IFCHR)
    return False


class _Unseekable(io.FileIO):
    """A file that is appended to claims that it can seek, and a writer that went back would corrupt it."""

    def seekable(self) -> bool:
        return False


@contextmanager
def open_destination(path: PathLike) -> Iterator[IO[bytes]]:
    """A binary file to write. A stream gets the bytes as they come, and a plain file when the block has ended well."""
    if not is_stream(path):
        with atomic_path(path) as scratch, open(scratch, "wb") as file:
            yield file
        return
    with _explained(path):
        if (descriptor := descriptor_of(path)) is not None:
            for text in filter(None, (sys.stdout, sys.stderr)):
                text.flush()
        # Opening a descriptor's path anew would lose its place in the file, and its promise to append.
        with io.BufferedWriter(_Unseekable(path if descriptor is None else os.dup(descriptor), "w")) as file:
            yield file


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, with the same suffixes, whose content reaches `path` only if the block ends well."""
    if (match := _SCRATCH.fullmatch(Path(path).name)) and match["writer"] == own_name():
        with _explained(path):
            yield Path(path)  # an outer block's
        return
    with _explained(path), _scratch_for(path, _ENTRIES_SEARCHED) as scratch:
        yield scratch
        if is_stream(path):
            with open(scratch, "rb") as content, open_destination(path) as stream:
                shutil.copyfileobj(content, stream)
            return
        with open(scratch, "rb+") as written:
            os.fsync(written.fileno())
        if not _replace(scratch, target := Path(os.path.realpath(path))):
            _overwrite(scratch, target)


def check_writable(path: PathLike) -> None:
    """Raise now what writing would raise. A pipe is not opened, since its reader would take the closing for the end."""
    with _explained(path), _scratch_for(path, None):
        if (descriptor := descriptor_of(path)) is not None:
            import fcntl

            if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
                raise InputError(f"Cannot write {path}: it is open only for reading.")


@contextmanager
def _explained(path: PathLike) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # the reader has left, which is no fault
        raise
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def _folders_for(path: PathLike) -> list[Path | None]:
    """Where the scratch file may go, in order. None is the temporary folder."""
    if is_stream(path):
        return [None]
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    try:
        mode = os.stat(target).st_mode
    except FileNotFoundError:
        return [target.parent]
    if not stat.S_ISREG(mode):
        raise InputError(f"Cannot write {path}: it is a folder or a device. Name a file.")
    if not os.access(target, os.W_OK):
        raise InputError(f"Cannot write {path}: it is read-only. Name another file, or remove that one.")
    return [target.parent, None]  # a container may be given one file to write, and no folder


@contextmanager
def _scratch_for(path: PathLike, entries_searched: int | None) -> Iterator[Path]:
    name = os.fsencode(Path(path).name)[-_NAME_BYTES:].decode(errors="ignore") or "_"
    folders = _folders_for(path)
    with ExitStack() as cleanup:
        for folder in folders:
            scratch = (folder or Path(tempfile.gettempdir())) / f".part-{own_name()}.{secrets.token_hex(4)}-{name}"
            cleanup.callback(_remove, scratch)
            try:
                # The successor of a file is private until it is given that file's permissions.
                scratch.touch(0o600 if None in folders else 0o666, exist_ok=False)
                break
            except OSError as error:
                if folder == folders[-1] or error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
                    raise
        _clear_abandoned(scratch.parent, name, entries_searched)
        yield scratch


def _remove(path: PathLike) -> None:
    with suppress(OSError):
        os.unlink(path)


def _clear_abandoned(folder: Path, name: str, entries_searched: int | None) -> None:
    """Remove the scratch files of runs that were killed."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in islice(entries, entries_searched):
            if (match := _SCRATCH.fullmatch(entry.name)) and match["writer"] != own_name():
                alive = is_alive(match["writer"] or "")
                patience = _IDLE_SECONDS_IF_SUPERSEDED if match["name"] == name else _IDLE_SECONDS
                with suppress(OSError):
                    if alive is False or (alive is None and time.time() - entry.stat().st_mtime > patience):
                        os.unlink(entry)


def _replace(scratch: Path, target: Path) -> bool:
    """False if the file is not ours to replace: it would change hands, or it is mounted, or its folder is closed."""
    if target.exists():
        old, new = target.stat(), scratch.stat()
        if scratch.parent != target.parent:
            return False
        try:
            if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
                os.chown(scratch, old.st_uid, old.st_gid)
        except OSError:
            return False
        with suppress(OSError):  # not every file system has permissions
            shutil.copymode(target, scratch)
    try:
        os.replace(scratch, target)
    except OSError as error:
        if target.exists() and error.errno in (errno.EBUSY, errno.EXDEV, errno.EPERM, errno.EACCES):
            return False
        raise
    return True


def _overwrite(scratch: Path, target: Path) -> None:
    """What lies beyond the old end is written first, so that a full disk leaves the old content whole."""
    with open(scratch, "rb") as content:
        size, old_size = scratch.stat().st_size, target.stat().st_size
        try:
            _copy(content, target, start=old_size)
        except BaseException:
            os.truncate(target, old_size)
            raise
        os.truncate(target, size)
        _copy(content, target, start=0)


def _copy(content: IO[bytes], target: Path, start: int) -> None:
    with open(target, "rb+") as file:
        file.seek(content.seek(start))
        shutil.copyfileobj(content, file)
        file.flush()
        os.fsync(file.fileno())
