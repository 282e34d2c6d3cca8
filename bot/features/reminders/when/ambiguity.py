"""Words in a reminder's text that may have been meant as part of its time. Patterns see folded text."""

import re
from difflib import get_close_matches

from bot.features.reminders.when.english import END, MONTH, TOMORROW, WEEKDAY
from bot.features.reminders.when.parts import TIME_OF_DAY, Parts

_START = r"(?<![a-z0-9])"
_DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_ADVERB = r"(?:hour|dai|night|(?:bi-?)?week|fortnight|month|quarter|year|annual)ly"

_ZONE = (
    rf"[ ,(]*(?:utc|gmt|[ecmp][sd]?t|[cew]es?t|[bijk]st|ae[sd]?t|hkt|sgt|msk|eastern|pacific"
    rf"|(?:new |los |hong )?[a-z/_]+ time(?=.)){END}"
    r"|[ ,(]*(?:北京|[美东西][东西部国]|纽约|伦敦|东京|当地)时间"
)
# Directly after a time, these would change it in a way that the rules do not follow.
_MODIFIER = (
    rf"[ ,]*(?:[\d/~+]|[.:]\d|-\S|(?:-|to|and|or|for|in|on|at|&) (?:\d|an? (?:half|week|month|day)|{WEEKDAY}s?{END})"
    rf"|(?:ago|before|after|earlier|from|until|till|except|excluding|but|only|starting|between|every|each|next|last"
    rf"|through|thru|during|twice|or|of|half|quarter|past|ish|[ap]\.?m|p|ten|fifteen|twenty|thirty|forty|fifty"
    rf"|{_ADVERB}|{MONTH}(?<!may)){END}"
    r"|[之以]?前(?![往台端])|半|多(?![喝吃穿])|差|过\d|一刻"
    r"|[到至和或、][\d一二两三四五六七八九十上中下晚周]|除|每|[今明后]年|开始 ?每"
    r"|[上下]午(?![茶])|晚上|早上|[零一二两三四五六七八九十]+[分点秒刻]"
    r"|(?<! )(?:[一二三四五六七八九] |个(?!人)|秒(?!杀)))"
)
_DAY = (
    rf"{_START}(?:today|toni(?:ght|te)|{TOMORROW}|yesterday|{'|'.join(_DAY_NAMES)}|tues?|thu(?:rs?)?|fri|weekend"
    rf"|next (?:\w+ )?(?:day|week|month|year)|in \w+ (?:day|week|month)s?|(?:on|this|next) {WEEKDAY}"
    rf"|{MONTH} \d\d?\w*|\d\d?\w* (?:of )?{MONTH}|\d\d?/\d\d|\d{{4}}-\d\d-\d\d|on the (?:\d\d?\w\w|first)){END}"
    r"|[今明后][天晚早]|(?:周|星期|礼拜)[一二三四五六日天末]|下个?(?:周|星期|礼拜|月)|\d+月\d+[日号]?|\d+[日号](?!\w)"
)
_REPEAT = (
    rf"{_START}(?:(?:every|each) ?(?:\w+ )?(?:min|minute|hour|day|week|month|year|morning|evening|night|{WEEKDAY})s?"
    rf"|(?:{'|'.join(_DAY_NAMES)}|weekday|weekend)s|(?:every|each) week(?:day|end)|{_ADVERB}(?=\W*$)){END}"
    r"|每隔?\d*个?(?:[天日晚早周月年]|小时|分钟)|工作日"
)
# "pack for tomorrow" and 准备明天的会 say what it is about, not when.
_NOT_A_TOPIC = r"(?<!for )(?<!about )(?<!by )(?<!until )(?<!for the )(?:{})(?![\u4e00-\u9fff]{{0,3}}的)"
_BEFORE_TIME = (
    rf"{_DAY}|{_REPEAT}"
    rf"|{_START}(?:{WEEKDAY}|{MONTH}|{_ADVERB}|every|each|next|last|morning|evening|night|days?|weeks?|months?){END}"
    r"|(?:\d\S*|(?<![a-z])(?:before|after|past|to|until|till|from|by|and|or|half|quarter|than|about|[a-z]+ty))\s*$"
)
_EVENING = rf"{_START}(?:toni(?:ght|te)|night|eve|evening|dinner|supper|bed|bedtime){END}|晚[上饭餐会宴]|下午|睡觉"


def after_time(parts: Parts, text: str) -> re.Match[str] | None:
    """Find words of time in the text after a time, as in "9am call Bo on Friday".

    Where the time has named a day or a repeat, the text is free to mention one.
    """
    if modifier := re.match(f"{_MODIFIER}|{_ZONE}" if "clock" in parts else _MODIFIER, text):
        return modifier
    unsaid = [] if "every" in parts else [_REPEAT]
    if parts.keys() <= TIME_OF_DAY:
        unsaid.append(_DAY)
    elif "after" not in parts:
        unsaid.append(rf"(?:{_DAY}|{_REPEAT})[\s.!。]*$")
    stray = re.search(_NOT_A_TOPIC.format("|".join(unsaid)), text) if unsaid else None
    return stray or (_misspelt_day(text) if parts.keys() <= TIME_OF_DAY else None)


def before_time(text: str) -> re.Match[str] | None:
    return re.search(_BEFORE_TIME, text)


def speaks_of_evening(text: str) -> bool:
    return re.search(_NOT_A_TOPIC.format(_EVENING), text) is not None


def _misspelt_day(text: str) -> re.Match[str] | None:
    word = re.match(rf"[ ,]*(?:on )?([a-z]{{5,12}}){END}", text)
    return word if word and get_close_matches(word[1], (*_DAY_NAMES, "tomorrow"), cutoff=0.8) else None
