"""Which columns hold people's names and contact details."""

import pytest

from cdgmc.tables.identity.personal import is_free_text, is_personal
from cdgmc.tables.identity.words import header_words

RARE_SURNAMES = "Brzezinski|Achterberg|Oyelaran|Tsukuda|Villaseñor|Lindqvist|Haddad|Quigley"
CITIES = "Charlotte|Austin|Jackson|Madison|Virginia Beach|San Jose|Saint Paul|Lincoln"


@pytest.mark.parametrize(
    ("header", "labels"),
    [
        ("Customer Name", "name-0001|name-0002"),
        ("customername", "Xq Zw"),
        ("surname", "Brown|Green"),
        ("Nachname", "Öztürk"),
        ("Prénom", "Maëlle|Gaspard"),
        ("nombre_del_paciente", "Itzel|Xavi"),
        ("attending_physician", "Dr. Okafor"),
        ("doctor", RARE_SURNAMES),
        ("hospital_doctor", "unknown|Patel|Haddad"),
        ("patient", "王伟|李娜|张敏"),
        ("approved_by", "Thandiwe Dlamini|Oisin Quigley|Aroha Ngata"),
        ("name", "Thandiwe Dlamini|Oisin Quigley|Aroha Ngata"),
        ("col7", "Maria Garcia|John Smith"),
        ("col7", "QUIGLEY, MARY|HADDAD, OMAR"),
        ("col7", "DOE^JANE|ROE^RICHARD"),
        ("col7", "J. Quigley|A. B. Haddad"),
        ("col7", "Mrs Quigley|Prof. Haddad"),
        ("col7", "mary|john|ahmed|priya|olga|wiremu"),
        ("contact", "a.b@clinic.test|none|c@clinic.test"),
        ("col7", "(202) 555-0143|202-555-0188 x12"),
        ("col7", "+44 20 7946 0958|+49 30 901820"),
        ("col7", "900-12-3456"),
        ("col7", "DE89 3704 0044 0532 0130 00|GB82WEST12345698765432"),
        ("col7", "4111111111111111|5555 5555 5555 4444|378282246310005"),
        ("col7", "192.0.2.7|2001:db8::1"),
        ("col7", "12 Elm Street|4b Old Mill Rd, Leeds"),
        ("col7", "Hauptstraße 5|3 rue des Lilas|Calle Mayor 12"),
        ("address_line_1", "Flat 2 Rosewood|Unit 7 The Maltings"),
        ("homePhone2", "2025550143|2025550188"),
        ("ssn", "900123456|12345678"),
        ("userName", "qwerty|zxcv"),
        ("login", "jq_1984|m.haddad"),
    ],
)
def test_personal_columns(header, labels):
    assert is_personal(header, labels.split("|"))


@pytest.mark.parametrize(
    ("header", "labels"),
    [
        ("Product Name", "Dr Pepper|Tom Collins|Mr. Clean"),
        ("product_full_name", "Oak desk|Pine shelf"),
        ("City", CITIES),
        ("col7", CITIES),
        ("col7", "Jackson, MS|Tyler, TX|Gary, IN"),
        ("customer_state", "Virginia|Georgia|Washington"),
        ("drug_name", "Aspirin|Metformin|Warfarin"),
        ("name", "Aspirin|Metformin|Warfarin"),
        ("hospital_name", "Henry Ford|Thomas Jefferson|St Mary"),
        ("col7", "Henry Ford Hospital|St Mary|John Muir Medical Center"),
        ("emp_title", "manager|baker|registered nurse|Sr. Analyst|driver"),
        ("term", "PRURITUS|BAKER CYST|HEADACHE|NAUSEA|RASH"),
        ("contact", "cellular|telephone|unknown"),
        ("last_contact", "20230105|20230211"),
        ("phone", "yes|no"),
        ("phone", "0|1"),
        ("phone", "iPhone 15|Pixel 8"),
        ("email", "Y|N"),
        ("has_ssn", "true|false"),
        ("address", "U|R"),
        ("card", "Visa|Mastercard|Amex"),
        ("patient", "inpatient|outpatient"),
        ("patient", "Inpatient|Outpatient|Day case|Emergency"),
        ("doctor", "Cardiology|Pediatrics|General Surgery|Psychiatry|Dermatologist"),
        ("customer", "Consumer|Corporate|Home Office"),
        ("owner", "First Owner|Second Owner|Third Owner"),
        ("provider", "Aetna|Cigna|Humana"),
        ("title", "Mr|Mrs|Dr|Miss"),
        ("col7", "E. coli|S. aureus"),
        ("col7", "MR angiography|CT head|MS clinic"),
        ("col7", "Black|White|Brown|Dark Green|Gray"),
        ("col7", "2020-01-31|2021-12-01"),
        ("contact", "31.01.2020|2021-12-01 10:00"),
        ("col7", "09:31:06|11:03:58"),
        ("col7", "1.2.0.4|2.0.0.1"),
        ("col7", "2025550143|2025550188"),
        ("", " |?"),
    ],
)
def test_other_columns(header, labels):
    assert not is_personal(header, labels.split("|"))


def test_without_labels_only_an_unmistakable_header_counts():
    for header in ("surname", "Patient Name", "e-mail address", "phone_number", "SSN", "IBAN"):
        assert is_personal(header, [])
    for header in ("", "name", "phone", "email", "doctor", "contact", "drug_name", "has_ssn"):
        assert not is_personal(header, [])


def test_free_text():
    sentence = "the patient felt well and went home on the third day"
    assert is_free_text([sentence, sentence + " too", "none"])
    assert not is_free_text([sentence, "well", "unwell"])
    assert not is_free_text([])


def test_header_words():
    assert header_words("PULocationID") == ["pu", "location", "id"]
    assert header_words("Téléphone_2 (home)") == ["telephone", "home"]
