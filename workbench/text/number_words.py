"""Numbers as words, in English and in Hindi."""

from __future__ import annotations

import re
from collections.abc import Mapping
from decimal import Decimal
from itertools import pairwise
from typing import TypeVar

from workbench.text.words import nfc, word_set

T = TypeVar("T")


def by_word(meanings: Mapping[str, T]) -> dict[str, T]:
    """Return a dict with one entry a word, from one whose keys each list several."""
    return {word: meaning for words, meaning in meanings.items() for word in word_set(words)}


def _counting(words: str, start: int = 0, step: int = 1) -> dict[str, int]:
    """Number the words from `start`. A slash separates the spellings of one number."""
    return {
        spelling: start + step * at
        for at, spellings in enumerate(nfc(words).split())
        for spelling in spellings.split("/")
    }


ENGLISH_CARDINALS = _counting(
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
) | _counting("twenty thirty forty fifty sixty seventy eighty ninety", 20, 10)
ENGLISH_ORDINALS = _counting(
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth "
    "fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth",
    1,
) | {"thirtieth": 30}
ENGLISH = ENGLISH_CARDINALS | ENGLISH_ORDINALS
HINDI_CARDINALS = _counting(
    "शून्य/ज़ीरो/जीरो एक दो तीन चार पाँच/पांच छह/छः/छे सात आठ नौ "
    "दस ग्यारह बारह तेरह चौदह पंद्रह/पन्द्रह सोलह सत्रह/सतरह अठारह/अट्ठारह उन्नीस "
    "बीस इक्कीस बाईस तेईस चौबीस पच्चीस/पचीस छब्बीस सत्ताईस अट्ठाईस उनतीस/उन्तीस "
    "तीस इकतीस/इकत्तीस बत्तीस तैंतीस चौंतीस पैंतीस छत्तीस सैंतीस अड़तीस उनतालीस/उन्तालीस "
    "चालीस इकतालीस बयालीस तैंतालीस चौवालीस/चवालीस पैंतालीस छियालीस सैंतालीस अड़तालीस उनचास/उन्चास/उन्नचास "
    "पचास इक्यावन बावन तिरपन/तिरेपन चौवन पचपन छप्पन सत्तावन अट्ठावन उनसठ/उन्सठ "
    "साठ इकसठ बासठ तिरसठ चौंसठ पैंसठ छियासठ सड़सठ अड़सठ उनहत्तर "
    "सत्तर इकहत्तर बहत्तर तिहत्तर चौहत्तर पचहत्तर/पिचहत्तर छिहत्तर सतहत्तर अठहत्तर उन्यासी/उनासी/उन्नासी "
    "अस्सी इक्यासी बयासी तिरासी चौरासी पचासी छियासी सत्तासी अट्ठासी नवासी "
    "नब्बे इक्यानवे बानवे तिरानवे चौरानवे पचानवे छियानवे सत्तानवे अट्ठानवे निन्यानवे"
) | _counting(
    "shunya ek do teen chaar/char paanch/panch chhe/chhah/che saat aath/ath nau "
    "das gyarah barah terah chaudah pandrah solah satrah atharah unnis "
    "bees/bis ikkis baais teis chaubis pachchis/pachis chhabbis sattais atthais untis "
    "tees/tis iktis battis taintis chauntis paintis chhattis saintis adtis untalis "
    "chalis iktalis bayalis taintalis chauvalis paintalis chhiyalis saintalis adtalis unchas "
    "pachas ikyavan bavan tirpan chauvan pachpan chhappan sattavan atthavan unsath "
    "saath iksath basath tirsath chaunsath painsath chhiyasath sadsath adsath unhattar "
    "sattar ikhattar bahattar tihattar chauhattar pachhattar chhihattar sathattar athhattar "
    "unyasi assi ikyasi bayasi tirasi chaurasi pachasi chhiyasi sattasi atthasi navasi "
    "nabbe ikyanve banve tiranve chauranve pachanve chhiyanve sattanve atthanve ninyanve"
)
_ALSO_SPELT = (
    "ईस=इस नवे=नबे अट्ठा=अठा सत्ता=सता छिया=छया पचा(?=न|सी)=पिचा पचा(?=न)=पंचा तिर(?=[पस])=तिरे "
    "सड़=सर चौवा=चौंवा तैंता=तिरा"
)
"""Patterns in those words, each with another way to spell it."""
for _usual, _other in (pair.rsplit("=", 1) for pair in nfc(_ALSO_SPELT).split()):
    HINDI_CARDINALS |= {re.sub(_usual, _other, word): n for word, n in HINDI_CARDINALS.items()}
