"""Which keys each class has in a stored file, and the one walk that writes and reads them.

A key is part of the format and an attribute is not. To rename an attribute, keep its key: `old_key="new_name"`.
A key that a released class gains needs a value for the files that lack it: `new_key=Key(default=...)`.
"""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, ClassVar, TypeVar

from gramsmith._storage import save_state
from gramsmith._types import PathLike

T = TypeVar("T")
_REQUIRED = object()


@dataclass(frozen=True)
class Key:
    """How one stored key maps to an attribute. None passes through every conversion."""

    attribute: str = ""  # by default the key itself
    holds: tuple[type, ...] | None = None  # a record, or a list of them, of one of these classes; () is the owner's
    write: Callable[[Any], object] | None = None
    read: Callable[[Any], object] | None = None
    optional: bool = False  # an object may lack the attribute, and a file the key: then the class's default applies
    default: object = _REQUIRED  # the attribute if a file is older than the key, or a function of the file's keys
    gained: Mapping[str, object] | None = None  # for a dict, such as parameters: the entries that older files lack


@dataclass(frozen=True)
class Schema:
    keys: Mapping[str, Key]
    inline: Mapping[str, type]  # attributes that hold records whose keys stand among the owner's
    given: tuple[str, ...]  # arguments that no file holds, and that the reader supplies

    def fits(self, state: Mapping[str, object]) -> bool:
        return all(name in state or key.default is not _REQUIRED for name, key in self.keys.items())


_SCHEMAS: dict[type, Schema] = {}


def stored(
    *names: str, inline: Mapping[str, type] | None = None, given: tuple[str, ...] = (), **keys: Key | str | type
) -> Callable[[type[T]], type[T]]:
    """Declare a class's keys: `names` are those of its attributes, and a keyword gives an attribute, a class or a Key.

    The class is rebuilt by calling its `_restore`, or else itself, with each attribute and each of `given` by name.
    """
    spelled = dict.fromkeys(names, Key())
    for name, key in keys.items():
        spelled[name] = key if isinstance(key, Key) else Key(key) if isinstance(key, str) else Key(holds=(key,))

    def declare(cls: type[T]) -> type[T]:
        _SCHEMAS[cls] = Schema(spelled, inline or {}, given)
        return cls

    return declare


def schema_of(cls: type) -> Schema | None:
    return next((_SCHEMAS[base] for base in cls.__mro__ if base in _SCHEMAS), None)


def given_to(cls: type) -> set[str]:
    """The arguments that a reader may supply to this class, or to the records that it holds."""
    schema = _SCHEMAS[cls]
    held = [*schema.inline.values(), *(record for key in schema.keys.values() for record in key.holds or ())]
    return set(schema.given).union(*map(given_to, held))


def to_state(value: object) -> Any:
    """A record, or a list of records, as the tree that `save_state` takes. Anything else stays as it is."""
    if (schema := schema_of(type(value))) is None:
        return [to_state(item) for item in value] if isinstance(value, list) else value
    state = {}
    for name, key in schema.keys.items():
        attribute = key.attribute or name
        part = getattr(value, attribute, None) if key.optional else attrgetter(attribute)(value)
        state[name] = to_state(part) if key.write is None or part is None else key.write(part)
    for attribute in schema.inline:
        state |= to_state(getattr(value, attribute))
    return state


def from_state(classes: tuple[type[T], ...], state: Mapping[str, Any], **given: object) -> T:
    """The record, of the first of these classes whose keys the state has."""
    cls = next((cls for cls in classes if _SCHEMAS[cls].fits(state)), classes[-1])
    schema = _SCHEMAS[cls]
    parts = {name: given.get(name) for name in schema.given}
    parts |= {attribute: from_state((record,), state, **given) for attribute, record in schema.inline.items()}
    for name, key in schema.keys.items():
        attribute = (key.attribute or name).rpartition(".")[2]
        if name not in state and key.default is not _REQUIRED:
            parts[attribute] = key.default(state) if callable(key.default) else deepcopy(key.default)
        elif name in state or not key.optional:
            parts[attribute] = _read(key, state[name], cls, given)
    restored: T = getattr(cls, "_restore", cls)(**parts)
    return restored


def _read(key: Key, part: Any, owner: type, given: Mapping[str, object]) -> object:
    if part is None:
        return None
    if key.gained is not None:
        part = deepcopy(dict(key.gained)) | part
    if key.holds is not None:
        states = part if isinstance(part, list) else [part]
        held: list[object] = [from_state(key.holds or (owner,), one, **given) for one in states]
        part = held if states is part else held[0]
    return part if key.read is None else key.read(part)


class Stored:
    """Gives `save` to a class that has declared its keys."""

    _kind: ClassVar[str]  # what `_load` knows it by

    def save(self, path: PathLike) -> None:
        """Store this as an .npz file, which `gramsmith.load` opens. The file holds no code."""
        save_state(path, self._kind, to_state(self))
