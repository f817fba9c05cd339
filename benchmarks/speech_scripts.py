"""What `across_scripts=True` wrongly counts and wrongly forgives, and what it costs.

python benchmarks/speech_scripts.py

The words below are model-written. The cities are Unicode CLDR's, as Babel ships them. Only the
near misses, and two of the other words, played a part in making the rules. A few of the cities,
such as Calcutta, are on the list of Indian names.
"""

import random
import time

from babel import Locale

from workbench.speech import error_rates

SAME = {
    "Hindi words": """paani पानी, khana खाना, ghar घर, dawai दवाई, subah सुबह, shaam शाम, raat रात,
        paisa पैसा, kitna कितना, kahan कहाँ, abhi अभी, jaldi जल्दी, madad मदद, samajh समझ, baat बात,
        bataiye बताइए, dard दर्द, pet पेट, khansi खांसी, mahina महीना, hafta हफ़्ता, shukriya शुक्रिया,
        parivaar परिवार, sarkar सरकार, yojana योजना, kisan किसान, zameen ज़मीन, bijli बिजली,
        naya नया, purana पुराना, galat गलत, sahi सही, wapas वापस, dobara दोबारा, unhe उन्हें,
        tumhara तुम्हारा, rahi रही, karenge करेंगे, hua हुआ, liye लिए, kyunki क्योंकि,
        thoda थोड़ा, jyada ज़्यादा,
        chhota छोटा, bada बड़ा, behen बहन, bhai भाई, maa माँ, umar उम्र, aspatal अस्पताल""",
    "English loanwords in Devanagari": """nurse नर्स, tablet टैबलेट, injection इंजेक्शन, report रिपोर्ट,
        test टेस्ट, blood ब्लड, pressure प्रेशर, sugar शुगर, clinic क्लिनिक, form फॉर्म, loan लोन,
        policy पॉलिसी, insurance इंश्योरेंस, claim क्लेम, refund रिफंड, online ऑनलाइन, password पासवर्ड,
        network नेटवर्क, signal सिग्नल, customer कस्टमर, service सर्विस, manager मैनेजर, branch ब्रांच,
        cheque चेक, cash कैश, transfer ट्रांसफर, college कॉलेज, teacher टीचर, exam एग्ज़ाम,
        result रिज़ल्ट, driver ड्राइवर, location लोकेशन, booking बुकिंग, confirm कन्फर्म, update अपडेट,
        download डाउनलोड, video वीडियो, photo फोटो, email ईमेल, minute मिनट, monday मंडे, sorry सॉरी,
        hello हेलो, madam मैडम, complaint कंप्लेंट, emergency इमरजेंसी, vaccine वैक्सीन, atm एटीएम,
        pension पेंशन, ration राशन""",
    "Longer loanwords": """application एप्लीकेशन, certificate सर्टिफिकेट, document डॉक्यूमेंट,
        delivery डिलीवरी, subsidy सब्सिडी, registration रजिस्ट्रेशन, verification वेरिफिकेशन,
        electricity इलेक्ट्रिसिटी, department डिपार्टमेंट, government गवर्नमेंट, hospital हॉस्पिटल,
        medicine मेडिसिन, operation ऑपरेशन, scholarship स्कॉलरशिप, university यूनिवर्सिटी,
        admission एडमिशन, reservation रिजर्वेशन, platform प्लेटफॉर्म, passenger पैसेंजर,
        computer कंप्यूटर, internet इंटरनेट, battery बैटरी, warranty वारंटी, guarantee गारंटी,
        discount डिस्काउंट, premium प्रीमियम, nominee नॉमिनी, deposit डिपॉजिट, interest इंटरेस्ट,
        statement स्टेटमेंट, transaction ट्रांजैक्शन, beneficiary बेनिफिशियरी, signature सिग्नेचर,
        licence लाइसेंस, petrol पेट्रोल, diesel डीजल, fertiliser फर्टिलाइजर, agriculture एग्रीकल्चर,
        ambulance एम्बुलेंस, pregnancy प्रेगनेंसी, diabetes डायबिटीज, temperature टेम्परेचर,
        engineer इंजीनियर, technician टेक्नीशियन, executive एग्जीक्यूटिव, distributor डिस्ट्रीब्यूटर,
        available अवेलेबल, schedule शेड्यूल, official ऑफिशियल, popular पॉपुलर""",
    "Words in eight other scripts": """tumi তুমি, kemon কেমন, taka টাকা, bari বাড়ি, school স্কুল,
        phone ফোন, amma அம்மா, thanni தண்ணி, veedu வீடு, illai இல்லை, school ஸ்கூல், bus பஸ்,
        meeru మీరు, ekkada ఎక్కడ, dabbu డబ్బు, ledu లేదు, bank బ్యాంక్, phone ఫోన్, neevu ನೀವು,
        mane ಮನೆ, oota ಊಟ, beku ಬೇಕು, school ಸ್ಕೂಲ್, ticket ಟಿಕೆಟ್, vellam വെള്ളം, evide എവിടെ,
        nanni നന്ദി, illa ഇല്ല, bank ബാങ്ക്, phone ഫോൺ, tusi ਤੁਸੀਂ, paani ਪਾਣੀ, changa ਚੰਗਾ,
        pind ਪਿੰਡ, school ਸਕੂਲ, phone ਫ਼ੋਨ, tame તમે, saru સારું, paisa પૈસા, ghar ઘર, bank બેંક,
        mobile મોબાઇલ, ghara ଘର, pani ପାଣି, bhala ଭଲ, tanka ଟଙ୍କା, school ସ୍କୁଲ, phone ଫୋନ""",
    "Indian names that are not listed": """Nagpur नागपुर, Ranchi रांची, Raipur रायपुर, Surat सूरत,
        Udaipur उदयपुर, Ajmer अजमेर, Aligarh अलीगढ़, Jhansi झांसी, Gorakhpur गोरखपुर, Rohtak रोहतक,
        Jamshedpur जमशेदपुर, Muzaffarpur मुज़फ़्फ़रपुर, Moradabad मुरादाबाद, Nainital नैनीताल,
        Siliguri सिलीगुड़ी, Erode इरोड, Alleppey अलेप्पी, Bhiwandi भिवंडी, Dombivli डोंबिवली,
        Andheri अंधेरी, Worli वर्ली, Colaba कोलाबा, Connaught कनॉट, Dwarka द्वारका, Gupta गुप्ता,
        Yadav यादव, Tiwari तिवारी, Chauhan चौहान, Kulkarni कुलकर्णी, Deshpande देशपांडे, Kapoor कपूर,
        Trivedi त्रिवेदी, Bhattacharya भट्टाचार्य, Gaikwad गायकवाड़, Naidu नायडू, Oberoi ओबेरॉय,
        Ahluwalia अहलूवालिया, Majumdar मजूमदार, Hussain हुसैन, Ganguly गांगुली""",
}
DIFFERENT = """paani पान, khana खाने, ghar घड़ी, dawai दवा, raat रेत, paisa पैसे, kitna कितनी, baat बट,
    mahina महीने, naya नई, sahi सहा, rahi रहा, karenge करेगा, hua हुई, chhota छोटी, bada बड़े,
    bhai बाई, Rekha रेख, Sonu सोना, Mohan मोहिनी, Anil अनिला, Seema सीम, Kiran करण, Amit अमिता,
    Suresh सुरेखा, Ravi रवा, Geeta गीत, Mala माल, Tara तार, Neha नेह, phal पल, dal ढाल, kal खाल,
    sath सात, bal बाल, mar मार, test टोस्ट, form फर्म, loan लेन, cash केस, bill बुल, pin पेन,
    ship शेप, full फेल, walk वर्क, cart कोर्ट, right रेट, fine फोन, seat सेट, debit डेट"""


