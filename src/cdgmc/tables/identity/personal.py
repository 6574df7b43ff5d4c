"""Columns of people's names and contact details. They are never learned, however common a value."""

import ipaddress
import re
from collections.abc import Callable, Sequence

from cdgmc.tables.identity.words import (
    GIVEN_NAMES,
    PEOPLE,
    PLAIN_WORDS,
    SURNAMES,
    header_words,
    listed,
    unaccented,
)

LABELS_READ = 200
LETTERS_READ = 200

# Answers and placeholders are no evidence either way.
ANSWERS = listed("""
    yes no y n true false t f 0 1 ja nein oui non si none null na n/a nan unknown missing other
    unassigned withheld ? - --
""")
NAME_WORDS = listed("name names nm nom nombre")
FILLERS = NAME_WORDS | listed("of the de du del des la")
# These have people's names, but seldom hold them: Charlotte, Henry Ford Hospital, Dr Pepper.
THINGS = listed("""
    city town county state country region district province neighborhood neighbourhood borough
    place location station airport product item brand model make drug medication hospital clinic
    facility site ward school university company employer bank branch store merchant vendor
    diagnosis disease procedure test organism specialty department team color colour
    stadt ort land produkt firma ville pays produit ciudad pais producto
""")
MAYBE_PEOPLE = listed("by contact provider agent broker operator payee recipient sender subject")


def _ending(choices: str) -> re.Pattern[str]:
    """For a header's words joined by spaces. A space in a choice is optional: `lastname`."""
    choices = "|".join(choices.split()).replace("_", " ?")
    return re.compile(rf"(?:^| )(?:{choices})$")


NUMBER = "(?:number|num|no|nr|nummer)"
NAME_HEADER = _ending("""
    (?:first|last|full|given|family|middle|maiden|sur|fore|nick|user|login|screen|f|l)_names?
    (?:vor|nach|familien|geburts|benutzer|kunden|patienten)_name prenom nom_de_famille
    apellidos? nombre_completo
""")
CERTAIN_HEADER = _ending(f"""
    (?:e_mail|ip|mac|street|home|mailing|postal|billing|shipping)_addr(?:ess)?(?:_line)?
    (?:phone|telephone|telefon|mobile|cell|fax|passport|card|nhs|insurance|licen[cs]e)_{NUMBER}
    (?:ssn|iban|social_security)(?:_{NUMBER})? (?:national|tax)_id(?:_{NUMBER})?
""")
NUMBER_HEADER = _ending(f"""
    (?:(?:tele|cell|home|work)?phone|tel|telefono?|mobile?|cell|handy|portable|movil|celular)
    (?:contact|tel)_{NUMBER} (?<!last.)(?<!first.)contact fax passport card sin nino dni nif nir ip
""")
ADDRESS_HEADER = _ending("addr(?:ess)?(?:_line)? street adresse anschrift strasse rue direccion")
LOGIN_HEADER = _ending("login user handle")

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
TITLED = re.compile(
    r"^(?:(?i:dr|dra|mrs|prof|herr|frau|mme|mlle|sra)\.?|Mr|Ms|Miss|(?i:mr|ms)\.) [^\W\d]"
    r"|^(?:[A-Z]\. ?)+[A-Z][a-z]{2}|[a-z],? (?:M\.D\.|RN|PhD)$|, (?:Mr|Mrs|Miss|Dr)\. "
)
NAME_SHAPE = re.compile(r"[^\W\d_]+(?:[ ,.'\u2019_^-]+[^\W\d_]+){0,4}\.?")
PLAIN_ENDING = re.compile(r"(?:olog\w+|ists?|ics|iatry|gery|ician|tion|ment|ing|ive|ical|ity)$")


def is_personal(header: str, labels: Sequence[str]) -> bool:
    """`labels` are the distinct values, commonest first. With none, the header alone decides."""
    words = header_words(header)
    phrase = " ".join(words)
    # What the header speaks of comes last: `hospital_doctor`, `doctor_hospital`, `nom du client`.
    subject = next((word for word in reversed(words) if word not in FILLERS), "")
    is_certain = _says_name(words, subject) or bool(CERTAIN_HEADER.search(phrase))
    if not len(labels):
        return is_certain and words[0] not in ("has", "is")
    texts = [unaccented(label[:LETTERS_READ]).strip() for label in labels[:LABELS_READ]]
    texts = [text for text in texts if text and text.lower() not in ANSWERS]
    if not texts:
        return False
    if is_certain or _holds_contacts(phrase, texts):
        return True
    if subject in THINGS:
        return False
    if subject in PEOPLE:
        return _holds_names(texts, fewest_words=1)
    if subject in MAYBE_PEOPLE or (words and not subject):
        return _holds_names(texts, fewest_words=2)
    are_single_names = len(texts) >= 5 and _share(_has_known_name, texts) >= 0.7
    return are_single_names or _share(_is_full_name, texts) >= 0.4


def is_free_text(labels: Sequence[str]) -> bool:
    return _share(lambda text: len(text.split(maxsplit=9)) > 8, labels[:LABELS_READ]) > 0.5


def _says_name(words: list[str], subject: str) -> bool:
    if subject.removesuffix("name") in PEOPLE or subject == "contact":
        return subject.endswith("name") or not NAME_WORDS.isdisjoint(words)
    is_of_thing = subject == "full" and not THINGS.isdisjoint(words)  # `product_full_name`
    return bool(NAME_HEADER.search(" ".join(words))) and not is_of_thing


def _share(test: Callable[[str], object], texts: Sequence[str]) -> float:
    return sum(bool(test(text)) for text in texts) / max(len(texts), 1)


def _holds_contacts(phrase: str, texts: list[str]) -> bool:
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
        )

    # One number in ten has a card's check digit by chance, so nearly all must have it.
    are_cards = len(texts) >= 3 and _share(_is_card_number, texts) >= 0.9
    return are_cards or _share(is_contact, texts) >= 0.4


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


def _holds_names(texts: list[str], fewest_words: int) -> bool:
    """Under a header that points to people. No list has every name, so strange words count too."""
    if _share(lambda text: _has_known_name(text) or _is_full_name(text), texts) >= 0.25:
        return True
    strange = _share(lambda text: len(_name_words(text)) >= fewest_words, texts)
    return len(texts) >= 3 and strange >= 0.8


def _name_words(text: str) -> list[str]:
    """The words of a label that could be a name, without initials; else none."""
    if not NAME_SHAPE.fullmatch(text):
        return []
    words = re.findall(r"[^\W\d_]{2,}", re.sub("['\u2019]", "", text.lower()))
    is_plain = any(word in PLAIN_WORDS or PLAIN_ENDING.search(word) for word in words)
    return [] if is_plain else words


def _has_known_name(text: str) -> bool:
    return any(word in GIVEN_NAMES or word in SURNAMES for word in _name_words(text))


def _is_full_name(text: str) -> bool:
    if TITLED.search(text):
        return True
    words = _name_words(text)
    if len(words) < 2 or re.search(r"[a-z], [A-Z]{2}$", text):  # Jackson, MS
        return False
    if "," in text or "^" in text:
        return words[0] in SURNAMES or not GIVEN_NAMES.isdisjoint(words[1:])
    return words[0] in GIVEN_NAMES or words[-1] in SURNAMES or words[-1] in GIVEN_NAMES
