"""Words in a reminder's text that may have been meant as part of its time. Patterns see folded text."""

import re
from difflib import get_close_matches

from bot.features.reminders.when import holidays
from bot.features.reminders.when.english import END, MONTH, NOT_COUNTED, NUMBER, ORDINAL, TOMORROW, WEEKDAY
from bot.features.reminders.when.parts import TIME_OF_DAY, Parts

_START = r"(?<![a-z0-9])"
_DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_ADVERB = r"(?:hour|dai|night|(?:bi-?)?week|fortnight|month|quarter|year|annual)ly"

_COUNT = rf"(?:\d+|{NUMBER}|an?|a couple(?: of)?|a few|several)"
_LONG = r"(?:(?:business |working )?day|week|weekend|fortnight|month|quarter|year)"
_SEASON = r"(?:spring|summer|autumn|fall|winter|term|semester)"
_HAN = r"[\u4e00-\u9fff]"
_NUMERAL = r"[\d一二两三四五六七八九十]"

FRACTION = r"\d/\d (?:cup|tsp|tbsp|of|inch|lb|tablet|pill|dose|teaspoon|mile)"
_ABBREVIATION = r"(?:utc|gmt|[ecmp][sd]t|[cew]es?t|[bijk]st|a[ecw][sd]?t|nz[sd]t|hkt|sgt|msk)"
_ZONE = (
    rf"[ ,(]*(?:{_ABBREVIATION}|[ecmp]t|eastern|pacific|central|mountain|zulu"
    rf"|(?:new |los |hong |san )?[a-z/_]+(?:['’]s)? time(?=.)){END}"
    rf"|[ ,(]*{_HAN}{{2,3}}时间(?![到表])"
)
_ZONE_ANYWHERE = rf"{_START}(?:{_ABBREVIATION}|(?:his|her|their|local) time){END}|(?:北京|[美东西][东西部国]|当地)时间"
# Directly after a time, these would change it in a way that the rules do not follow.
_MODIFIER = (
    rf"[ ,]*(?:[\d/~+]|[.:]\d|-\S|(?:-|to|and|or|for|in|on|at|&) (?:\d|an? (?:half|week|month|day)|{WEEKDAY}s?{END})"
    rf"|(?!first|second|third){ORDINAL}{END}|plus |minus |and an? (?:bit|quarter|third){END}"
    rf"|(?:to|and) (?:{NUMBER}|noon|midnight){END}|(?:on(?![ -]call)|in|at|this|the (?:day|night|eve|week|following)) "
    rf"|(?:ago|before|after|earlier|later|from|until|till|except|excluding|but|only|starting|between|every|each|next|last"
    rf"|through|thru|during|twice|or|of|half|quarter|past|ish|[ap]\.?m|p|ten|fifteen|twenty|thirty|forty|fifty"
    rf"|when|whenever|once|unless|following|coming|sometime|someday|week|fortnight|{_ADVERB}|{MONTH}(?<!may)){END}"
    r"|[之以]?前(?![往台端])|[之以]后|半|多(?![喝吃穿])|差|过\d|一刻"
    r"|[到至和或、][\d一二两三四五六七八九十上中下晚周]|除|每|[今明后]年|开始 ?每"
    r"|[上下]午(?![茶])|晚上|早上|[零一二两三四五六七八九十]+[分点秒刻]"
    r"|(?<! )(?:[一二三四五六七八九] |个(?!人)|秒(?!杀)))"
)
_QUANTITY = rf" +\d{{1,4}} (?!{_LONG}|hours|hrs|min|sec|times)[a-z-]{{2,}}s{END}"
_HOLIDAY = (
    rf"{_START}(?:(?:on|at|this|next|before|after|over|during|around) (?:the )?(?:{holidays.NAMED})"
    rf"|(?:{holidays.NAMED})(?: (?:day|eve|morning|night)|(?=\W*$))"
    rf"|on (?:[\w.'’-]+ ){{1,3}}(?:day|eve|birthday|anniversary|holiday)|[a-z]+(?:['’]s|s['’]) (?:day|eve)){END}"
    r"(?! (?:card|gift|present|flower))"
    rf"|^[ ,]*(?=[a-z])(?:{holidays.NAMED}){END}|(?={_HAN})(?:{holidays.NAMED})(?!节?(?:礼|快乐|晚会|树|贺|作业))"
    rf"|(?<!\w)(?:[五六十]一|十[二三四五六七八九]|[二三]十{_NUMERAL}?)(?!\w)|双休日|休息日|假日"
    rf"|[那当][天晚]|前一?[天晚]|第{_NUMERAL}天|次日|隔天|改天|初[一二三四五六七八九十](?=\W|$)"
)
# These say which week, month or year, and so could change a mere "Friday" or "the 5th".
_FURTHER = (
    rf"{_START}(?:(?:next|this|coming|following) (?:\w+ )?(?:{_LONG}|{_SEASON}|{MONTH})|after next"
    rf"|(?:in|after|within) (?:about |another )?{_COUNT} {_LONG}s?(?:['’]s?)?"
    rf"|{_COUNT} {_LONG}s? (?:from|later|hence|after|before)|(?:{_LONG}|night|morning|evening) (?:after|before)"
    rf"|(?:in|of|early|late|mid)[ -]{MONTH}"
    rf"|(?:end|start|beginning|middle) of (?:the )?(?:{_LONG}|{_SEASON})|(?:month|year)[ -]end"
    rf"|in (?:20\d\d|(?:the )?{_SEASON})|{MONTH} (?:the )?(?:{ORDINAL}|\d\d?)|(?:{ORDINAL}|\d\d?) (?:of )?{MONTH}"
    rf"|(?!24/7|{FRACTION})[0-3]?\d/[0-3]?\d|\d{{4}}-\d\d-\d\d"
    rf"|\d\d?\.\d\d?\.\d{{2,4}}(?=\W*$)(?<=\d\d)|on (?:the )?\d\d?(?:\.\d\d?)?(?=\W*$)"
    rf"|(?:on the {ORDINAL}|on \d\d?(?:st|nd|rd|th)){NOT_COUNTED}|the {ORDINAL}(?=\W*$)){END}|{_HOLIDAY}"
    rf"|(?<!一)[下本]个?(?:周|星期|礼拜|月)|这个?(?:周|星期|礼拜|月)|{_NUMERAL}月(?:份|{_NUMERAL}+[日号]?)|[月年][底末初中]"
    rf"|[明后]年|{_NUMERAL}+[日号](?!\w)|[几半\d一二两三四五六七八九十]个?(?:天|周|星期|礼拜|月|年|工作日)[之以]?后|过[几两]天"
)
_DAY = (
    rf"{_START}(?:today|toni(?:ght|te)|{TOMORROW}|yesterday|{'|'.join(_DAY_NAMES)}|tues?|thu(?:rs?)?|fri|weekend"
    rf"|(?:on|this|next) {WEEKDAY}|(?:mon|weds?|sat)(?=\W*$)|this (?:morning|afternoon|evening)"
    rf"|in {_COUNT} (?:hour|min|minute)s?){END}|{_FURTHER}"
    r"|[今明后][天日晚早儿]|(?:周|星期|礼拜)[一二三四五六日天末1-7]"
)
_CLOCK = (
    rf"{_START}(?:(?:at|around) (?:\d\d?[:.]\d\d|noon|midday|midnight|half|(?:a )?quarter|(?:\d\d?|{NUMBER})(?=\W*$))"
    rf"|(?<![:.])(?:\d\d?(?:[:.]\d\d)?|{NUMBER}) ?(?:[ap]\.?m|o['’]?clock)|(?<!:)\d\d?:\d\d(?=\W*$)){END}"
    rf"|(?:[上中下]午|[早晚]上|凌晨){_NUMERAL}+[点:]|\s{_NUMERAL}+点|{_NUMERAL}点(?:[半钟]|\d|$)"
)
_PART_OF_DAY = (
    rf"{_START}(?:in the (?:morning|afternoon|evening)|at (?:night|lunch\w*|dawn|dusk|sun(?:set|rise)|bedtime)"
    rf"|first thing){END}|[上中下]午(?!茶)|[早晚]上|凌晨|傍晚"
)
_REPEAT = (
    rf"{_START}(?:(?:every|each) ?(?:\w+ )?(?:min|minute|hour|{_LONG}|morning|afternoon|evening|night|{WEEKDAY})s?"
    rf"|(?:{'|'.join(_DAY_NAMES)}|weekday|weekend|morning|evening)s|(?:every|each) week(?:day|end)|{_ADVERB}(?=\W*$)"
    rf"|(?:once|twice|times) (?:an?|per) (?:hour|{_LONG})){END}"
    rf"|每隔?{_NUMERAL}*个?(?:[天日晚早周月年]|小时|分钟|星期)|工作日|天天"
)
_EARLY = (
    rf"{_START}{_COUNT} (?:min|minute|hour|day)s? (?:early|earlier|before(?:hand)?|ahead|in advance)(?=\W*$)"
    rf"|提[前早](?:{_NUMERAL}|半)+个?(?:分|小时|钟头|刻|天)"
)
_HOW_OFTEN = rf"(?:连续|持续|一共|共){_NUMERAL}+个?(?:天|周|星期|月|次)"
# "pack for tomorrow" and 准备明天的会 say what it is about, not when.
_NOT_A_TOPIC = r"(?<!for )(?<!about )(?<!by )(?<!until )(?<!for the )(?:{})(?![\u4e00-\u9fff]{{0,3}}的)"
# Directly before a time, these may be the start of it, or make it the time of something else.
_DANGLING = (
    rf"(?:{_START}(?:before|after|past|to|until|till|from|by|for|of|and|or|half|quarter|than|about|between|since|within"
    rf"|except|not|is|are|was|the|this|that|every|each|other|next|last|coming|following|early|late|mid|{ORDINAL}|{NUMBER}"
    rf"|{WEEKDAY}|{MONTH}|{_ADVERB}|{_LONG}s?|hours?|min(?:ute)?s?|morning|afternoon|evening|(?:on|the|at) \d+"
    rf"|20[2-9]\d|\d\d?[-/:]\S*|\d\d?\.(?:0?\d|1[0-2])?)|[-~到至或和差前后])[\s,]*$"
)
_NAMES_A_WEEKDAY = rf"{_START}(?:on \w+|black|cyber|ash|palm|shrove|maundy|holy|whit|super|fat|good|giving)\s*$"
_EVENING = (
    rf"{_START}(?:toni(?:ght|te)|night|nite|arvo|eve|evening|afternoon|dinner|supper|bed|bedtime|after work){END}"
    "|晚[上饭餐会宴]|下午|睡觉"
)


