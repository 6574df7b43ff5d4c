"""Columns of people's names and contact details. They are never learned, however common a value."""

import re
from collections.abc import Sequence
from itertools import pairwise

from cdgmc.tables.identity.contacts import NUMBER, holds_contacts, mentions_contact
from cdgmc.tables.identity.words import (
    ANSWERS,
    GIVEN_NAMES,
    PEOPLE,
    PLAIN_WORDS,
    SURNAMES,
    ending,
    header_words,
    listed,
    share,
    unaccented,
)

LABELS_READ = 200
LETTERS_READ = 200
FAIR_SHARE = 0.2  # of the distinct notes, which then cannot be told from the harmless ones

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
NAME_PARTS = listed("first last middle given family maiden")
RELATIVES = listed("daughter son wife husband mother father sister brother partner niece nephew")
MAYBE_PEOPLE = listed("by contact provider agent broker operator payee recipient sender subject")


NAME_HEADER = ending("""
    (?:first|last|full|given|family|middle|maiden|sur|fore|nick|user|login|screen|f|l)_(?:names?|nm)
    (?:vor|nach|familien|geburts|benutzer|kunden|patienten)_name prenom nom_de_famille
    apellidos? nombre_completo
""")
CERTAIN_HEADER = ending(f"""
    (?:e_mail|ip|mac|street|home|mailing|postal|billing|shipping)_addr(?:ess)?(?:_line)?
    (?:phone|telephone|telefon|mobile|cell|fax|passport|card|nhs|insurance|licen[cs]e)_{NUMBER}
    (?:ssn|iban|social_security)(?:_{NUMBER})? (?:national|tax)_id(?:_{NUMBER})?
""")
TITLED = re.compile(
    r"^(?:(?i:dr|dra|mrs|prof|herr|frau|mme|mlle|sra)\.?|Mr|Ms|Miss|(?i:mr|ms)\.) [^\W\d]"
    r"|^(?:[A-Z]\. ?)+[A-Z][a-z]{2}|[a-z],? (?:M\.D\.|RN|PhD)$|, (?:Mr|Mrs|Miss|Dr)\. "
)
NAME_SHAPE = re.compile(r"[^\W\d_]+(?:[ ,.'\u2019_^-]+[^\W\d_]+){0,4}\.?")
CAPITALISED = re.compile(r"[A-Z][a-z]*\.?(?: [A-Z][a-z]+)+(?: disease| syndrome)?")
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
    if is_certain or holds_contacts(phrase, texts):
        return True
    if share(mentions_contact, texts) >= FAIR_SHARE:
        return True
    if subject in THINGS:
        return False
    if share(_mentions_name, texts) >= max(FAIR_SHARE, 2 / len(texts)):
        return True
    if subject in PEOPLE:
        return _holds_names(texts, fewest_words=1)
    if subject in MAYBE_PEOPLE or (words and not subject):
        return _holds_names(texts, fewest_words=2)
    # The lists hold only the commonest names, so the more labels, the fewer of them are known.
    enough = 0.1 if subject in NAME_PARTS else 0.25 if len(texts) >= 30 else 0.7
    known = share(_has_known_name, texts)
    are_single_names = len(texts) >= 5 and known >= max(enough, 2 / len(texts))
    return are_single_names or share(_is_full_name, texts) >= 0.4


def is_free_text(labels: Sequence[str]) -> bool:
    return share(lambda text: len(text.split(maxsplit=9)) > 8, labels[:LABELS_READ]) > 0.5


def _says_name(words: list[str], subject: str) -> bool:
    if subject.removesuffix("name") in PEOPLE or subject == "contact":
        return subject.endswith("name") or not NAME_WORDS.isdisjoint(words)
    is_of_thing = subject == "full" and not THINGS.isdisjoint(words)  # `product_full_name`
    return bool(NAME_HEADER.search(" ".join(words))) and not is_of_thing


def _holds_names(texts: list[str], fewest_words: int) -> bool:
    """Under a header that points to people. No list has every name, so strange words count too."""
    if share(lambda text: _has_known_name(text) or _is_full_name(text), texts) >= 0.25:
        return True
    strange = share(lambda text: len(_name_words(text)) >= fewest_words, texts)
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


def _mentions_name(text: str) -> bool:
    """Whether a note has a name among its other words."""
    words = re.findall(r"[^\W\d_]+", text)
    pairs = pairwise(word.lower() for word in words)
    if len(words) > 2 and any(first in GIVEN_NAMES and last in SURNAMES for first, last in pairs):
        return True
    lowered = [word.lower() for word in words]
    if any(RELATIVES & set(pair) and GIVEN_NAMES & set(pair) for pair in pairwise(lowered)):
        return True
    if len(words) > 2 and any(
        first in RELATIVES and name.istitle() and name.lower() not in PLAIN_WORDS
        for first, name in pairwise(words)
    ):
        return True
    is_sentence = any(map(str.islower, words))
    has_given_name = any(word.istitle() and word.lower() in GIVEN_NAMES for word in words[1:])
    if has_given_name and words[0].islower():  # daughter Robin informed
        return True
    return is_sentence and any(map(_is_full_name, CAPITALISED.findall(text)))
