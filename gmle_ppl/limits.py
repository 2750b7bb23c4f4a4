"""The largest inputs the package accepts. Past them it refuses before allocating anything."""

MAX_STRATA = 20_000_000
MAX_TEXT_BYTES = 4_000_000_000
MAX_COUNT = 10**9
MAX_ATOMS = 1_000_000
MAX_MATRIX_ENTRIES = 200_000_000
MAX_RUNS = 10_000_000
MAX_CATEGORIES = 30
MAX_DOMAINS = 100_000
MAX_COEFFICIENTS = 2_000  # the time grows as its cube


def refuse_above(amount: float, limit: int, what: str) -> None:
    """Raise ``ValueError`` if there are more than `limit` of `what`."""
    if amount > limit:
        raise ValueError(f"{amount:,.0f} {what} is more than the limit of {limit:,}")
