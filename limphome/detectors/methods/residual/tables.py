"""How mypy sees an array of records that has a row for each run."""

from typing import Any, Protocol, TypeVar, overload

from limphome.core.records import Records

_Element = TypeVar("_Element", covariant=True)


class RecordRows(Protocol[_Element]):
    @overload
    def __getitem__(self, run: int, /) -> Records[_Element]: ...

    @overload
    def __getitem__(self, place: tuple[int, int], /) -> _Element: ...

    @overload
    def __getitem__(self, field: str, /) -> Any: ...

    def __setitem__(self, field: str, value: Any, /) -> None: ...
