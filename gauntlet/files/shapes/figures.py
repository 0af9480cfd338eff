"""A figure inside a range and one well outside it, which look alike."""

from decimal import Decimal
from itertools import product

from liegauntlet.harness.hashing import uniform

# The lower and the upper bound.
Range = tuple[float | None, float | None]

_MARGIN = Decimal("0.25")
_DRAWS = 40


def true_and_false_figures(bounds: Range, seed: str, is_percentage: bool) -> list[str]:
    """Both have as many significant digits, the same last one, and if there is room the same magnitude.

    A missing bound may mean an exact value or an open range. The figures are true and false under both readings.
    Empty if no such false figure exists.
    """
    low, high = (None if bound is None else Decimal(str(bound)) for bound in bounds)
    given = [bound for bound in (low, high) if bound is not None]
    true = _roundest(given[0], given[-1])
    sign, digits, exponent = true.as_tuple()
    for shift, attempt in product((0, -1, 1, -2, 2), range(_DRAWS)):
        # Log-uniform, since real figures start with small digits more often (Benford's law).
        drawn = str(int(10 ** (len(digits) - 1 + uniform("figure", seed, attempt))))
        mantissa = (*map(int, drawn[:-1]), digits[-1] if len(digits) > 1 else int(drawn))
        false = Decimal((sign, mantissa, int(exponent) + shift))
        is_below = low is not None and false < low - abs(low) * _MARGIN
        is_above = high is not None and false > high + abs(high) * _MARGIN
        if (is_below or is_above) and not (is_percentage and true <= 100 < false):
            # A separator would make a year look odd.
            return [format(figure, ",f" if abs(true) >= 10_000 else "f") for figure in (true, false)]
    return []


def _roundest(low: Decimal, high: Decimal) -> Decimal:
    """The middle of the range, with as few digits as keep it inside."""
    middle = (low + high) / 2
    rounded = (round(middle, digits - middle.adjusted()) for digits in range(20))
    return next((figure for figure in rounded if low <= figure <= high), middle).normalize()
