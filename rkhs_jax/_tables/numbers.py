"""Text that spells numbers, and text that only looks as if it did."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from .._core.errors import InputError
from .._core.text import quoted
from .cells import Cells, option

# A number in any country's spelling, with or without a currency, a bound or a percent sign.
NUMBER = re.compile(r"[-+−(<>~$€£¥'=\"\s]*[.,]?\d[\d.,'’_\s]*([eEdD][-+]?\d+)?[-%‰$€£¥)*\"\s]*")
PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
_COMMA_DECIMAL = re.compile(r"[-+]?[\d.]*\d,\d+([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([,.'’\s])\d{3}(\1\d{3})*([.,]\d+)?")
_BELOW_A_THOUSAND = re.compile(r"-?\d{1,3}")
_THOUSANDS_OR_DECIMALS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_AFFIXED = re.compile(r"(\D{0,8}?)([-+]?\d[\d.,'’ ]{0,24})(\D{0,8})")
_CURRENCY_CODE = re.compile(r"\b(USD|EUR|GBP|CHF|JPY|CNY|INR|[CA][AU]D|BRL|[SND][EOK]K|kr|Rs|zł)\b")
_BAND = re.compile(
    r"[<>≤≥]|\d ?\+|\d ?\D{0,3} ?(-|–|—|to|\.\.) ?\D{0,3}\d|^[\[(].*\d.*[,;].*[\])]$"
    r"|more|plus|less|fewer|over|under|above|below|older",
    re.IGNORECASE,
)
_MOST_NUMBERS_AMONG_BANDS = 20  # More are measurements, with a limit of detection among them.


def parse_numbers(
    texts: Sequence[str], decimal: str = ".", thousands: str | None = None
) -> np.ndarray | None:
    """None unless every text is a number. A thousands mark counts only between groups of digits."""
    point, digits = re.escape(decimal), r"\d+"
    if thousands:
        mark = re.escape(thousands)
        digits = rf"(?:[1-9]\d{{0,2}}(?:{mark}\d{{2,3}})*{mark}\d{{3}}|\d+)"
    number = rf"[-+−]?(?:(?:{digits}(?:{point}\d*)?|{point}\d+)(?:e[-+]?\d+)?|inf(?:inity)?)"
    lines = "\n".join([*texts, ""])  # One match and one split are far quicker than one per cell.
    if not re.fullmatch(rf"(?:{number}\n)*+", lines, re.ASCII | re.IGNORECASE):
        return None
    lines = lines.replace(thousands or "\0", "").replace(decimal, ".").replace("−", "-")
    values = np.array(lines.split(), float)
    is_whole = not re.search("[.eEiI]", lines) and np.abs(values).max(initial=0) < 2.0**63
    return np.array(lines.split(), np.int64) if is_whole else values


def may_hold_thousands(texts: Sequence[str]) -> bool:
    """Whether each is like 987 or like 1.234."""
    return all(_BELOW_A_THOUSAND.fullmatch(t) or _THOUSANDS_OR_DECIMALS.fullmatch(t) for t in texts)


def refuse_ambiguous_points(cells: Cells) -> None:
    """987 beside 1.234 and 12.500 may mean thousands, and would be misread without a word."""
    if not may_hold_thousands(cells.filled):
        return
    grouped = [text for text in cells.filled if "." in text]
    whole = [abs(int(text)) for text in cells.filled if "." not in text]
    # Whoever wrote decimals would not have written both 15 and 1.200.
    padded = any(whole) and any(text.endswith("00") for text in grouped)
    if grouped and (max(whole, default=0) >= 100 or padded):
        raise InputError(
            f"in column {quoted(cells.name)}, the point of {quoted(grouped[0])} may "
            "mark decimals or thousands. Say which, with --decimal . or with "
            "--decimal , --thousands . (the same options in read_table)."
        )


def are_bands(texts: Sequence[str]) -> bool:
    """Whether some are like <100, 25-29 or 4+, and few are numbers."""
    rest = [t for t in texts if PLAIN_NUMBER.fullmatch(t) or not _BAND.search(t)]
    numbers = sum(bool(NUMBER.fullmatch(text)) for text in rest)
    return len(rest) < len(texts) and numbers <= _MOST_NUMBERS_AMONG_BANDS


def refuse_numbers_as_text(cells: Cells, too_many_levels: bool) -> None:
    """Raise, with the likeliest remedy, if most cells look like numbers."""
    step = -(-len(cells.filled) // 2000)  # So many decide it.
    texts, counts = cells.filled[::step], cells.counts[cells.is_filled][::step]
    units = Counter(re.sub(r"^[^a-zA-Zµ°]*", "", text) for text in texts)
    unit = units.most_common(1)[0][0] if len(texts) > 5 else ""
    like = [
        bool(NUMBER.fullmatch(text.removesuffix(unit))) or (too_many_levels and _is_amount(text))
        for text in texts
    ]
    if counts @ like > counts.sum() / 2 or sum(like) > max(5, len(texts) / 2):
        raise not_numbers(cells)


def _is_amount(text: str) -> bool:
    """Such as R$ 12, 3.5k or pH 7.2, but not a label such as shop 12."""
    if not (parts := _AFFIXED.fullmatch(text)):
        return False
    affixes = f"{parts[1]} {parts[3]}"
    is_money = _CURRENCY_CODE.search(affixes) or "Sc" in map(unicodedata.category, affixes)
    # With no space after its letter, A09.1 is a code.
    is_code = parts[1][-1:].isalpha()
    return bool(is_money or (re.search(r"\d[.,]\d", parts[2]) and not is_code))


def not_numbers(cells: Cells) -> InputError:
    odd = [text for text in cells.filled if not PLAIN_NUMBER.fullmatch(text)]
    words = [text for text in odd if not re.search(r"\d", text)]
    text = (words or odd or cells.filled)[0]
    commas = [each for each in odd if _COMMA_DECIMAL.fullmatch(each)]
    if words:
        remedy = f"If that means missing, read the file with {option('na_values', text)}."
    elif any(not _GROUPED.fullmatch(each) for each in commas):
        remedy = f"If the comma marks decimals, read the file with {option('decimal', ',')}."
    elif grouped := _GROUPED.fullmatch(text):
        remedy = f"If its digits are grouped, read the file with {option('thousands', grouped[1])}."
        remedy += " Use --decimal , if a comma marks decimals." * bool(commas)
    else:
        remedy = "Write plain numbers with one decimal mark, and no units, symbols or quotes."
    return InputError(
        f"{cells.describe(text)}: it looks like numbers but was read as text. "
        f"{remedy} If the numbers are codes, use --categorical (categorical= in Python)."
    )
