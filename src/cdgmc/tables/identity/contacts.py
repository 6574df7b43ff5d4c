"""Cells that are, or mention, a way to reach a person: an address or a phone or card number."""

import ipaddress
import re

from cdgmc.tables.identity.words import ending, share

NUMBER = "(?:number|num|no|nr|nummer)"
NUMBER_HEADER = ending(f"""
    (?:(?:tele|cell|home|work)?phone|tel|telefono?|mobile?|cell|handy|portable|movil|celular)
    (?:contact|tel)_{NUMBER} (?<!last.)(?<!first.)contact fax passport card sin nino dni nif nir ip
""")
ADDRESS_HEADER = ending("addr(?:ess)?(?:_line)? street adresse anschrift strasse rue direccion")
HOME_HEADER = ending("add?r?(?:_line)? home residence domicile")
SIGNED_BY = "login (?:entered|created|modified|updated|signed|approved)_by"
LOGIN_HEADER, SIGNATURE_HEADER = ending(f"user handle {SIGNED_BY}"), ending(SIGNED_BY)
BARE_LOGIN = re.compile(r"[a-z]{4,}|\w+\\\w+")  # rgreen, or with its domain

EMAIL = re.compile(r"[^\s@]@[\w-]+\.\w|^\S*[A-Za-z]\S*@[A-Za-z][\w-]*$")
NUMBERS = re.compile(
    r"(?:\+\d(?:[ ().-]{0,2}\d){7,14}"  # an international phone number
    r"|(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}"
    r"|0\d(?:[ .]\d\d){4}|\(?0\d{2,4}\)?[ /]\d{3,4} ?\d{3,4})(?: ?(?:x|ext\.?) ?\d+)?"
    r"|\d{3}-\d\d-\d{4}"  # a social security number
    r"|[A-Z]{2}\d\d ?[A-Z\d]{4}(?: ?\d){6}(?: ?[A-Z\d]){1,20}"  # an IBAN
)
STREET = re.compile(
    r"^\d+[a-z]?,? (?:\S+ ){1,4}(?:street|st|avenue|ave|road|rd|lane|ln|drive|dr|boulevard|blvd"
    r"|way|court|ct|place|pl|terrace|close|square|highway|hwy|parkway|circle)\b"
    r"|^\d+[a-z]?,? (?:rue|avenue|boulevard|chemin|allee|impasse) "
    r"|(?:strasse|straße|str\.|weg|gasse|platz|allee) ?\d"
    r"|^(?:calle|avenida|plaza|paseo|via|rua) \D+\d|\bp\.? ?o\.? box \d",
    re.IGNORECASE,
)
LOCAL_PHONE = r"(?i:call|ring|tel|phone|ph|fax|cell)\W+\d{3}[ .-]\d{4}"
NUMBERS_IN_TEXT = re.compile(rf"(?<![\w.-])(?:{NUMBERS.pattern}|{LOCAL_PHONE})(?![\w-])")
# Streets have too many endings to list, but `2019 Honda Civic` looks like this too.
NUMBER_AND_WORDS = re.compile(r"\d{1,6}[A-Za-z]?,? [A-Z][\w.']* [A-Z]")
DWELLING = re.compile(r"\b(?:apt|apartment|suite|ste|flat)\.? #?\d", re.IGNORECASE)


def holds_contacts(phrase: str, texts: list[str]) -> bool:
    def is_contact(text: str) -> bool:
        digits = sum(map(str.isdigit, text))
        return bool(
            EMAIL.search(text)
            or NUMBERS.fullmatch(text)
            or STREET.search(text)
            or _is_ip_address(text)
            or (NUMBER_HEADER.search(phrase) and digits >= 7 and not _is_date(text))
            or (ADDRESS_HEADER.search(phrase) and " " in text and (digits or len(texts) > 20))
            or (LOGIN_HEADER.search(phrase) and re.fullmatch(r"@?[a-z]+[._\d][\w.]*", text))
            or (SIGNATURE_HEADER.search(phrase) and len(texts) > 2 and BARE_LOGIN.fullmatch(text))
        )

    # One number in ten has a card's check digit by chance, so nearly all must have it.
    are_cards = len(texts) >= 3 and share(_is_card_number, texts) >= 0.9
    return are_cards or _are_addresses(phrase, texts) or share(is_contact, texts) >= 0.4


def _is_date(text: str) -> bool:
    return bool(re.match(r"(?:\d{4}[./-]\d\d?[./-]\d\d?|\d\d?[./-]\d\d?[./-]\d{4})(?!\d)", text))


def _is_ip_address(text: str) -> bool:
    try:
        parts = ipaddress.ip_address(text).packed
    except ValueError:
        return False
    return parts[0] >= 10  # a version or a section number, such as 1.2.0.4, starts lower


def _is_card_number(text: str) -> bool:
    digits = re.sub("[ -]", "", text)
    if not re.fullmatch("[2-6][0-9]{12,18}", digits):
        return False
    weighted = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(value // 10 + value % 10 for value in weighted) % 10 == 0


def mentions_contact(text: str) -> bool:
    return bool(EMAIL.search(text) or NUMBERS_IN_TEXT.search(text))


def _are_addresses(phrase: str, texts: list[str]) -> bool:
    """Most start like one, and the header or some of the cells leave no doubt."""
    if share(NUMBER_AND_WORDS.match, texts) < 0.6:
        return False
    certain = share(lambda text: STREET.search(text) or DWELLING.search(text), texts)
    return certain >= 0.1 or bool(HOME_HEADER.search(phrase))
