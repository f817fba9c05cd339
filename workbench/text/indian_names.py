"""Indian names whose usual English spelling does not spell their sounds.

Each is given as it is said, in plain Roman letters, so that one entry serves every script. A name
that was changed, as Bombay was to Mumbai, is another word.
"""

_STATES = """assam=asam|asom chhattisgarh=chhattisgadh haryana=hariyana kerala=keral
    karnataka=karnatak ladakh=laddakh meghalaya=meghalay nagaland=nagalaind|nagalend odisha=odisa
    orissa=urisa|orisa puducherry=puducheri|puduchcheri pondicherry=pandicheri|pondicheri
    punjab=panjab bengal=bangal"""
_CITIES = """ahmedabad=ahmadabad|ahamadabad|amdavad ahmednagar=ahmadnagar allahabad=ilahabad
    bangalore=bainglor|benglor|bangalor bareilly=bareli baroda=barauda belgaum=belgam
    bhubaneswar=bhuvaneshvar|bhubaneshvar calcutta=kalkatta calicut=kalikat cochin=kochchin
    coimbatore=koyambatur|koyambattur|koyamputtur|koyambuttur cuttack=katak darjeeling=darjiling
    delhi=dilli|dehli|dehali|delli|dhilli ghaziabad=gaziyabad gurgaon=gurganv|gurgav
    gwalior=gvaliyar howrah=havra|haora hyderabad=haidarabad|haidrabad kolkata=kolkatta
    kozhikode=kozhikod|kojhikod|kozhikkod lucknow=lakhnau|lakhanau|laknau|lakno ludhiana=ludhiyana
    madurai=madure mangalore=mainglor|menglor|mangalor meerut=merath mussoorie=masuri
    mysore=maisur|maisuru nashik=nasik nasik=nashik nellore=nelluru ooty=uti patiala=patiyala
    roorkee=rurki rourkela=raurkela secunderabad=sikandarabad simla=shimla srinagar=shrinagar
    thiruvananthapuram=tiruvanantapuram thrissur=trishur|trishshur trichy=trichi|tiruchchi
    trivandrum=trivendram vijayawada=vijayvada visakhapatnam=vishakhapatnam|vishakhapattanam
    vellore=velur"""
_SURNAMES = """agarwal=agraval aggarwal=agraval ahmed=ahmad banerjee=banarji bose=bos
    chakraborty=chakravarti|chakrabarti chatterjee=chatarji chaudhary=chaudhari choudhary=chaudhari
    chowdhury=chaudhari dubey=dube dutta=datta fernandes=pharnandis goel=goyal iyer=ayyar
    iyengar=ayyangar mathew=maithyu mohammed=mohammad|muhammad mukherjee=mukharji nair=nayar
    pandey=pande pillai=pille qureshi=kuraishi rao=rav rathore=rathaur roy=ray saxena=saksena
    shaikh=shekh sheikh=shekh siddiqui=siddiki singh=sinh srivastava=shrivastav tagore=taigor
    verma=varma"""
_BRANDS = """swiggy=svigi whatsapp=vhatsep|vhatsaip|vhatsap|vatsap|vatsep|vatsaip|votsaip
    zomato=zomaito|jomaito|zometo|jometo"""

AS_SAID = {
    name: tuple(ways.split("|"))
    for entry in f"{_STATES} {_CITIES} {_SURNAMES} {_BRANDS}".split()
    for name, ways in [entry.split("=")]
}
