"""Text that holds quantities, told from text that holds names or codes.

Read as levels, a price or a date loses its order, and each new one is unknown. The
patterns here only recognize such text. They never parse it, as "1.234" and
"01/02/2024" mean different things in different places.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .times import kind_of, parse_iso

TOO_FEW_TO_TELL = 20
"""So few levels, if they repeat, may mix numbers and words, as in "1", "2", "more"."""
_TOO_FEW_TO_ORDER = 4
"""Trees learn so few levels as well as they would the numbers."""
_STRAY_SHARE = 0.02
"""Cells in no more of the rows than this are slips, and not what a column is about."""
_SAMPLE = 200

_GAP = re.compile(r"\W*|\s*(#.*|n/?a|nan|null|none)\s*", re.IGNORECASE)
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_CURRENCY = r"$¢-¥฿\u20a0-\u20cf"  # and Unicode's block of currency signs
_NUMBER = re.compile(
    rf"""
    [-+−–(<>≤≥~\s]* ([A-Z]{{0,3}} [{_CURRENCY}%] [-−(\s]*)?
    ([^\W\d_]{{2,3}} \.? \s (?=\d+[.,']\d))?  # USD 1,200 but not ID 1200
    (?P<digits>
        ( \d{{1,3}} (?P<group>[.,'\u2019\s]) (\d\d,)* \d{{3}} ((?P=group)\d{{3}})*
        | \d* )
        ( (?!(?P=group)) [.,] \d+ )? (?<=\d) ([eE][-+]?\d{{1,3}})?
    )
    \s* (?P<unit> [^\W\d_][^\d]{{0,11}} | [{_CURRENCY}%‰°"'][^\d]{{0,8}} | ) [-+)]?
    """,
    re.VERBOSE,
)
_DAY, _YEAR = r"(0?[1-9]|[12]\d|3[01])", r"(1[5-9]|2[01])\d\d"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_WORD = r"[^\W\d_]{3,10}\.?"
_CLOCK = r"\d{1,3}:[0-5]\d(:[0-5]\d)?([.,]\d+)?(\s?[a-z.]{1,4})?(\s?[-+][\d:]{2,5})?"
_TIME = re.compile(
    rf"""
    ({_WORD},?\s)?  # a weekday
    ( {_DAY} [-./]\s? {_DAY} [-./]\s? ({_YEAR}|\d\d)
    | {_YEAR} [-./年]\s? {_DAY} [-./月]\s? {_DAY} [.日]?
    | {_DAY} (\.|st|nd|rd|th)? [-/\s]? {_MONTH} ([-/,\s]* ({_YEAR}|\d\d))?
    | {_DAY} \.? [-\s] (de\s)? {_WORD} [-\s] (de\s)? {_YEAR}
    | {_MONTH} [-/\s] ({_DAY} (st|nd|rd|th)? [-/,\s]+)? ({_YEAR}|\d\d?)
    ) ([T,:\s]+ {_CLOCK} (\s{_YEAR})?)?
    | {_DAY}/{_YEAR} | {_YEAR} (/{_DAY} | -(0[1-9]|1[0-2]) | [-\s]?[QW]\d\d?)
    | Q[1-4][-\s]{_YEAR}
    | (-?\d+\sdays?,?\s\+?)? {_CLOCK}
    """,
    re.VERBOSE | re.IGNORECASE,
)

Shapes = dict[str, list[str]]

_REMEDIES = {
    "numbers": (
        "Convert it to numbers: tell the file's reader the decimal mark, the thousands "
        "separator and the marks for missing values, and strip any symbols."
    ),
    "dates or times": (
        "Convert it, giving its format, with pandas.to_datetime or polars' "
        "str.to_datetime. Only ISO 8601, such as '2024-12-31' or '09:30', is read as "
        "it is."
    ),
}


def refuse_quantities(
    values: Sequence[Any], counts: np.ndarray, subject: str, otherwise: str
) -> None:
    """Raise if distinct `values`, each in `counts` rows, spell numbers or times."""
    if len(values) <= _TOO_FEW_TO_ORDER:
        return
    sample = _by_shape(map(_as_text, values[:: len(values) // _SAMPLE + 1]))
    if len(sample["code"] + sample["word"]) > 0.75 * sum(map(len, sample.values())):
        return
    shares = dict(zip(map(_as_text, values), counts / counts.sum(), strict=True))
    shapes, repeat = _by_shape(shares), np.sum(counts == 1) <= counts.sum() / 2
    names = shapes["code"]
    if is_short := repeat and len(values) <= TOO_FEW_TO_TELL:
        names = names + [text for text in shapes["word"] if not _GAP.fullmatch(text)]
    has_names = sum(shares[text] for text in names) > _STRAY_SHARE
    if is_short and has_names:
        return
    if 2 * len(shapes["time"]) > len(values):
        kind, example = "dates or times", _show_times(shapes)
    elif _are_numbers(shapes, has_names, repeat):
        kind, example = "numbers", _show_numbers(shapes)
    else:
        return
    raise ValueError(
        f"{subject} holds {kind} as text, such as {example}. {_REMEDIES[kind]} "
        f"{otherwise}"
    )


def _as_text(value: Any) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _by_shape(texts: Iterable[str]) -> Shapes:
    """Sort text into whole, number, time, word (no digit) and code (the rest)."""
    shapes, with_unit = defaultdict(list), defaultdict(list)
    for text in texts:
        bare = text.strip()
        if text.isascii() and text.removeprefix("+").isdecimal():
            shapes["whole"].append(text)
        elif _TIME.fullmatch(bare):
            shapes["time"].append(text)
        elif not (match := _NUMBER.fullmatch(bare)):
            shapes["code" if re.search(r"\d", text) else "word"].append(text)
        elif match["unit"][:1].isalpha() and match["digits"].isdecimal():
            with_unit[match["unit"]].append(text)
        else:
            shapes["number"].append(text)
    # Weights share a unit or two, as in "12 kg". Seats and postcodes have many.
    for alike in with_unit.values():
        shapes["number" if len(with_unit) <= 3 else "code"] += alike
    return shapes


def _are_numbers(shapes: Shapes, has_names: bool, repeat: bool) -> bool:
    """Tell quantities from codes that are mostly digits."""
    total, numbers = sum(map(len, shapes.values())), shapes["number"] + shapes["whole"]
    # Plain digits were made text on purpose, unless some cell kept a reader from
    # converting them. Beside codes with letters, they are codes too.
    slips = shapes["number"] + shapes["word"] + shapes["time"]
    is_spoilt = bool(slips) or not all(map(str.isalnum, shapes["code"]))
    return (
        2 * len(numbers) > total
        and (2 * len(shapes["number"]) > total or (is_spoilt and not has_names))
        and not _are_codes(numbers, repeat)
    )


def _are_codes(numbers: list[str], repeat: bool) -> bool:
    """Tell digits that have leading zeros, or that repeat at one width as postcodes."""
    digits = ["".join(text.split()) for text in numbers]
    if not all(map(str.isdecimal, digits)):
        return False
    n_padded = sum(text[0] == "0" and len(text) > 1 for text in digits)
    if len(set(map(len, digits))) > 1:
        return n_padded > _STRAY_SHARE * len(digits)
    return n_padded > 0 or (repeat and len(digits[0]) >= 5)


def _show_times(shapes: Shapes) -> str:
    """Show a cell that is not ISO."""
    cells = [text for text in shapes["time"] if not kind_of(parse_iso(text))]
    cells += shapes["word"] + shapes["code"] + shapes["number"] + shapes["whole"]
    return repr(next(filter(str.strip, cells), shapes["time"][0]))


def _show_numbers(shapes: Shapes) -> str:
    """Show the cells that kept a reader from converting a column."""
    numbers = shapes["number"] + shapes["whole"]
    odd = [text for text in numbers if not _PLAIN_NUMBER.fullmatch(text)]
    others = shapes["word"] + shapes["code"] + shapes["time"]
    return " beside ".join(map(repr, (odd or numbers)[:1] + others[:1]))
