"""The sizes past which a file is refused, as reading it would take more memory than a laptop has."""

from limphome.core.errors import InputError

MOST_BYTES = 2_000_000_000
MOST_JSON_BYTES = 200_000_000  # parsed, JSON takes over ten times its size
MOST_WORKBOOK_BYTES = 100_000_000
MOST_VALUES = 500_000_000  # 4 GB of floats


def check_size(size: int, most: int, what: str) -> None:
    if size > most:
        raise InputError(f"it is larger than {most // 10**6:,} MB, the limit for {what}. Split it into parts.")
