"""Abbreviations and signs, each with the ways in which it is read out."""

from __future__ import annotations

import re

from workbench.text.patterns import compiled
from workbench.text.words import nfc, word_set

Expansions = dict[str, frozenset[tuple[str, ...]]]


def _table(entries: str) -> Expansions:
    """Read entries such as `hr,hrs=hour,hours`. An underscore parts the words of a phrase."""
    return {
        short: frozenset(tuple(way.split("_")) for way in ways.split(","))
        for entry in nfc(entries).split()
        for shorts, ways in [entry.split("=")]
        for short in shorts.split(",")
    }


_MONTHS = [
    "jan feb mar apr may jun jul aug sep,sept oct nov dec",
    "january february march april may june july august september october november december",
    "janvari farvari march april mai june july agast sitambar aktubar navambar disambar",
    "जनवरी फरवरी,फ़रवरी मार्च अप्रैल मई जून जुलाई अगस्त सितंबर,सितम्बर अक्टूबर,अक्तूबर नवंबर,नवम्बर दिसंबर,दिसम्बर",
    "जानेवारी फेब्रुवारी मार्च एप्रिल मे जून जुलै ऑगस्ट सप्टेंबर ऑक्टोबर नोव्हेंबर डिसेंबर",
    "জানুয়ারি ফেব্রুয়ারি মার্চ এপ্রিল মে জুন জুলাই আগস্ট সেপ্টেম্বর অক্টোবর নভেম্বর ডিসেম্বর",
    "જાન્યુઆરી ફેબ્રુઆરી માર્ચ એપ્રિલ મે જૂન જુલાઈ ઓગસ્ટ,ઑગસ્ટ સપ્ટેમ્બર ઓક્ટોબર,ઑક્ટોબર નવેમ્બર ડિસેમ્બર",
    "ஜனவரி பிப்ரவரி மார்ச் ஏப்ரல் மே ஜூன் ஜூலை ஆகஸ்ட் செப்டம்பர் அக்டோபர் நவம்பர் டிசம்பர்",
    "జనవరి ఫిబ్రవరి మార్చి ఏప్రిల్ మే జూన్ జూలై ఆగస్టు సెప్టెంబర్ అక్టోబర్ నవంబర్ డిసెంబర్",
    "ಜನವರಿ ಫೆಬ್ರವರಿ ಮಾರ್ಚ್ ಏಪ್ರಿಲ್ ಮೇ ಜೂನ್ ಜುಲೈ ಆಗಸ್ಟ್ ಸೆಪ್ಟೆಂಬರ್ ಅಕ್ಟೋಬರ್ ನವೆಂಬರ್ ಡಿಸೆಂಬರ್",
    "ജനുവരി ഫെബ്രുവരി മാർച്ച് ഏപ്രിൽ മേയ്,മെയ് ജൂൺ ജൂലൈ ഓഗസ്റ്റ് സെപ്റ്റംബർ ഒക്ടോബർ നവംബർ ഡിസംബർ",
]
_BY_MONTH = [*zip(*(nfc(names).split() for names in _MONTHS), strict=True)]
MONTHS = {
    name: number for number, own in enumerate(_BY_MONTH, 1) for name in ",".join(own).split(",")
}
_NEGATED = "do does did is are was were has have had could would should"
ANYWHERE = _table(
    "mr=mister mrs=missus,misses dr,डॉ=doctor,डॉक्टर prof=professor smt=shrimati,श्रीमती "
    "pvt=private ltd=limited dept=department govt=government rd=road ok=okay vs=versus "
    "approx=approximately etc=etcetera,et_cetera acct=account a/c=account,ac,a_c ref=reference "
    "@=at,at_the_rate,at_the_rate_of,एट,एट_द_रेट &=and,एंड #=number,hash,नंबर +=plus,प्लस "
    ".=dot,डॉट _=underscore,अंडरस्कोर /=slash,by,over,upon,per,bar,oblique,स्लैश,बटा,प्रति "
    "*=star,स्टार -=dash,hyphen,डैश "
    "were=we_are well=we_will hell=he_will shell=she_will youll=you_will hes=he_is shes=she_is "
    "im=i_am ive=i_have ill=i_will youre=you_are theyre=they_are its=it_is thats=that_is "
    "whats=what_is theres=there_is cant=cannot,can_not cannot=can_not wont=will_not "
    + " ".join(f"{verb}nt={verb}_not" for verb in _NEGATED.split())
)
NEED_APOSTROPHE = word_set("were well hell shell ill")
"""Without it, these are other words."""
AFTER_NUMBER = _table(
    "km,kms,किमी=kilometre,kilometres,kilometer,kilometers,किलोमीटर "
    "m,mtr,मी=metre,metres,meter,meters,मीटर "
    "cm,सेमी=centimetre,centimetres,centimeter,centimeters,सेंटीमीटर "
    "mm=millimetre,millimetres,millimeter,millimeters ft=foot,feet,फुट,फीट sq=square "
    "sqft=square_feet,square_foot kg,kgs,किग्रा=kilogram,kilograms,kilo,kilos,किलो,किलोग्राम,"
    "केजी,কেজি,কিলো,કિલો,ਕਿਲੋ,கிலோ,కిలో,కేజీ,ಕೆಜಿ,ಕಿಲೋ,കിലോ "
    "g,gm,gms=gram,grams,ग्राम mcg=microgram,micrograms mg=milligram,milligrams,मिलीग्राम "
    "l,ltr,ltrs=litre,litres,liter,liters,लीटर,लिटर,লিটার,લિટર,லிட்டர்,లీటర్,ಲೀಟರ್,ലിറ്റർ "
    "ml=millilitre,millilitres,milliliter,milliliters,मिलीलीटर,मिली "
    "sec,secs=second,seconds,सेकंड min,mins=minute,minutes,मिनट hr,hrs=hour,hours yr,yrs=year,years "
    "gb=gigabyte,gigabytes mb=megabyte,megabytes kw=kilowatt,kilowatts °=degree,degrees,डिग्री "
    "k=thousand cr=crore,crores,करोड़ mn=million bn=billion x=by,into,times"
)
AFTER_NUMBER["l"] |= {("lakh",), ("lakhs",), ("लाख",)}
BEFORE_NUMBER = _table("no,नं=number,नंबर")
NUMBERED = word_set("a/c account mobile phone order policy card ticket ref reference flat house")
"""After these, "no" is "number" with no figure to show it."""
BETWEEN_NUMBERS = _table("-=to,से,se")
BESIDE_NUMBER = _table(
    " ".join(f"{short}={','.join(names)}" for short, *names in _BY_MONTH if short != "may")
)
HALF = word_set("half आधा आधी आधे aadha aadhi aadhe")
FIRST_DAY = word_set("पहली pehli pahli")
"""Of a month's days, only this is an ordinal in Hindi."""
_NEED_STOP = word_set("no नं")
"""Without their stops, these are other words."""
SHORT_WORDS = frozenset(
    short
    for short in (*ANYWHERE, *AFTER_NUMBER, *BESIDE_NUMBER, *BEFORE_NUMBER)
    if short[0].isalpha()
)
WRITTEN_SHORT = SHORT_WORDS - _NEED_STOP | {f"{short}." for short in _NEED_STOP} | FIRST_DAY | HALF
"""Words that another text may rightly have in another form."""

