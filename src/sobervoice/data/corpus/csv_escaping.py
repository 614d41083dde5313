"""Protection of CSV cells against spreadsheet formula injection."""

_FORMULA_PREFIXES = ("=", "+", "-", "@")


def escape_formula(value: str) -> str:
    """Return `value`, prefixed with an apostrophe if a spreadsheet would evaluate it as a formula."""
    is_formula = value.startswith(("\t", "\r")) or value.lstrip().startswith(_FORMULA_PREFIXES)
    return f"'{value}" if is_formula else value
