"""The same word in two scripts: "doctor" and डॉक्टर, or "naam", नाम and নাম.

A word in an Indic script is read as a row of sounds. A Roman word is the same word if it spells
those sounds, or if it is an English word that is pronounced with them.
"""

from __future__ import annotations

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from itertools import product
from pathlib import Path

import regex
from rapidfuzz.distance import Levenshtein

from workbench.text.indian_names import AS_SAID
from workbench.text.orthography import in_usual_hindi
from workbench.text.words import plain_text

MAX_WORD_LENGTH = 40

# Unicode's blocks, in order from U+0900. Each has 128 places, in one layout.
_SCRIPTS = "devanagari bengali gurmukhi gujarati oriya tamil telugu kannada malayalam".split()  # noqa: SIM905
_SOUTHERN = _SCRIPTS[5:]
_INDIC = re.compile("[\u0900-\u0963\u0971-\u0d7f]")
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}\u200c\u200d]*(?:['’]\p{L}+)?")

# What the library leaves in its own script: Malayalam's final consonants, and signs such as nukta.
_LEFT_OVER = {
    **{code: 0x900 + code % 128 for code in range(0x980, 0xD80)},
    **str.maketrans({"ൺ": "ण्", "ൻ": "न्", "ർ": "र्", "ൽ": "ल्", "ൾ": "ळ्", "ൿ": "क्"}),
}
_VOWEL_OF_SIGN = str.maketrans("ािीुूृॆेैॊोौॉॅऎऒॲ", "आइईउऊऋएएऐओओऔऑऍएओऍ")
_LETTER = re.compile("(ज्ञ|[क-ह]़?)([्ा-ौ]?)|([^़्])")
# The vowel that a consonant carries unless a sign follows it is "अ" in a word's first syllable.
INNER, LAST, AFTER_CLUSTER = "inner a", "last a", "last a after a cluster"

Ways = Mapping[str, tuple[str, ...]]
"""For each sound, the ways in which it may be written."""


def _ways(entries: str) -> dict[str, tuple[str, ...]]:
    """Read entries such as `ख=kh|k`, in which several sounds may share one, as in `णन=n`."""
    return {
        sound: tuple(ways.split("|"))
        for entry in entries.split()
        for sounds, ways in [entry.split("=")]
        for sound in re.findall("ज्ञ|.़?", sounds)
    }


_SPELLINGS = _ways(
    "कक़=k|c|q खख़=kh गग़=g घ=gh ङ=n|ng च=ch|c छ=chh|ch जज़=j|z झ=jh ञ=n|nj|ny टत=t ठथ=th डद=d "
    "ढध=dh ड़=d|r ढ़=dh|rh णनऩ=n प=p फफ़=ph|f ब=b भ=bh म=m यय़=y रऱ=r लळल़=l ऴ=zh|l व=v|w शषस़=sh स=s "
    "ह=h ज्ञ=gy|jn|gn अ=a आ=a|aa इ=i ई=i|ee|ii उ=u ऊ=u|oo|uu ऋ=ri|ru एऍ=e|ay|ey ऐ=ai|ae|ay "
    "ओऑ=o औ=au|ou|ow|aw ं=n|m ँ=n| ः=h|"
) | {INNER: ("", "a"), LAST: ("",), AFTER_CLUSTER: ("", "a")}
_SOUTHERN_SPELLINGS = _ways(
    "त=t|th द=d|dh शष=sh|s ऱ=r|t|d|tr|dr ए=e|ee|ae|ye ओ=o|oo|oa ऐ=ai|ay|ei"
) | dict.fromkeys([INNER, LAST, AFTER_CLUSTER], ("a",))
_EASTERN_SPELLINGS = _ways("अ=a|o ए=e वब=b|v|w भ=bh|v य=j|y| य़=y|e|w| शषस=sh|s ं=n|m|ng ऐ=ai|oi") | {
    INNER: ("", "a", "o"),
    **dict.fromkeys([LAST, AFTER_CLUSTER], ("", "o")),
}
_SPELLINGS_BY_SCRIPT: dict[str, Ways] = {
    **dict.fromkeys(_SOUTHERN, _SOUTHERN_SPELLINGS),
    "bengali": _EASTERN_SPELLINGS,
    "oriya": _EASTERN_SPELLINGS | dict.fromkeys([LAST, AFTER_CLUSTER], ("", "a", "o")),
    # Tamil has one letter for k, kh, g and gh, which the library reads as the last.
    "tamil": _SOUTHERN_SPELLINGS
    | _ways("घ=k|g|h|kh|gh|c झ=s|ch|c|j|sh ढ=t|d ध=th|dh|t|d भ=p|b|bh"),
}
_IRREGULAR = {
    "यह": ("ye", "yeh"),
    "वह": ("wo", "woh", "vo", "voh"),
    "में": ("me", "men", "mein", "main"),
    "मैं": ("mai", "main", "mein"),
    "क्यों": ("kyun", "kyu", "kyoon"),
    "क्योंकि": ("kyunki", "kyuki"),
    "बहुत": ("bohot", "bahot", "bohut"),
}

# The dictionary's phones. A vowel is followed by the letter that spells it, or by $ if it ends the
# word, since Indian English keeps the spelt vowel where the dictionary has a weak one.
_PHONES = _ways(
    "कक़=K गग़=G ङ=NG च=CH ज=JH|Z|ZH ज़=Z|ZH|S|JH झ=Z ट=T त=TH थ=TH|T ड=D द=DH णनऩञ=N|NG प=P "
    "फफ़=F ब=B भ=V म=M यय़=Y| रऱ=R लळल़=L व=V|W| शषस़=SH|ZH स=S|Z ह=HH अ=AH|IHe "
    "आ=AA|AA,R|AO|AE|AHa|AHo|AHu|AH$ इई=IY|IH|AHi|AHe उऊ=UW|UH|AHu|W ऋ=R,IH "
    "ए=EY|EH|AE|AHe|AHa|IHe|IHa|IYe ऐऍ=AE|AY|EH|AHa|AHe ओ=OW|AO|AAo|AHo औऑ=AA|AO|AHo ं=N|M|NG "
    "ँ=N|M|NG"
) | {INNER: ("", "AH", "IHe", "IHa", "EHe"), LAST: ("",), AFTER_CLUSTER: ("",)}
_SOUTHERN_PHONES = _ways("ऱ=R|T औ=AA|AO|AHo|AA,UH") | dict.fromkeys([LAST, AFTER_CLUSTER], ("AH$",))
_PHONES_BY_SCRIPT: dict[str, Ways] = {
    **dict.fromkeys(_SOUTHERN, _SOUTHERN_PHONES),
    **dict.fromkeys(["bengali", "oriya"], _ways("अ=AH|AA|AO वब=B|V|W आ=AA|AO|AE|AH")),
    "tamil": _SOUTHERN_PHONES | _ways("घ=K|G झ=S|CH|JH ढ=T|D ध=TH|DH भ=P|B"),
}
_DIPHTHONGS = {
    "ER": ["AH,R"],
    "AY": ["AA,IH", "AY"],
    "AW": ["AA,UH", "AH,W,UH"],
    "OY": ["AO,IH", "AO,Y"],
}
_IN_LONG_WORDS = {"Y": [""], "S": ["Z,"]}
"""Other ways to say a consonant within a word, as in "regulator" and "consumer"."""
_NOT_IN_DICTIONARY = {
    "phonepe": "F OW N P EY",
    "jio": "JH IY OW",
    "amazon": "AH M EY Z AH N",
}
"""Names as they are said in India."""
_ORE = re.compile(f",[औऊ],र(,{LAST})?$")
_SILENT_Y = re.compile("(?<=[^्])य([ीे])")
_ENGLISH_O = str.maketrans("ॉऑ", "ाआ")
_CONFUSED = str.maketrans("cqgjzdbfvm", "kkksstpppn", "aeiouyhw")
_TAMIL_FOLD = str.maketrans("कखगचछजटठडतथदपफबशषसणऩऱळऴ", "घघघझझझढढढधधधभभभझझझननरलल")


def respell(reference: str, transcript: str) -> str:
    """Return the transcript, with its words in the script in which the reference has them."""
    if not (_INDIC.search(reference) or _INDIC.search(transcript)):
        return transcript
    said, heard = _WORD.findall(reference), _WORD.findall(transcript)
    places = defaultdict(list)
    for at, word in enumerate(said):
        places[_plain(word)].append(at)
    twins = _twins(places, {*map(_plain, heard)})
    numbers = iter(range(len(heard)))

    def as_said(found: regex.Match[str]) -> str:
        due = next(numbers) * len(said) / len(heard)
        if not (same := twins.get(word := _plain(found[0]))):
            return found[0]
        # "kam" may be कम or काम, so the nearest is taken.
        among = []
        for each in (word, *same):
            after = bisect(ats := places.get(each, []), due)
            among += ats[max(after - 1, 0) : after + 1]
        return said[min(among, key=lambda at: (abs(at - due), at))]

    return _WORD.sub(as_said, transcript) if twins else transcript


def same_word(one: str, other: str) -> bool:
    """Whether two normalised words in different scripts are one word."""
    return bool(_twins([one], [other]))


def is_english_word(word: str) -> bool:
    return word in _dictionary()


def may_be_same_word(one: str, other: str) -> bool:
    """Whether two words in different scripts are too alike to be sure that they differ."""
    scripts = script_of(one), script_of(other)
    if scripts[0] == scripts[1] or one[0].isdigit() or other[0].isdigit():
        return False
    if None in scripts:
        return True
    ours, theirs = _consonants(one), _consonants(other)
    allowed = max(len(ours), len(theirs)) // 3 if ours[:1] == theirs[:1] else 0
    return Levenshtein.distance(ours, theirs) <= max(allowed, ours[:1] == theirs[:1])


def _consonants(word: str) -> str:
    """A word's consonants in Roman letters, with those that are easily confused as one."""
    if not word.isascii():
        word = "".join(_SPELLINGS.get(sound, ("",))[0] for sound in _sounds(word))
    word = re.sub("c(?=[eiyh])|^x", "s", word).replace("x", "ks").translate(_CONFUSED)
    return re.sub(r"(.)\1+", r"\1", word)


def _twins(said: Iterable[str], heard: Iterable[str]) -> dict[str, list[str]]:
    """For each word that was heard, the words in other scripts or spellings that it may be."""
    ours, theirs = _by_script(said), _by_script(heard)
    twins = defaultdict(list)
    for one, other in product(ours, theirs):
        if one == other:
            pairs = _variants(ours[one], theirs[other]) if one == "devanagari" else []
        elif one == "roman":
            pairs = [(roman, native) for native, roman in _romanised(theirs[other], ours[one])]
        elif other == "roman":
            pairs = _romanised(ours[one], theirs[other])
        else:
            pairs = _transliterated(ours[one], theirs[other], "tamil" in (one, other))
        for word, twin in pairs:
            twins[twin].append(word)
    return twins


@lru_cache(2**16)
def _plain(word: str) -> str:
    return plain_text(word)


def script_of(word: str) -> str | None:
    if word.isascii():
        return "roman"
    return _SCRIPTS[(ord(word[0]) - 0x900) // 128] if _INDIC.match(word) else None


def _by_script(words: Iterable[str]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for word in words:
        if len(word) <= MAX_WORD_LENGTH and (script := script_of(word)):
            found[script].append(word)
    return found


def _romanised(natives: list[str], romans: list[str]) -> list[tuple[str, str]]:
    """Each native word with each Roman word that spells it, or is pronounced as it is."""
    words_of: dict[str, list[str]] = defaultdict(list)
    for roman in romans:
        for form in _forms(roman):
            words_of[form].append(roman)
    beginnings = set[str]().union(*map(_beginnings, romans))
    pairs = []
    for native in natives:
        for steps in _readings(native):
            forms = {""}
            for ways in steps:
                forms = {form + way for form in forms for way in ways} & beginnings
                if not forms:
                    break
            pairs += [(native, roman) for form in forms for roman in words_of.get(form, ())]
    return pairs


def _variants(said: list[str], heard: list[str]) -> list[tuple[str, str]]:
    """The pairs that are two accepted spellings of a word, which Roman letters would not show."""
    by_key = defaultdict(list)
    for word in said:
        by_key[_usual(word)].append(word)
    return [(word, twin) for twin in heard for word in by_key.get(_usual(twin), ()) if word != twin]


@lru_cache(2**16)
def _usual(word: str) -> str:
    """हाँ as हां, हिन्दी as हिंदी, ज़रूर as जरूर, गयी as गई, and डॉक्टर as डाक्टर."""
    word = _SILENT_Y.sub(lambda found: found[1].translate(_VOWEL_OF_SIGN), word)
    # In a short word it may tell two apart, as in बॉल and बाल.
    return in_usual_hindi(word.translate(_ENGLISH_O) if len(word) > 3 else word)


def _transliterated(said: list[str], heard: list[str], tamil: bool) -> list[tuple[str, str]]:
    def key(word: str) -> str:
        """Scripts differ in whether they write a silent vowel, and in how they write a nasal."""
        sounds = "".join(each for each in _sounds(word) if len(each) < 4).replace("़", "")
        sounds = re.sub("[ङञणनम](?=[क-भ])|ँ|म$", "ं", sounds).replace("ऑ", "आ").replace("व", "ब")
        return sounds.translate(_TAMIL_FOLD) if tamil else sounds

    by_key = defaultdict(list)
    for word in said:
        by_key[key(word)].append(word)
    return [(word, twin) for twin in heard for word in by_key.get(key(twin), ())]


@lru_cache(2**16)
def _sounds(word: str) -> tuple[str, ...]:
    """A word's consonants and vowels, as Devanagari's letters for them."""
    from indic_transliteration import sanscript

    if (script := script_of(word)) != "devanagari":
        # The library knows neither Bengali's a of "account" nor Malayalam's newer sign for au.
        word = word.replace("অ্যা", "এ").replace("\u0d57", "\u0d4c")
        word = sanscript.transliterate(word, script, "devanagari").translate(_LEFT_OVER)
    sounds: list[str] = []
    letters = _LETTER.findall(plain_text(word))
    for at, (consonant, sign, other) in enumerate(letters):
        sounds.append(consonant or other.translate(_VOWEL_OF_SIGN))
        if not consonant or sign == "्":
            continue
        before = [sign for _, sign, _ in letters[:at]]
        if sign:
            sounds.append(sign.translate(_VOWEL_OF_SIGN))
        elif {*before} <= {"्"}:
            sounds.append("अ")
        elif at < len(letters) - 1:
            sounds.append(INNER)
        else:
            sounds.append(AFTER_CLUSTER if before[-1] == "्" or consonant == "य" else LAST)
    return tuple(sounds)


@lru_cache(2**16)
def _readings(word: str) -> list[list[tuple[str, ...]]]:
    """The word in Roman letters and in English phones: for each sound, the ways to give it."""
    script, sounds = script_of(word) or "", _sounds(word)
    own_spellings, own_phones = (
        by.get(script, {}) for by in (_SPELLINGS_BY_SCRIPT, _PHONES_BY_SCRIPT)
    )
    spelt, spoken = [], list[tuple[str, ...]]()
    for before, sound, after in zip(["", *sounds], sounds, [*sounds[1:], ""], strict=False):
        spellings = own_spellings.get(sound) or _SPELLINGS.get(sound, ())
        phones = own_phones.get(sound) or _PHONES.get(sound, ())
        spelt.append((*spellings, *_in_context(before, sound, after, script)))
        # A doubled consonant is one phone, and the dictionary's NG holds the g of "ng".
        is_silent = sound == before or (sound in "गघ" and before in ("ं", "ङ"))
        # Southern scripts add a vowel after an English word's last consonant, and Tamil adds one
        # within its first two: "card" is கார்டு, and "block" is பிளாக்.
        is_silent |= script in _SOUTHERN and sound == "उ" and not after and len(sounds) > 4
        is_silent |= (
            script == "tamil" and sound == "इ" and len(spoken) == 1 and after in tuple("रलळ")
        )
        spoken.append(_with_letters((*phones, "") if is_silent else phones))
    readings = [spelt, spoken, *([[_IRREGULAR[word]]] if word in _IRREGULAR else [])]
    # Indore and Nellore end in a silent e. In a short word it is a vowel: "dore" is not दूर.
    if (ending := _ORE.search(",".join(sounds))) and len(
        stem := spelt[: -ending[0].count(",")]
    ) > 2:
        readings.append([*stem, ("ore",)])
    return readings


def _in_context(before: str, sound: str, after: str, script: str) -> tuple[str, ...]:
    """The further spellings that a sound has beside these others."""
    follows_vowel = before in (INNER, *"अआइईउऊएऐओऔ")
    if sound == "ं":  # It is written before a stop, but often not where it only colours a vowel.
        return ("",) if before in tuple("आईऊएऐओऔ") and script not in _SOUTHERN else ()
    if sound in ("अ", INNER):
        return ("e",) if after == "ह" else ("u",) if (before, after) == ("ह", "म") else ()
    if sound == "इ" and after == "य" and not follows_vowel:  # "Bunyadi" and "shukrya"
        return ("",)
    if sound == "य" and follows_vowel and after in ("ई", "ए"):
        return ("",)
    if sound == "य" and before == "अ" and after in (INNER, AFTER_CLUSTER):  # Jaipur
        return ("i",)
    if (before, sound) == ("ओ", "ए") and "क" <= after <= "ह":  # Noida, but "roi" is not रोए.
        return ("i", "ye")
    if sound == "त" and before in ("इ", "ई", "र") and after in ("आ", "इ", "ई"):
        return ("th",)  # As the south spells Sunitha and Karthik.
    if sound == "च" and after in ("च", "छ"):
        return ("", "t")
    if sound == after and script in ("tamil", "malayalam"):
        return ("", "t")
    found: tuple[str, ...] = ()
    if follows_vowel:
        found += {"ए": ("ye",), "ई": ("yi", "yee"), "इ": ("y",)}.get(sound, ())
    if not after:
        found += {"ए": ("eh",), "ओ": ("oh",), "ई": ("y",), "इ": ("y",)}.get(sound, ())
    return (*found, "ei") if sound + after == "एं" else found


@cache
def _with_letters(phones: tuple[str, ...]) -> tuple[str, ...]:
    """Ways as `_forms` writes them: a comma after each phone, and any letter after a bare vowel."""

    def each(phone: str) -> list[str]:
        is_bare_vowel = phone[0] in "AEIOU" and len(phone) == 2
        return [f"{phone}{letter}," for letter in ("aeiou$" if is_bare_vowel else [""])]

    return tuple(
        "".join(parts)
        for way in phones
        for parts in product(*map(each, filter(None, way.split(","))))
    )


@lru_cache(2**16)
def _forms(roman: str) -> set[str]:
    """A Roman word itself, and each way to say it in English: "doctor" has "D,AAo,K,T,AHo,R,"."""
    known = _dictionary()
    said = [*known.get(roman, ())]
    if not said:  # It may be two words, as "whatsapp" is.
        halves = ((roman[:at], roman[at:]) for at in range(3, len(roman) - 2))
        said = [f"{a} {b}" for x, y in halves for a in known.get(x, ()) for b in known.get(y, ())]
        if found := re.fullmatch("(.{3,}?)([^aeiouy]{2,3})", roman):  # "Paytm" ends in letters.
            ending = " ".join(known[letter][-1] for letter in found[2] if letter in known)
            said += [f"{first} {ending}" for first in known.get(found[1], ())]
    said += [_NOT_IN_DICTIONARY[roman]] if roman in _NOT_IN_DICTIONARY else []
    if 1 < len(roman) < 6 and roman.isalpha():  # Or an abbreviation, as "OTP" is.
        said.append(" ".join(known[letter][-1] for letter in roman))
    groups = re.findall("[aeiou]+", roman.replace("y", "i")) or ["a"]
    forms = {roman, roman.replace("x", "ks"), roman.replace("x", "ksh"), *AS_SAID.get(roman, ())}
    for phones in map(str.split, said):
        steps, vowels = [], iter(groups)
        syllables = sum(phone[0] in "AEIOU" for phone in phones)
        for at, phone in enumerate(phones, 1):
            if phone[0] not in "AEIOU":
                is_inner = syllables > 2 and 1 < at < len(phones)
                steps.append([f"{phone},", *(_IN_LONG_WORDS.get(phone, ()) if is_inner else ())])
                continue
            spelt = "$" if phone == "AH" and at == len(phones) else next(vowels, groups[-1])
            # The e of "recharge" may be said as it is spelt, but not that of "teen" or "these".
            letter = "i" if phone == "IY" and (spelt != "e" or syllables == 1) else spelt[-1]
            ways = _DIPHTHONGS.get(phone, [phone])
            if phone == "AH" and spelt[:-1] == "i":  # The i is said in "commercial".
                ways = [phone, "IH"]
            if phone == "IH" and syllables > 2 and at > 2:  # It is weak in "cylinder".
                ways = [phone, "EH"]
            if phone == "EH" and len(groups) > 2:  # The stress moves in "register",
                ways = [phone, "AH"]
            if at == len(phones) - 1 and roman.endswith("ile"):  # and "mobile" rhymes with "mile".
                ways = [*ways, "AA,IH", "AY"]
            if phone == "UH" and phones[at : at + 1] == ["R"]:  # "Sure" is also "shore".
                ways = [phone, "AO"]
            steps.append([re.sub(r"\b[AEIOU]\w", rf"\g<0>{letter}", way) + "," for way in ways])
        forms.update(map("".join, product(*steps)))
    return forms


@lru_cache(2**16)
def _beginnings(roman: str) -> set[str]:
    ends = ((form, end) for form in _forms(roman) for end in range(len(form) + 1))
    return {form[:end] for form, end in ends if "," not in form or form[end - 1] == ","}


@cache
def _dictionary() -> dict[str, list[str]]:
    """The CMU Pronouncing Dictionary, which comes with PocketSphinx."""
    import pocketsphinx

    text = Path(pocketsphinx.get_model_path("en-us/cmudict-en-us.dict")).read_text("utf-8")
    known: dict[str, list[str]] = {}
    for line in text.splitlines():
        word, _, phones = line.partition(" ")
        if not word.startswith("'"):
            known.setdefault(word.partition("(")[0].replace("'", ""), []).append(phones)
    return known
