"""Split headers and labels into words, and list the words that speak of people."""

import re
import unicodedata
from collections.abc import Callable, Sequence


def listed(text: str) -> frozenset[str]:
    return frozenset(text.split())


def ending(choices: str) -> re.Pattern[str]:
    """For a header's words joined by spaces. A space in a choice is optional: `lastname`."""
    choices = "|".join(choices.split()).replace("_", " ?")
    return re.compile(rf"(?:^| )(?:{choices})$")


def share(test: Callable[[str], object], texts: Sequence[str]) -> float:
    return sum(bool(test(text)) for text in texts) / max(len(texts), 1)


def unaccented(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def header_words(header: str) -> list[str]:
    """In lower case and without digits: `homePhone2` gives home, phone."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", unaccented(header))
    return [word.lower() for word in words]


# Answers and placeholders are no evidence either way.
ANSWERS = listed("""
    yes no y n true false t f 0 1 ja nein oui non si none null na n/a nan unknown missing other
    unassigned withheld ? - --
""")
PEOPLE = listed("""
    patient customer client borrower coborrower applicant coapplicant guarantor cosigner debtor
    member holder cardholder policyholder accountholder insured beneficiary claimant subscriber
    person user employee staff student passenger guest tenant donor participant respondent
    doctor dr physician surgeon nurse clinician practitioner prescriber therapist midwife gp
    anesthetist anaesthetist radiologist pharmacist dentist attending consultant investigator
    officer underwriter adviser advisor manager supervisor rep salesperson teller clerk author
    reviewer assignee driver teacher owner mother father spouse parent guardian kin caregiver
    cust pat pt kunde kunden patienten arzt arztin mitarbeiter inhaber berater ansprechpartner
    medecin emprunteur titulaire conseiller paciente cliente medico titular empleado usuario
""")

# Names that are also common places, months, colours or plain words are left out of both lists.
GIVEN_NAMES = listed("""
    aaron abdul abigail adam adrian ahmad ahmed aisha alan albert alberto alejandro alessandro
    alex alexander ali alice alicia amanda amina amir amit amy ana anders andre andrea andreas
    andrew angela anil anita ann anna anne anthony antoine antonio arjun arthur ashley barbara
    ben benjamin betty bob brandon brenda brian bruce camille carl carlos carmen carol caroline
    carolyn catherine charles cheryl chiara chloe chris christina christine christopher claire
    claudia cynthia dan daniel daniela dave david deborah debra deepak dennis diana diane diego
    dieter dmitri donald donna dorothy douglas edward elena elizabeth ella emeka emily emma eric
    erik ethan eva evelyn fatima felix fernando francesca francesco francisco francois frank
    gabriel gary george gerald giovanni giulia giuseppe gloria grace gregory hannah hans harold
    harry hassan heather heike helen helga henry hiroshi hugo hussein ian ibrahim igor ines
    ingrid irina isabel isabella isabelle ivan jack jacob jacqueline jacques james jane janet
    janice jason javier jean jeffrey jennifer jeremy jerry jessica jim joan joao joe johann john
    jonathan jorge jose joseph joshua joyce juan judith judy julia julie jurgen justin karen karl
    katarzyna kate katherine kathleen kathryn keith kelly kenji kenneth kevin khalid kimberly
    klaus kwame kyle larry lars laura lauren lea leila leo leon liam linda lisa louis luca lucas
    lucia lucy luis lukas manuel marco margaret maria marie marilyn mario mark marta martha mary
    matteo matthew megan mehmet mei melissa mia michael michel michelle miguel mike min mohamed
    mohammed monika muhammad mustafa nancy natalia nathalie nathan ngozi nicholas nicolas nicole
    nina noah olga oliver olivia omar oscar pablo pamela patricia patrick paul paula pedro peter
    petra philip philippe pierre piotr priya rachel rafael rahul raj rajesh ravi raymond rebecca
    ricardo richard robert roberto roger ronald rosa ruth ryan sabine sam samantha samuel sandra
    sanjay sara sarah scott sean sergei sharon shirley simon sofia sophia sophie stefan stephanie
    stephen steve steven sunita susan sven teresa terry thomas tim timothy tom tomasz tyler
    ursula uwe victor vincent vladimir walter wei william wolfgang yuki yusuf zachary zainab zoe
""")
SURNAMES = listed("""
    abdullah adams adeyemi ahmed ali allen alvarez andersen anderson andersson bailey baker bauer
    becker bennett bernard bianchi brooks campbell carter castillo castro chavez chen choi clark
    cohen collins cooper costa cox cruz das davies davis demir diallo diaz dubois dupont durand
    edwards esposito evans fernandez ferrari ferreira fischer fisher flores foster garcia gomez
    gonzalez gupta gutierrez hansen harris hernandez hoffmann howard huang hughes hussain ito
    ivanov ivanova jansen jenkins jensen jimenez johansson johnson jones kaya kelly khan kim klein
    kobayashi koch kowalski kumar laurent lee lefebvre leroy lewis li lin liu lopez martin martinez
    mendoza mensah meyer miller mitchell moore morales moreau moreno morgan morris mueller muller
    murphy myers nakamura nelson nguyen nielsen novak nowak obrien oconnor okafor okonkwo oliveira
    olsen ortiz parker patel pereira perez perry peterson petrov pham phillips powell rahman ramirez
    ramos rao reddy reed reyes richardson richter rivera roberts robinson rodriguez rogers romero
    ross rossi ruiz russell russo sanchez sanders santos sato schmidt schneider schulz scott shah
    sharma silva singh smith souza stewart sullivan suzuki takahashi tanaka taylor thomas thompson
    torres tran turner wagner walker walsh wang watanabe watson weber williams wilson wong wright
    wu yamamoto yang yilmaz zhang zhao zhou
""")

# What a column under `doctor`, `customer` or `owner` holds when it does not hold names.
PLAIN_WORDS = PEOPLE | listed("""
    inpatient outpatient emergency general family internal medicine care primary resident intern
    adult child infant senior junior male female new old existing former current active inactive
    first second third fourth low medium high north south east west central private public self
    corporate consumer business retail home office online direct partner friend son daughter
    brother sister wife husband other regular premium standard basic gold silver bronze small
    large stable critical admitted discharged deceased email phone mobile cellular telephone mail
    hospital clinic center centre medical health memorial university college school bank credit
    inc ltd llc gmbh co corp company group services store county city lake fort port mount st
    saint san santa disease syndrome test analyst engineer assistant director sales team
""")
