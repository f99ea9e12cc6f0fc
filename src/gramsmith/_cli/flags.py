"""How flags are declared, singly or as the fields of a record, and how they are spelled out again."""

import functools
import inspect
import shlex
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, is_dataclass
from typing import Annotated, Any, get_args, get_origin

import typer

from gramsmith._cli.common import JsonOption


def option(usage: str, text: str, panel: str | None = None, *, show_default: bool = False) -> object:
    """A flag, named after its parameter. `usage` is "FILE" for a value, "--batch" for a switch, or "--out -o FILE"."""
    names = [word for word in usage.split() if word.startswith("-")]
    metavar = next((word for word in usage.split() if word not in names), None)
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel, show_default=show_default)


@dataclass(frozen=True)
class Subset:
    """In `Annotated[Record, Subset(...)]`, the fields that a command has flags for. The rest keep their defaults."""

    only: Collection[str] | None = None
    without: Collection[str] = ()
    reworded: Mapping[str, object] = field(default_factory=dict)  # an `option` in place of the record's own

    def __contains__(self, name: str) -> bool:
        return (self.only is None or name in self.only) and name not in self.without


def as_command(function: Callable[..., object]) -> Callable[..., object]:
    """What Typer runs for a function: it has `--json`, and a flag for each field of a parameter that is a dataclass."""
    parameters: list[inspect.Parameter] = []
    records: dict[str, tuple[type, list[str]]] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        hint = parameter.annotation
        kind, subset = get_args(hint) if get_origin(hint) is Annotated else (hint, Subset())
        if not (isinstance(kind, type) and is_dataclass(kind)):
            parameters.append(parameter)
            continue
        flags = [flag for flag in inspect.signature(kind).parameters.values() if flag.name in subset]
        records[name] = kind, [flag.name for flag in flags]
        for flag in flags:
            value_type, usual = get_args(flag.annotation)
            parameters.append(flag.replace(annotation=Annotated[value_type, subset.reworded.get(flag.name, usual)]))
    parameters.append(inspect.Parameter("json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=JsonOption))

    @functools.wraps(function)
    def command(*, json: bool, **values: object) -> object:
        built = {name: kind(**{flag: values.pop(flag) for flag in flags}) for name, (kind, flags) in records.items()}
        return function(**values, **built)

    command.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def given(record: object) -> dict[str, Any]:
    """The flags of a record that differ from their defaults."""
    return {name: value for name, value in vars(record).items() if value != getattr(type(record), name)}


def spelled(*words: object, **flags: object) -> str:
    """A command for the user to run next. A list is a flag that is repeated."""
    line = ["gramsmith", *map(str, words)]
    for name, value in flags.items():
        for item in value if isinstance(value, list) else [value]:
            flag = f"--{'no-' if item is False else ''}{name.replace('_', '-')}"
            line += [flag] if isinstance(item, bool) else [flag, str(item)]
    return shlex.join(line)
