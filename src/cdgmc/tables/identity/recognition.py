"""Tell keys and codes from measurements, and identifiers from labels with a long tail."""

import re
from collections.abc import Sequence

import numpy as np

from cdgmc.tables.identity.words import PEOPLE, header_words, listed

LABELS_READ = 200
FEWEST_SHARING = 5  # rows, without which no label is kept

ID_WORDS = listed("id key pk uid uuid guid mrn identifier identifiant ref reference")
NUMBER_WORDS = listed("number num no nr nbr nummer numero")
CODE_WORDS = listed("code cd codigo")
# Things with a few rows of their own, as opposed to a store or a product, which many rows share.
RECORDS = PEOPLE | listed("""
    subject subj usubj pat household account acct loan order invoice transaction txn claim policy
    case record encounter admission hadm stay application contract booking ticket session row
""")
# With no id beside them, most of those may head a measurement: `loan`, `stay`, `staff`, `PT`.
RECORDS_ALONE = listed("""
    account acct customer client patient subject member user borrower participant order
""")
VOCABULARIES = listed("""
    icd cpt hcpcs drg ndc atc loinc snomed meddra naics sic mcc dx diag diagnosis procedure drug
    product item sku category type store site branch location region city county department
""")
TIME_WORDS = listed("""
    year yr fy jahr annee ano month monat mois mes period yyyymm date datum fecha time timestamp
    datetime ts epoch unix created updated modified age week day hour
""")
MEASURES = listed("""
    amount amt price cost income salary wage pay payment balance total sum fee charge charges value
    limit revenue sales rent count population area distance mileage
""")
POSTAL_HEADER = re.compile(
    r"(?:^| )(?:zip|zipcode|postal|postalcode|post ?code|plz|postleitzahl|pin ?code)(?: code| cd)?$"
)
# `SUBJID` and `customerid` end in id, but so do `paid`, `valid` and `lipid`.
PLAIN_ID_ENDING = re.compile(r"(?:aid|[ao]lid|acid|[ai]pid|bid|[lq]uid|oid|mid|grid|vid|kid)$")
UUID_OR_HASH = re.compile(r"\{?[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12,}\}?", re.IGNORECASE)
PUBLIC_CODE = re.compile(
    r"\d{5}(?:-\d{4})?|[A-Z]{1,2}\d[A-Z\d]? \d[A-Z][A-Z\d]|\d{4} ?[A-Z]{2}"  # postal codes
    r"|[A-Z]\d\d(?:\.\w{1,4})?|[EV]?\d{2,3}\.\d\d?"  # ICD-10 and ICD-9
    r"|\d{4}-\d\d(?:-\d\d(?:[T ].*)?)?"  # dates
)


def is_key(header: str, values: np.ndarray) -> bool:
    """Whether whole numbers are distinct by design and not by chance."""
    words, distinct = _words(header), np.unique(values)
    count = len(values)
    if count < 5:
        return False
    if _says_id(words):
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
    return _says_record(_words(header)) and 20 < len(np.unique(values)) < len(values)


def is_code(header: str, values: np.ndarray) -> bool:
    """Whether whole numbers are labels, so that a value between two of them would be invented."""
    words, distinct = _words(header), np.unique(values)
    if not len(distinct):
        return False
    if POSTAL_HEADER.search(" ".join(words)):
        return True
    if _are_months(distinct) and (len(distinct) >= 3 or not TIME_WORDS.isdisjoint(words)):
        return True
    if is_key(header, values) or is_repeated_key(header, values):
        return False  # as labels, the real keys would be kept
    if words and words[-1] in CODE_WORDS | {"id"}:
        return len(distinct) < len(values)
    return MEASURES.isdisjoint(words) and _are_postal_codes(values, distinct)


def names_rows(header: str, counts: np.ndarray, labels: Sequence[str]) -> bool:
    """Whether text gets fresh identifiers. `counts` descend, and are aligned with `labels`."""
    rows, distinct = int(counts.sum()), len(labels)
    if distinct <= 20:
        return distinct == rows > 2
    words, sample = _words(header), labels[:LABELS_READ]
    is_coded = _most_match(re.compile(r"\S*\d\S*"), sample)
    is_record = _most_match(UUID_OR_HASH, sample) or (is_coded and _says_record(words))
    if is_record and rows <= 50 * distinct:
        return True
    has_long_numbers = _most_match(re.compile(r".*\d{4}.*"), sample)
    enough_rows = 50 if has_long_numbers or distinct > 200 else 4
    if distinct <= 1000 and rows >= enough_rows * distinct:
        return False
    if is_record or counts[0] < FEWEST_SHARING or distinct >= 0.9 * rows:
        return True
    if not VOCABULARIES.isdisjoint(words) or POSTAL_HEADER.search(" ".join(words)):
        return False
    if _says_id(words):
        return True
    if not is_coded or _most_match(PUBLIC_CODE, sample):
        return False
    # People have much the same number of rows, whereas a few terms of a vocabulary take most.
    return bool(counts[: distinct // 10].sum() < 0.45 * rows)


def _words(header: str) -> list[str]:
    """The header's words, with an ending that is run on set apart: `SUBJID` gives subj, id."""
    words = header_words(header.replace("#", " no "))
    if not words or words[-1] in ID_WORDS:
        return words
    *others, last = words
    for ending in ("id", "nummer", "number", "code", "key", "nr", "no"):
        stem = last.removesuffix(ending)
        if stem in ("", last):
            continue
        is_plain = ending in ("code", "key", "no") or PLAIN_ID_ENDING.search(last)
        if stem in RECORDS | VOCABULARIES or not is_plain:
            return [*others, stem, ending]
    return words


def _says_id(words: list[str]) -> bool:
    if len(words) == 1 and words[0] in RECORDS_ALONE:
        return True
    if len(words) > 1 and words[-1] in CODE_WORDS:
        return words[-2] in PEOPLE  # whereas a `transaction_code` is a kind of transaction
    return bool(words) and (words[-1] in ID_WORDS | NUMBER_WORDS or words[0] == "id")


def _says_record(words: list[str]) -> bool:
    """`id`, `mrn`, `patient` or `Order No`, but neither `store_id` nor `number`."""
    subjects = [word for word in words if word not in ID_WORDS | NUMBER_WORDS | CODE_WORDS]
    if not subjects or "mrn" in words:
        return not ID_WORDS.isdisjoint(words)
    is_record = subjects[-1].removesuffix("s") in RECORDS or subjects == ["p"]
    return is_record and _says_id(words)


def _most_match(pattern: re.Pattern[str], labels: Sequence[str]) -> bool:
    return 2 * sum(bool(pattern.fullmatch(label)) for label in labels) > len(labels)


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
    # A count fills its range, and amounts that repeat are round or end in 99.
    is_scattered = np.median(np.diff(distinct)) >= 2 and np.ptp(distinct) > 10 * len(distinct)
    is_round = np.mean((distinct % 5 == 0) | (distinct % 100 == 99)) > 0.7
    return bool(has_five_digits and is_scattered and not is_round)
