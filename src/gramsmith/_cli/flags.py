"""How flags are declared, singly or as the fields of a record, and how they are spelled out again."""

import functools
from collections.abc import Callable, Collection, Mapping
from dataclasses import Field, dataclass, field, fields, is_dataclass
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, get_args, get_origin

import typer

from gramsmith._cli.common import JsonOption
from gramsmith._shell import command_line


def flag(
    usage: str,
    text: str,
    panel: str | None = None,
    *,
    default: object = None,
    show_default: bool = False,
    **limits: Any,
) -> Any:
    """The default of a command's parameter, or of a record's field, that makes it a flag of the same name.

    `usage` is "FILE" for a value, "--output -o FILE" to name it too, or "--batch" for a switch. With `default=...` the
    flag is required. `limits` are Typer's `min` and `max`.
    """
    names = [word for word in usage.split() if word.startswith("-")]
    metavar = next((word for word in usage.split() if word not in names), None)
    default = False if names and not metavar else default
    option = typer.Option(
        default, *names, metavar=metavar, help=text, rich_help_panel=panel, show_default=show_default, **limits
    )
    return field(default=default, metadata={"option": option})


@dataclass(frozen=True)
class Subset:
    """In `Annotated[Record, Subset(...)]`, the fields that a command has flags for. The rest keep their defaults."""

    only: Collection[str] | None = None
    without: Collection[str] = ()
    reworded: Mapping[str, Field[object]] = field(default_factory=dict)  # a `flag` in place of the record's own

    def __contains__(self, name: str) -> bool:
        return (self.only is None or name in self.only) and name not in self.without


def as_command(function: Callable[..., object]) -> Callable[..., object]:
    """What Typer runs for a function: it has `--json`, and a flag for each field of a parameter that is a dataclass."""
    parameters: list[Parameter] = []
    records: dict[str, tuple[type, list[str]]] = {}

    def add(name: str, hint: object, default: object) -> None:
        default = default.metadata["option"] if isinstance(default, Field) else default
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=hint))

    for name, parameter in signature(function).parameters.items():
        hint = parameter.annotation
        kind, subset = get_args(hint) if get_origin(hint) is Annotated else (hint, Subset())
        if isinstance(kind, type) and is_dataclass(kind):
            taken = [part for part in fields(kind) if part.name in subset]
            records[name] = kind, [part.name for part in taken]
            for part in taken:
                add(part.name, part.type, subset.reworded.get(part.name, part))
        else:
            add(name, hint, parameter.default)
    add("json", JsonOption, False)

    @functools.wraps(function)
    def command(*, json: bool, **values: object) -> object:
        built = {name: kind(**{key: values.pop(key) for key in keys}) for name, (kind, keys) in records.items()}
        return function(**values, **built)

    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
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
            word = f"--{'no-' if item is False else ''}{name.replace('_', '-')}"
            line += [word] if isinstance(item, bool) else [word, str(item)]
    return command_line(line)
