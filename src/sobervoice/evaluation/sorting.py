"""Natural sort order for names that contain numbers."""

import re


def get_natural_sort_key(name: str) -> list[str | float]:
    """Return a sort key that compares the numbers in `name` by value.

    >>> sorted(["hour 10", "hour 2", "hour 1.5"], key=get_natural_sort_key)
    ['hour 1.5', 'hour 2', 'hour 10']
    """
    return [float(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+(?:\.\d+)?)", name))]
