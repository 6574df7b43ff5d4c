"""What a header says of its column: that it holds keys, codes, times or amounts."""

import re

from cdgmc.tables.identity.words import PEOPLE, header_words, listed

ID_WORDS = listed("id key pk uid uuid guid mrn identifier identifiant ref reference")
NUMBER_WORDS = listed("number num no nr nbr nummer numero")
CODE_WORDS = listed("code cd codigo")
# Things with a few rows of their own, as opposed to a store or a product, which many rows share.
RECORDS = PEOPLE | listed("""
    subject subj usubj household account acct loan order invoice transaction txn claim policy
    case record encounter admission hadm stay application contract booking ticket session row
""")
# With no id beside them, most of those may head a measurement: `loan`, `stay`, `staff`, `PT`.
RECORDS_ALONE = listed("""
    account acct customer client patient subject member user borrower participant order
""")
INDIVIDUALS = listed("""
    patient pat pt subject subj usubj participant customer cust client kunden patienten paciente
""")
PARTIES = listed("person member borrower applicant user")
CODINGS = listed("icd cpt hcpcs drg ndc loinc snomed meddra naics dx diag diagnosis")
RANKS = listed("primary principal main secondary other admit admitting discharge cm")
VOCABULARIES = CODINGS | listed("""
    concept rxcui rxnorm atc sic mcc procedure drug tract fips upc ean
    product item sku category type store site branch location region city county department
""")
TIME_WORDS = listed("""
    year yr fy jahr annee ano month monat mois mes period yyyymm date datum fecha time timestamp
    datetime ts epoch unix created updated modified age week day hour
""")
MEASURES = listed("""
    amount amt price cost income salary wage pay payment balance total sum fee charge charges value
    limit revenue sales rent count population area distance mileage inc earnings loan principal
    debt assets budget volume
""")
POSTAL_HEADER = re.compile(
    r"(?:^| )(?:zip|zipcode|postal|postalcode|post ?code|plz|postleitzahl|pin ?code)(?: code| cd)?$"
)
# `SUBJID` and `customerid` end in id, but so do `paid`, `valid` and `lipid`.
PLAIN_ID_ENDING = re.compile(r"(?:aid|[ao]lid|acid|[ai]pid|bid|[lq]uid|oid|mid|grid|vid|kid)$")


def key_words(header: str) -> list[str]:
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


def says_id(words: list[str]) -> bool:
    if len(words) == 1 and words[0] in RECORDS_ALONE:
        return True
    if len(words) > 1 and words[-1] in CODE_WORDS:
        return words[-2] in PEOPLE  # whereas a `transaction_code` is a kind of transaction
    return bool(words) and (words[-1] in ID_WORDS | NUMBER_WORDS or words[0] == "id")


def says_record(words: list[str]) -> bool:
    """`id`, `mrn`, `patient` or `Order No`, but neither `store_id` nor `number`."""
    subjects = [word for word in words if word not in ID_WORDS | NUMBER_WORDS | CODE_WORDS]
    if not subjects or "mrn" in words:
        return not ID_WORDS.isdisjoint(words)
    is_record = subjects[-1].removesuffix("s") in RECORDS or subjects == ["p"]
    return is_record and says_id(words)


def says_person(words: list[str]) -> bool:
    """`MRN` or `patient_id`, which leave no doubt however few people there are."""
    subjects = [word for word in words if word not in (ID_WORDS | NUMBER_WORDS) - {"mrn"}]
    if subjects[-1:] == ["mrn"]:
        return True
    if not subjects or subjects == words or not says_id(words):
        return False
    # A `member_no` or a `borrower_number` may count within a household or a loan.
    is_party = subjects[-1] in PARTIES and not ID_WORDS.isdisjoint(words)
    return is_party or subjects[-1] in INDIVIDUALS or subjects[-2:] == ["medical", "record"]


def says_code(words: list[str]) -> bool:
    """`zip`, `dx_code`, `ICD9` or `primary_diagnosis`, but not `age_at_diagnosis`."""
    subjects = [word for word in words if word not in RANKS]
    if not subjects:
        return False
    is_coding = subjects[-1] in CODE_WORDS or CODINGS.issuperset(subjects)
    return is_coding or bool(POSTAL_HEADER.search(" ".join(words)))
