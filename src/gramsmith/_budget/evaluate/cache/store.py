"""What a run asks of its cache."""

import json
import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, NamedTuple

import numpy as np

from gramsmith._budget.evaluate.cache import rows, salvage
from gramsmith._budget.evaluate.cache.claims import Claims
from gramsmith._budget.evaluate.cache.database import Database
from gramsmith._budget.evaluate.calls import Kernel
from gramsmith._budget.evaluate.identity import captured_floats, default_kernel_id
from gramsmith._errors import InputError, warn
from gramsmith._types import Array, PathLike

_PAIRS_A_PAGE = 140
_AUDITED_PAIRS, _AUDITED_FOR_EACH_PLANNED = 5000, 4  # so an audit costs about as much as writing the run's own pairs


class Share(NamedTuple):
    """What became of the pairs that a run offered to evaluate."""

    values: Array  # that other runs have found meanwhile, else NaN
    is_awaited: Array  # claimed by another run
    taken: Array  # positions
    claim: int | None


class PairCache:
    """One kernel's values, by the content of both items. Each write is a transaction, and runs may share a file."""

    def __init__(self, path: PathLike, kernel: Kernel, kernel_id: str | None) -> None:
        self.path = path
        self._identity = default_kernel_id(kernel) if kernel_id is None else kernel_id
        self._captured = captured_floats(kernel) if kernel_id is None else {}
        self._items: dict[int, bytes] = {}
        self._seal, self._claims = rows.Seal(self._identity, {}), Claims()
        self._is_audited = self._is_shared = self._has_claims = False
        self._database = Database(path, self._rebuild)
        try:
            stored_floats = self._database.run(self._open)
            self._database.use_write_ahead_log()
            self._version = self._database.run(lambda database: _pragma(database, "data_version"), writes=False)
            self._warn_of_changes(stored_floats)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with suppress(sqlite3.Error):  # they would expire in any case
            if self._has_claims:
                self._database.attempt(self._claims.withdraw)
        self._database.close()

    @property
    def _kernel_row(self) -> rows.Row:
        return self._identity, json.dumps(self._captured)

    def _rebuild(self, file: IO[bytes], database: sqlite3.Connection) -> int:
        return salvage.rebuild(file, database, self._kernel_row, self._items)

    def _open(self, database: sqlite3.Connection) -> dict[str, float]:
        application, version = _pragma(database, "application_id"), _pragma(database, "user_version")
        columns = [column[1] for column in database.execute("PRAGMA table_info(pairs)")]
        if application == 0 and not database.execute("SELECT 1 FROM sqlite_master").fetchone():
            rows.create(database)
        elif application != rows.APPLICATION_ID and columns != rows.PAIR_COLUMNS:
            raise InputError(f"{self.path} is another program's database, not a pair cache. Name a new file.")
        elif version > rows.FORMAT:
            raise InputError(
                f"The cache {self.path} has format version {version}, and this gramsmith reads up to version "
                f"{rows.FORMAT}. Upgrade gramsmith to open it."
            )
        elif version == 1 and len(columns) < len(rows.PAIR_COLUMNS):
            rows.migrate(database)
        elif (application, version) != (rows.APPLICATION_ID, rows.FORMAT):
            raise rows.DamageError("its header is wrong")
        if not database.execute("SELECT 1 FROM pairs").fetchone():
            # A kernel that never gave a value, and has since been mended, has no claim on the file.
            database.execute("DELETE FROM kernel")
            rows.insert(database, "kernel", [self._kernel_row])
        return dict(json.loads(self._check_kernel(database)))

    def _check_kernel(self, database: sqlite3.Connection) -> str:
        """Returns the floats that it captured, as JSON."""
        ((stored, floats),) = rows.verified(database.execute("SELECT * FROM kernel"))
        if stored != self._identity:
            raise InputError(
                f"The cache {self.path} was made for the kernel {stored!r}, and this one is {self._identity!r}. "
                f'Name a new cache file, or, if the kernel\'s values have not changed, pass kernel_id="{stored}".'
            )
        return str(floats)

    def _warn_of_changes(self, stored_floats: dict[str, float]) -> None:
        for name, before in stored_floats.items():
            if (now := self._captured.get(name, before)) != before:
                warn(
                    f"The kernel reads {name} = {now!r}, which was {before!r} when the cache {self.path} "
                    "was made. If that changes its values, the cached ones are wrong: name a new cache file. "
                    f'If not, pass kernel_id="{self._identity}" to say so.'
                )

    def register(self, digests: Sequence[bytes | None]) -> tuple[Array, bool]:
        """The items' ids, and whether all of them are new to a cache that already holds values."""

        def look_up(database: sqlite3.Connection) -> tuple[Array, bool]:
            last = rows.verified(database.execute("SELECT * FROM items ORDER BY id DESC LIMIT 1"))
            last_id, ids = next(last, (0,))[0], {}
            new: list[rows.Row] = []
            for digest in dict.fromkeys(digests):
                held = next(rows.verified(database.execute("SELECT * FROM items WHERE digest = ?", (digest,))), None)
                if held is None:
                    new.append(held := (last_id + len(new) + 1, digest))
                ids[held[1]] = held[0]
            # An item that the index has lost would pass for new.
            is_small = bool(new) and last_id <= _AUDITED_FOR_EACH_PLANNED * len(digests)
            table = rows.verified(database.execute("SELECT * FROM items") if is_small else ())
            if ids.keys() != set(digests) or any(ids.get(digest, k) != k for k, digest in table):
                raise rows.DamageError("its index of items is wrong")
            rows.insert(database, "items", new)
            has_values = database.execute("SELECT 1 FROM pairs").fetchone() is not None
            return np.array([ids[digest] for digest in digests], rows.ID_TYPE), has_values and len(new) == len(ids)

        ids, are_all_new = self._database.run(look_up)
        self._items |= {k: digest for k, digest in zip(ids.tolist(), digests, strict=True) if digest is not None}
        self._seal = rows.Seal(self._identity, self._items)
        return ids, are_all_new

    def audit(self, planned: int) -> None:
        """Check the whole file, once, unless that would be out of proportion to a run of so many pairs."""

        def check(database: sqlite3.Connection) -> None:
            if _PAIRS_A_PAGE * _pragma(database, "page_count") <= _AUDITED_PAIRS + _AUDITED_FOR_EACH_PLANNED * planned:
                rows.audit(database, self._identity)

        if not self._is_audited:
            self._is_audited = True
            self._database.run(check, writes=False)

    def read(self, first: Array, second: Array) -> Array:
        """The values of pairs of ids, with NaN for those that are not held."""
        return self._database.run(lambda database: self._read(database, first, second), writes=False)

    def _read(self, database: sqlite3.Connection, first: Array, second: Array) -> Array:
        codes, inverse = np.unique(rows.codes(first, second), return_inverse=True)
        values = np.full(len(codes), np.nan)
        for block in rows.in_blocks(rows.look_up(database, codes)):
            self._seal.verify(block)
            held = rows.codes(block[0], block[1])
            places = np.minimum(np.searchsorted(codes, held), len(codes) - 1)
            if (codes[places] != held).any():  # SQLite trusts the order of its rows
                raise rows.DamageError("a search found the wrong pair")
            values[places] = block[2]
        return np.asarray(values[inverse])

    def claim(self, first: Array, second: Array, count: int) -> Share:
        """Of pairs that `read` lacked, take up to `count` that no other run has found or is evaluating.

        Reading is slow, so it is done without the lock: before, to pass over what is known, and after, for what came in
        between. A run writes a batch and drops its claim at once, so no pair escapes both.
        """

        def take(database: sqlite3.Connection) -> tuple[Array, Array, int | None]:
            self._is_shared |= self._database.n_repairs > 0 or _pragma(database, "data_version") != self._version
            is_awaited = np.isnan(values) & np.isin(codes, self._claims.of_others(database))
            taken = np.flatnonzero(np.isnan(values) & ~is_awaited)[:count]
            return is_awaited, taken, self._claims.add(database, codes[taken]) if len(taken) else None

        codes, self._has_claims = rows.codes(first, second), True
        values = self.read(first, second) if self._is_shared else np.full(len(first), np.nan)
        is_awaited, taken, claim = self._database.run(take)
        if self._is_shared:
            values[taken] = self.read(first[taken], second[taken])
        return Share(values, is_awaited, taken[np.isnan(values[taken])], claim)

    def release(self) -> None:
        """Give up all claims."""
        if self._has_claims:
            self._database.run(self._claims.withdraw)
            self._has_claims = False

    def write(self, first: Array, second: Array, values: Array, claim: int | None, seconds: float) -> None:
        """Keep a batch's values. A failure, which is NaN, may be passing, so the next run tries that pair again."""

        def insert(database: sqlite3.Connection) -> None:
            self._check_kernel(database)  # another kernel may have claimed the file while it was empty
            self._seal.insert(database, high, low, values[known])
            self._claims.settle(database, claim)

        known = ~np.isnan(values)
        high, low = np.maximum(first, second)[known], np.minimum(first, second)[known]
        self._claims.longest_batch = max(self._claims.longest_batch, seconds)
        self._database.run(insert)

    def recall(self, plan: str) -> Array:
        """The ids that earlier runs chose under this plan, in their order."""

        def select(database: sqlite3.Connection) -> Array:
            chosen = []
            steps = rows.verified(database.execute("SELECT * FROM choices ORDER BY step"))
            for expected, (step, its_plan, ids) in enumerate(steps, start=1):
                if step != expected:
                    raise rows.DamageError("one of its choices is missing")
                chosen += [ids] if its_plan == plan else []
            return np.frombuffer(b"".join(chosen), dtype=rows.ID_TYPE)

        return self._database.run(select, writes=False)

    def remember(self, plan: str, ids: Array) -> None:
        def append(database: sqlite3.Connection) -> None:
            (step,) = database.execute("SELECT coalesce(max(step), 0) + 1 FROM choices").fetchone()
            rows.insert(database, "choices", [(step, plan, ids.astype(rows.ID_TYPE).tobytes())])

        self._database.run(append)


def _pragma(database: sqlite3.Connection, name: str) -> int:
    return int(database.execute(f"PRAGMA {name}").fetchone()[0])
