"""Tell keys and codes from measurements, and identifiers from labels with a long tail."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from cdgmc.tables.identity.headers import (
    MEASURES,
    POSTAL_HEADER,
    TIME_WORDS,
    VOCABULARIES,
    key_words,
    says_code,
    says_id,
    says_person,
    says_record,
)
from cdgmc.tables.identity.words import ANSWERS, share

LABELS_READ = 200
FEWEST_SHARING = 5  # rows, without which no label is kept

UUID_OR_HASH = re.compile(r"\{?[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12,}\}?", re.IGNORECASE)
PUBLIC_CODE = re.compile(
    r"\d{5}(?:-\d{4})?|[A-Z]{1,2}\d[A-Z\d]? \d[A-Z][A-Z\d]|\d{4} ?[A-Z]{2}"  # postal codes
    r"|[A-Z]\d\d(?:\.\w{1,4})?|[EV]?\d{2,3}\.\d\d?"  # ICD-10 and ICD-9
    r"|\d{4}-\d\d(?:-\d\d(?:[T ].*)?)?"  # dates
)
DOTTED_CODE = re.compile(r"[EV]?\d{1,3}\.\d\d?")
LONG_CODE = re.compile(r".*\d{4}.*|(?=(?:.*\d){3})[A-Z\d-]{9,}")
PLAIN_TEXT = re.compile(r"[A-Za-z][a-z]{2,}(?: [A-Za-z]+)*|[012]")
SHORT_NUMBER = r"\d{1,3}(?:\.\d\d?)?"
COMPOSITE = re.compile(
    rf"{SHORT_NUMBER}(?: ?[/+x:] ?{SHORT_NUMBER}){{1,2}}(?: ?[A-Za-z]+)?"  # 158/84 or 38+2
    rf"|(?:{SHORT_NUMBER} ?[a-z'\"%/]{{1,6}} ?){{1,3}}"  # 14h 53m
    rf"|P(?:T?{SHORT_NUMBER}[YMWDHS])+"  # an ISO 8601 duration
)


def is_key(header: str, values: np.ndarray) -> bool:
    """Whether whole numbers are distinct by design and not by chance."""
    words, distinct = key_words(header), np.unique(values)
    count = len(values)
    if count < 5:
        return False
    if says_id(words):
        return len(distinct) >= min(0.95 * count, count - 1)
    if len(distinct) < count or _are_times(words, distinct):
        return False
    if np.ptp(distinct) < 1.5 * count:
        return True
    if distinct[0] < 0 or distinct[-1] >= 2**63:
        return False
    if np.gcd.reduce(np.diff(distinct).astype(np.int64)) > 1:
        return False  # a grid of doses or depths
    # A measurement would have come this far without a tie less than once in 100,000 tables.
    return _expected_ties(distinct) > 12


def is_repeated_key(header: str, values: np.ndarray) -> bool:
    """Whether whole numbers name people or orders that have several rows: `patient_id`."""
    words = key_words(header)
    distinct, counts = np.unique(values, return_counts=True)
    if says_person(words) and distinct.max(initial=0) > 2:
        return True
    if not 20 < len(distinct) < len(values):
        return False
    return says_record(words) or _are_record_numbers(words, distinct, counts)


def is_code(header: str, values: np.ndarray) -> bool:
    """Whether whole numbers are labels, so that a value between two of them would be invented."""
    words, distinct = key_words(header), np.unique(values)
    if np.isin(distinct, (0, 1)).all():  # a flag, or an empty column
        return False
    if POSTAL_HEADER.search(" ".join(words)):
        return True
    if _are_months(distinct) and (len(distinct) >= 3 or not TIME_WORDS.isdisjoint(words)):
        return True
    if is_key(header, values) or is_repeated_key(header, values):
        return False  # as labels, the real keys would be kept
    if says_code(words) or words[-1:] == ["id"]:
        return len(distinct) < len(values)
    return MEASURES.isdisjoint(words) and _are_postal_codes(values, distinct)


def are_dotted_codes(header: str, cells: Sequence[str]) -> bool:
    """Whether cells such as 250.00 and 428.0 are ICD-9 codes, and no numbers."""
    dotted = [cell for cell in cells if DOTTED_CODE.fullmatch(cell)]
    are_whole = all(cell.endswith(".0") for cell in dotted)  # as pandas writes any code
    return says_code(key_words(header)) and not are_whole


def names_rows(header: str, counts: np.ndarray, labels: Sequence[str]) -> bool:
    """Whether text gets fresh identifiers. `counts` descend, and are aligned with `labels`."""
    rows, distinct = int(counts.sum()), len(labels)
    words, sample = key_words(header), labels[:LABELS_READ]
    if says_person(words) and share(_could_be_key, sample) > 0.5:
        return True
    if distinct <= 20:
        return distinct == rows > 2
    if distinct < rows and not says_id(words) and _most_match(COMPOSITE, sample):
        return False
    is_coded = _most_match(re.compile(r"\S*\d\S*"), sample)
    is_record = _most_match(UUID_OR_HASH, sample) or (is_coded and says_record(words))
    if is_record and rows <= 50 * distinct:
        return True
    enough_rows = 50 if _most_match(LONG_CODE, sample) or distinct > 200 else 4
    if distinct <= 1000 and rows >= enough_rows * distinct:
        return False
    if is_record or counts[0] < FEWEST_SHARING or distinct >= 0.9 * rows:
        return True
    if not VOCABULARIES.isdisjoint(words) or says_code(words):
        return False
    if says_id(words):
        return True
    if not is_coded or _most_match(PUBLIC_CODE, sample):
        return False
    return _are_even(counts)


def is_surely_key(header: str, labels: Sequence[str], rows: int) -> bool:
    """Whether text that gets fresh values may look real. A made-up measurement must not."""
    words, sample = key_words(header), labels[:LABELS_READ]
    if says_id(words) or says_record(words) or _most_match(UUID_OR_HASH, sample):
        return True
    if len(labels) != rows or not rows or _most_match(COMPOSITE, sample):
        return False
    return max(Counter(map(len, sample)).values()) >= 0.95 * len(sample)


def _could_be_key(label: str) -> bool:
    return label.lower() not in ANSWERS and not PLAIN_TEXT.fullmatch(label)


def _are_even(counts: np.ndarray) -> bool:
    """People have much the same number of rows, whereas a few terms of a vocabulary take most."""
    return bool(np.sort(counts)[::-1][: len(counts) // 10].sum() < 0.45 * counts.sum())


def _are_record_numbers(words: list[str], distinct: np.ndarray, counts: np.ndarray) -> bool:
    """Long, unround and equally wide, with a few rows for one number."""
    if distinct[0] < 0 or not 1.5 <= counts.mean() <= 50 or not _are_even(counts):
        return False
    if not VOCABULARIES.isdisjoint(words) or says_code(words) or _are_times(words, distinct):
        return False
    are_unix_times = any(
        distinct[0] > 1.2e9 * unit and distinct[-1] < 2e9 * unit for unit in (1, 1000)
    )
    if not says_id(words) and (are_unix_times or not MEASURES.isdisjoint(words)):
        return False
    widths = np.floor(np.log10(np.maximum(distinct, 1))) + 1
    width = np.median(widths)
    # A long one may have lost a leading zero, as when it starts with the day of birth.
    are_alike = np.mean(widths == width) >= (0.95 if width < 10 else 0.6)
    is_long = width >= (6 if says_id(words) else 7)
    return bool(is_long and are_alike and not _are_round(distinct))


def _most_match(pattern: re.Pattern[str], labels: Sequence[str]) -> bool:
    return share(pattern.fullmatch, labels) > 0.5


def _expected_ties(distinct: np.ndarray) -> float:
    """Among as many independent draws, with the density that neighbouring values show."""
    reach = min(10, len(distinct) - 1)
    density = reach / (distinct[reach:] - distinct[:-reach])
    return float(density.sum() / 2)


def _are_times(words: list[str], distinct: np.ndarray) -> bool:
    are_years = distinct[0] >= 1800 and distinct[-1] <= 2100
    days = distinct % 100
    are_dates = _are_months(distinct // 100) and days.min() >= 1 and days.max() <= 31
    return bool(are_years or are_dates or _are_months(distinct) or TIME_WORDS.intersection(words))


def _are_months(values: np.ndarray) -> bool:
    years, months = np.divmod(values, 100)
    return bool(((years >= 1900) & (years <= 2100) & (months >= 1) & (months <= 12)).all())


def _are_postal_codes(values: np.ndarray, distinct: np.ndarray) -> bool:
    if len(distinct) < 5 or len(values) < 4 * len(distinct):
        return False
    # Some have lost a leading zero.
    has_five_digits = distinct[0] >= 500 and distinct[-1] < 100_000 and np.median(values) >= 10_000
    # A count fills its range.
    is_scattered = np.median(np.diff(distinct)) >= 2 and np.ptp(distinct) > 10 * len(distinct)
    return bool(has_five_digits and is_scattered and not _are_round(distinct))


def _are_round(distinct: np.ndarray) -> bool:
    """Amounts that repeat are round or end in 99."""
    return bool(np.mean((distinct % 5 == 0) | (distinct % 100 == 99)) > 0.7)
