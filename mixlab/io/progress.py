"""One progress bar for terminals and notebooks."""

from collections.abc import Iterable
from typing import Any


def progress(items: Iterable[Any] | None, label: str, *, total: int | None = None, unit: str = "it") -> Any:
    """Wrap `items` in a tqdm bar on standard error that shows only if the work lasts over two seconds."""
    from tqdm import tqdm

    return tqdm(items, desc=label, total=total, unit=unit, delay=2, mininterval=1, leave=False)