HINDI = (
    HINDI_CARDINALS
    | _counting("पहला दूसरा तीसरा चौथा पाँचवाँ/पांचवां छठा सातवाँ आठवाँ नौवाँ दसवाँ", 1)
    | _counting("pehla doosra teesra chautha paanchva chhatha saatva aathva nauva dasva", 1)
)
NUMBER_WORDS = HINDI | ENGLISH
HINDI_FRACTIONS = by_word({"डेढ़ डेढ dedh": Decimal("1.5"), "ढाई ढ़ाई dhai": Decimal("2.5")})
HINDI_OFFSETS = by_word(
    {
        "साढ़े साढे sadhe saadhe saade": Decimal("0.5"),
        "सवा sava sawa": Decimal("0.25"),
        "पौने paune": Decimal("-0.25"),
    }
)
"""What each word adds to the number after it."""
OTHER_OFFSETS = by_word(
    {
        "साडे সাড়ে સાડા ਸਾਢੇ": "साढे",
        "सव्वा সোয়া সওয়া સવા ਸਵਾ": "सवा",
        "पावणे পৌনে પોણા ਪੌਣੇ": "पौने",
    }
)
"""The Hindi for those of other languages."""
SCALE_VALUES = by_word(
    {
        "hundred सौ sau": 100,
        "thousand हज़ार हजार hazaar hazar hajar": 10**3,
        "lakh lakhs lac lacs लाख": 10**5,
        "million": 10**6,
        "crore crores करोड़ करोड karod": 10**7,
        "billion": 10**9,
    }
)
"""The spoken words that multiply the number before them, each with its factor."""
SCALE_STEMS = by_word(
    {
        "हजार হাজার હજાર ਹਜ਼ਾਰ ହଜାର ஆயிர ಸಾವಿರ ആയിര": "thousand",
        "लाख লাখ লক্ষ લાખ ਲੱਖ ଲକ୍ଷ லட்ச இலட்ச లక్ష ಲಕ್ಷ ലക്ഷ": "lakh",
        "करोड़ करोड कोटी কোটি કરોડ ਕਰੋੜ କୋଟି கோடி కోటి కోట్ల ಕೋಟಿ കോടി": "crore",
    }
)
"""Scales in Indian languages, to which an ending may be joined."""
SCALES = word_set(
    "thousands k millions mn cr billions bn trillion dozen अरब शे শো સો ਸੌ వేలు వేల"
).union(SCALE_STEMS, SCALE_VALUES)
"""The words and abbreviations that multiply the number before them in written text."""

_ENGLISH_REPEATS = {"double": 2, "triple": 3}
REPEATS = _ENGLISH_REPEATS | {"डबल": 2, "ट्रिपल": 3}
"""How many times each word repeats the digit after it."""


def in_digits(words: list[str], number_words: Mapping[str, int]) -> list[str]:
    """Return the words with numbers in digits, so that "nine double eight oh" is 9, 88 and 0."""
    return [
        str(number_words.get(word, "0" if word == "oh" else word)) * _ENGLISH_REPEATS.get(before, 1)
        for before, word in pairwise(["", *words])
        if word not in _ENGLISH_REPEATS
    ]
