"""Finding which column of a user's file plays which role."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from mixlab.io.errors import InputError, excerpt
from mixlab.io.spreadsheets import column_key


class Roles(NamedTuple):
    """The roles that one kind of file has, with their usual column names.

    An earlier name wins. The names of an inner tuple rank alike, so a file that has two of them is ambiguous.
    Case, spaces and punctuation play no part.
    """

    names: Mapping[str, Sequence[str | tuple[str, ...]]]
    flag: str = ""  # with which the user chooses a column

    def usual(self, *roles: str) -> list[str]:
        """The usual names of some roles, or of all."""
        return [name for role in roles or self.names for rank in self.names[role] for name in _ranked_alike(rank)]

    def check(self, chosen: Iterable[str]) -> None:
        """Refuse a role that does not exist."""
        if unknown := [role for role in chosen if role not in self.names]:
            raise InputError(f"{unknown[0]!r} is no role of a column; the roles are {', '.join(self.names)}")

    def find(
        self, header: Iterable[str], chosen: Mapping[str, str] | None = None, path: object = None
    ) -> dict[str, str]:
        """The column of each role that the header has, as spelt there. No column plays two roles unless chosen."""
        header = list(header)
        self.check(chosen or {})
        columns = {role: require_column(header, name, path) for role, name in (chosen or {}).items()}
        free = [name for name in header if name not in columns.values()]
        for role in [role for role in self.names if role not in columns]:
            for rank in self.names[role]:
                rivals = present(free, _ranked_alike(rank))
                if len(rivals) > 1:
                    remedy = f"choose with {self.flag} {role}={rivals[0]}" if self.flag else "remove one"
                    raise InputError(f"the columns {' and '.join(rivals)} could each be the {role}; {remedy}", path)
                if rivals:
                    columns[role] = rivals[0]
                    free.remove(rivals[0])
                    break
        return columns

    def missing(self, role: str, header: Iterable[str], path: object) -> InputError:
        """The error for a file that lacks a role which it needs."""
        remedy = f"; name it as in {self.flag} {role}=NAME" if self.flag else ""
        usual = ", ".join(self.usual(role)[:4])
        return InputError(f"no column of {role} (such as {usual}) among {excerpt(list(header), 300)}{remedy}", path)


def _ranked_alike(rank: str | tuple[str, ...]) -> tuple[str, ...]:
    return (rank,) if isinstance(rank, str) else rank


def present(header: Iterable[str], names: Iterable[str]) -> list[str]:
    """Those of `names` that the header has, in the order of `names` and in the header's spelling."""
    spelling = {column_key(name): name for name in header}
    return [spelling[key] for key in dict.fromkeys(map(column_key, names)) if key in spelling]


def require_column(header: Sequence[str], name: str, path: object) -> str:
    """A column that the user named, in the header's spelling."""
    if not (matches := present(header, [name])):
        raise InputError(f"no column {name!r}; it has {excerpt(list(header), 300)}", path)
    return matches[0]
