"""The state of compiled code: NumPy records, each declared as an annotated class with a field a line.

    class Servo(Record):
        position_rad: float
        is_stuck: bool
        history_rad: Annotated[Floats, 8]

`Servo.dtype` is the record type. The class is never instantiated: it annotates the records that kernels are handed,
so that mypy checks their fields. Compiled code reads `servo.position_rad`, and Python `servo["position_rad"]`.
"""

from collections.abc import Iterator
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    ClassVar,
    Protocol,
    TypeVar,
    get_args,
    get_origin,
    get_type_hints,
    overload,
)

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.int8]


class Record:
    """A field is a float, int, bool, enumeration, NumPy scalar or Record, or `Annotated[an array type, *shape]`.

    It may also be another annotated class of such fields, such as a NamedTuple that Python code reads too.
    """

    dtype: ClassVar[np.dtype] = np.dtype([])

    def __init_subclass__(cls) -> None:
        inherited = [(name, cls.dtype[name]) for name in cls.dtype.names or ()]
        own = [(name, dtype_of(annotation)) for name, annotation in cls.__annotations__.items()]
        cls.dtype = np.dtype(inherited + own, align=True)

    @classmethod
    def zeros(cls: "type[AnyRecord]", *shape: int) -> "Records[AnyRecord]":
        return np.zeros(shape, cls.dtype)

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
    def __getitem__(self, field: str, /) -> Any: ...

    @overload
    def __getitem__(self, fields: list[str], /) -> Any: ...

    def __setitem__(self, where: Any, value: Any, /) -> None: ...

    def __iter__(self) -> Iterator[_Element]: ...

    def __len__(self) -> int: ...


def fill(target: Any, **values: Any) -> None:
    """Set fields of a record, or of every record of an array, from Python."""
    for name, value in values.items():
        target[name] = value


def dtype_of(annotation: Any) -> np.dtype:
    """The NumPy type of a field with this annotation."""
    if get_origin(annotation) is Annotated:
        array, *shape = get_args(annotation)
        element = get_args(array)[-1]  # of Records[X], or the dtype[X] of an NDArray
        return np.dtype((dtype_of(*get_args(element) or [element]), tuple(shape)))
    if issubclass(annotation, Record):
        return annotation.dtype
    if issubclass(annotation, int):
        return np.dtype(np.int64)  # a bool too takes a whole word
    if issubclass(annotation, float | np.generic):
        return np.dtype(annotation)
    hints = get_type_hints(annotation)  # without their constraints
    return np.dtype([(name, dtype_of(hints[name])) for name in annotation.__annotations__], align=True)