# A bare hyphen after other capitals is punctuation, as in "OTP- 4821".
_SIGNED = re.compile(
    r"(?<![\w+-])(?:(?P<name>[A-Za-z]{1,5}) ?(?P<sign>[+-])ve"
    r"|(?P<group>(?i:[abo]|ab|rh|hiv)(?=\+| )|[ABO]|AB|R[hH]|HIV)"
    r"(?P<mark>\+|[-−–](?! ?\d)| plus| minus))(?![\w+])"
)
_PLUS = re.compile(r"(?<=[A-Za-z0-9+])\+(?!ve\b|\d{2})| \+(?= [A-Za-z])")
_COMPARED = compiled(r"(?<![-=<>]|<[\w/| ]{1,30})([<>]) ?(?=[₹$]?\d)")


def with_signs_said(text: str) -> str:
    """Return a text with B+ as "B positive" and <140 as "less than 140", lest they be dropped."""

    def signed(found: re.Match[str]) -> str:
        is_plus = (found["sign"] or found["mark"]) in ("+", " plus")
        return f"{found['name'] or found['group']} {'positive' if is_plus else 'negative'}"

    if "<" in text or ">" in text:
        text = _COMPARED.sub(lambda sign: " less than " if sign[1] == "<" else " more than ", text)
    text = _PLUS.sub(" plus ", text) if "+" in text else text
    has_sign = any(map(text.__contains__, ("+", "-", "−", "–", " plus", " minus")))
    return _SIGNED.sub(signed, text) if has_sign else text
