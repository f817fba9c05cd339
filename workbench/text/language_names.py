"""The names by which users call languages."""

_NAMES = (
    "arabic:ar assamese:as bangla:bn bengali:bn chinese:zh english:en french:fr german:de "
    "gujarati:gu hindi:hi hinglish:hi indonesian:id italian:it japanese:ja kannada:kn korean:ko "
    "maithili:mai malayalam:ml marathi:mr nepali:ne odia:or oriya:or portuguese:pt punjabi:pa "
    "russian:ru sanskrit:sa sindhi:sd spanish:es swahili:sw tamil:ta telugu:te thai:th urdu:ur "
    "asm:as ben:bn eng:en guj:gu hin:hi kan:kn mal:ml mar:mr nep:ne od:or ori:or ory:or pan:pa "
    "tam:ta tel:te urd:ur banglish:bn benglish:bn kanglish:kn manglish:ml minglish:mr "
    "spanglish:es tanglish:ta tenglish:te हिंदी:hi हिन्दी:hi अंग्रेज़ी:en अंग्रेजी:en मराठी:mr বাংলা:bn "
    "ગુજરાતી:gu ਪੰਜਾਬੀ:pa தமிழ்:ta తెలుగు:te ಕನ್ನಡ:kn മലയാളം:ml"
)
CODES = dict(pair.split(":") for pair in _NAMES.split())
_IN_ENGLISH = {code: name for name, code in reversed(CODES.items())}


def in_english(name: str) -> str:
    """Return the English for a language's code or its own name, and other names as they are."""
    return _IN_ENGLISH.get(name if name.isascii() else CODES.get(name, ""), name)