def pairs(listed):
    return [pair.split() for pair in listed.split(",")]


def forgiven(given):
    said, heard = zip(*given, strict=True)
    return int((error_rates(said, heard, across_scripts=True).rows["wer"] == 0).sum())


def cities(language):
    """Each city whose name is one word in both English and this language."""
    zones = Locale(language).time_zones.items()
    named = ((zone.rpartition("/")[2], names.get("city", " ")) for zone, names in zones)
    return [(a, b) for a, b in named if a.isalpha() and not {*b} & {*" -,."} and not b.isascii()]


for name, listed in SAME.items():
    given = pairs(listed)
    print(f"{name}: {len(given) - forgiven(given)} of {len(given)} wrongly counted")
given = pairs(DIFFERENT)
print(f"Near misses: {forgiven(given)} of {len(given)} wrongly forgiven")
for language in "hi", "bn", "pa", "gu", "or", "ta", "te", "kn", "ml":
    given = cities(language)
    others = [(a, b) for a, _ in given for c, b in given if a != c and a[0] == c[0]]
    print(
        f"Cities, {language}: {1 - forgiven(given) / len(given):.0%} of {len(given)} wrongly "
        f"counted; {forgiven(others)} of {len(others):,} other cities wrongly forgiven"
    )

draw, words = random.Random(0), pairs(",".join(SAME.values()))[:100]
for count, length in (10_000, 16), (1, 10_000):
    texts = [zip(*draw.choices(words, k=length), strict=True) for _ in range(count)]
    said, heard = zip(*([*map(" ".join, each)] for each in texts), strict=True)
    began = time.process_time()
    error_rates(said, heard, across_scripts=True)
    print(f"{count:,} pairs of {length:,} words: {time.process_time() - began:.2f} CPU s")
