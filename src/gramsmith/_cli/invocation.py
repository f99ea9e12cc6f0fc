"""The running command, spelled out again: to reproduce it, and to suggest the one to run next."""

import hashlib
import os
import shlex
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from gramsmith._cli.common import warnings_so_far

if TYPE_CHECKING:
    from gramsmith._report import Provenance


def given_flags(context: typer.Context, names: Collection[str] | None = None) -> list[str]:
    """The options that differ from their defaults, as words; only those of these parameters if `names` is given."""
    words: list[str] = []
    for parameter in context.command.params:
        name = parameter.name or ""
        value = context.params.get(name)
        if parameter.param_type_name != "option" or (names is not None and name not in names):
            continue
        if value is None or value == parameter.default:
            continue
        if isinstance(value, bool):
            words += parameter.opts[:1] if value else parameter.secondary_opts[:1]
        else:
            for item in value if isinstance(value, list | tuple) else [value]:
                words += [parameter.opts[0], str(item)]
    return words


def reading_flags(context: typer.Context) -> list[str]:
    return given_flags(context, [name for name in context.params if name.startswith("reading_")])


def spelled(*words: object) -> str:
    return shlex.join(["gramsmith", *map(str, words)])


def file_of(argument: str) -> Path | None:
    """The file that an argument names, as FILE or as FILE:PART, if there is one."""
    return next((Path(name) for name in (argument, argument.rpartition(":")[0]) if os.path.isfile(name)), None)


def provenance(
    context: typer.Context, source: str, inputs: Iterable[str], notes: Iterable[str], follow_up: str = ""
) -> "Provenance":
    from gramsmith._diagnose.findings import Finding
    from gramsmith._report import Provenance

    digests = []
    for path in dict.fromkeys(filter(None, map(file_of, inputs))):
        with open(path, "rb") as file:
            digests.append((str(path), hashlib.file_digest(file, "sha256").hexdigest()))
    remarks = [Finding("warning", "warning", text) for text in warnings_so_far()]
    remarks += [Finding("reading", "note", text) for text in notes]
    command = spelled(context.info_name, source, *given_flags(context))
    return Provenance("standard input" if source == "-" else Path(source).name, command, follow_up, digests, remarks)