def after_time(parts: Parts, text: str) -> re.Match[str] | None:
    """Find words of time in the text after a time, as in "9am call Bo on Friday"."""
    modifier = re.match(f"{_MODIFIER}|{_ZONE}" if "clock" in parts else _MODIFIER, text)
    if modifier and not (_takes_no_more_digits(parts) and re.match(_QUANTITY, text)):
        return modifier
    return in_text(parts, text)


def before_time(parts: Parts, text: str, phrase: str) -> re.Match[str] | None:
    """Find words of time in the text before a time."""
    if phrase[0].isdigit() and (number := re.search(r"\d\S*\s*$", text)):
        return number
    if re.match(f"{WEEKDAY}{END}", phrase) and (name := re.search(_NAMES_A_WEEKDAY, text)):
        return name
    names_a_day = not (parts.keys() <= TIME_OF_DAY or _is_elapsed(parts))
    anywhere = f"{_DAY}|{_REPEAT}|{_CLOCK}"
    stray = re.search(_NOT_A_TOPIC.format(anywhere) if names_a_day else anywhere, text)
    return stray or re.search(_DANGLING, text) or in_text(parts, text) or _misspelt_day(text.rpartition(" ")[2])


def in_text(parts: Parts, text: str) -> re.Match[str] | None:
    """Find words that could add to the time, or correct it. A day that can do neither may be mentioned."""
    unsaid = [_EARLY, _HOW_OFTEN] if "every" in parts else [_EARLY, _REPEAT]
    if parts.keys() <= TIME_OF_DAY:
        unsaid.append(_DAY)
    elif not _is_elapsed(parts):
        unsaid.append(rf"(?:{_DAY}|{_REPEAT})[\s.!。]*$")
        if not parts.keys() & {"days_ahead", "month"}:
            unsaid.append(_FURTHER)
    if not _is_elapsed(parts):
        unsaid += [_CLOCK, _ZONE_ANYWHERE] if "clock" in parts else [_CLOCK, _PART_OF_DAY]
    stray = re.search(_NOT_A_TOPIC.format("|".join(unsaid)), text)
    return stray or (_misspelt_day(text) if parts.keys() <= TIME_OF_DAY else None)


def _is_elapsed(parts: Parts) -> bool:
    """Whether it is so many hours or minutes from now, to which no day or time of day could add."""
    return "after" in parts and parts["after"][-1][1] in ("hour", "minute", "second")


def _takes_no_more_digits(parts: Parts) -> bool:
    if "clock" in parts:
        return "half" in parts or parts["clock"][1] != 0
    return "after" in parts and parts["after"][-1][1] == "minute"


def speaks_of_evening(text: str) -> bool:
    return re.search(_NOT_A_TOPIC.format(_EVENING), text) is not None


def _misspelt_day(text: str) -> re.Match[str] | None:
    word = re.match(rf"[ ,]*(?:on )?([a-z]{{5,12}}){END}", text)
    return word if word and get_close_matches(word[1], (*_DAY_NAMES, "tomorrow"), cutoff=0.8) else None
