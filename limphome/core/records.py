"""The state of compiled code: NumPy records, each declared as an annotated class with a field a line.

    class Servo(Record):
        position_rad: float
        is_stuck: bool
        history_rad: Annotated[Floats, 8]

`Servo.dtype` is the record type. The class is never instantiated: it annotates the records that kernels are handed,
so that mypy checks their fields. Compiled code reads `servo.position_rad`, and Python `servo["position_rad"]`.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Protocol, TypeVar, get_args, get_origin, overload

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.int8]


class Record:
    """A field is a float, int, bool, enumeration, NumPy scalar or Record, or `Annotated[an array type, *shape]`."""

    dtype: ClassVar[np.dtype] = np.dtype([])

    def __init_subclass__(cls) -> None:
        inherited = [(name, cls.dtype[name]) for name in cls.dtype.names or ()]
        own = [(name, _dtype_of(annotation)) for name, annotation in cls.__annotations__.items()]
        cls.dtype = np.dtype(inherited + own, align=True)

    @classmethod
    def zeros(cls: "type[AnyRecord]", *shape: int) -> "Records[AnyRecord]":
        return np.zeros(shape, cls.dtype)  # type: ignore[return-value]

    if TYPE_CHECKING:

        def __getitem__(self, field: str) -> Any: ...

        def __setitem__(self, field: str, value: Any) -> None: ...


AnyRecord = TypeVar("AnyRecord", bound=Record)
_Element = TypeVar("_Element", covariant=True)


class Records(Protocol[_Element]):
    """How mypy sees a NumPy array of records."""

    @overload
    def __getitem__(self, index: int | tuple[int, int], /) -> _Element: ...

    @overload
    def __getitem__(self, span: slice, /) -> "Records[_Element]": ...

    @overload
    def __getitem__(self, fields: str | list[str], /) -> Any: ...

    def __setitem__(self, where: Any, value: Any, /) -> None: ...

    def __iter__(self) -> Iterator[_Element]: ...

    def __len__(self) -> int: ...


def fill(target: Any, **values: Any) -> None:
    """Set fields of a record, or of every record of an array, from Python."""
    for name, value in values.items():
        target[name] = value


def _dtype_of(annotation: Any) -> np.dtype:
    if get_origin(annotation) is Annotated:
        array, *shape = get_args(annotation)
        if array is Any:
            return shape[0]
        element = get_args(array)[-1]  # of Records[X], or the dtype[X] of an NDArray
        return np.dtype((_dtype_of(*get_args(element) or [element]), tuple(shape)))
    if issubclass(annotation, Record):
        return annotation.dtype
    return np.dtype(np.int64 if issubclass(annotation, int) else annotation)  # a bool too takes a whole word
