"""What every result inherits: its display and its report."""

from importlib import import_module
from typing import TYPE_CHECKING

from gramsmith._display.summary import Summary

if TYPE_CHECKING:
    from gramsmith._display.account import Account
    from gramsmith._types import PathLike


class Displayed:
    """Gives a result its display from `_summary`. A dataclass must say `repr=False` to inherit it.

    That is enough for a report too. To say more there, return ``replace(super()._account(), ...)`` from `_account`.
    """

    def _summary(self) -> Summary:
        raise NotImplementedError

    def _account(self) -> "Account":
        from gramsmith._display.account import plain_account

        return plain_account(self, self._summary())

    def __repr__(self) -> str:
        return self._summary().text()

    def _repr_html_(self) -> str:
        return self._summary().html()

    def report(self, path: "PathLike") -> None:
        """Write a page that explains this result (.html), or the record of it that a reviewer files (.xlsx).

        The page has pictures, runs no script and fetches nothing. The record holds the matrices whole, the changes,
        the constraints, the options, the version, a digest of the input and the command that checks it again. It
        needs the extra "excel", and takes up to 1,000 objects.
        """
        # The one call upwards: a report diagnoses the input and writes files, which layers above the results do.
        import_module("gramsmith._report").report(self, path)


def summary_of(result: Displayed) -> Summary:
    """For a command that adds to it. A method for it would be public for ever."""
    return result._summary()


def account_of(result: Displayed) -> "Account":
    return result._account()
