"""`--proxy` and `--features`."""

from dataclasses import dataclass
from typing import Any

from gramsmith import _io
from gramsmith._cli.files import ReadingFlags
from gramsmith._cli.flags import flag, given
from gramsmith._errors import InputError

_PANEL = "A cheap stand-in"


@dataclass(frozen=True)
class ProxyFlags:
    proxy: str | None = flag(
        "FILE", "A matrix of cheap similarities of the same objects, matched by label or else by position.", _PANEL
    )
    features: str | None = flag("FILE", "A table with a row of numbers for each object, to serve as a proxy.", _PANEL)

    def files(self, *others: str) -> list[str]:
        """Their names. `others` are the command's other inputs."""
        names = list(given(self).values())
        if [*others, *names].count("-") > 1:
            raise InputError("Only one file can come from standard input (-). Name the others.")
        return names

    def read(self, reading: ReadingFlags) -> tuple[dict[str, Any], list[str]]:
        """The library's keywords, and the reader's notes."""
        found, options = {}, reading.options()
        if self.proxy is not None:
            found["proxy"] = _io.read_companion(self.proxy, options)
        if self.features is not None:
            shared = {name: getattr(options, name) for name in ("as_flags", "missing", "encoding", "decimal_mark")}
            try:
                found["features"] = _io.read_observations(self.features, _io.ReadOptions(**shared))
            except InputError:  # the other options may be meant for another file, so they are a last resort
                found["features"] = _io.read_observations(self.features, options)
        return {name: file.matrix for name, file in found.items()}, [n for file in found.values() for n in file.notes]
