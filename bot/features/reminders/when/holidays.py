"""Days that are known by name. Only those with the same date in every year and country are read."""

import re
from functools import partial

from bot.features.reminders.when.doubts import LUNAR, Doubt
from bot.features.reminders.when.parts import Parts, Rule

_S = "(?:['’]?s)?"
_XMAS = "(?:christmas|x-?mas)"
_DATES = {
    (12, 31): rf"new year{_S} eve|nye|hogmanay|跨年夜",
    (1, 1): rf"new year{_S} day|元旦节?",
    (2, 14): rf"(?:st\.? )?valentine{_S} day|valentine['’]?s|情人节",
    (3, 8): "(?:三八)?妇女节",
    (3, 17): rf"st\.? patrick{_S} day",
    (4, 1): r"april fool['’]?s?['’]? day|愚人节",
    (5, 1): r"(?:五一)?劳动节|五一(?=[ 早上中下晚当那])",
    (6, 1): "(?:六一)?儿童节",
    (10, 1): "(?:十一)?国庆节?",
    (10, 31): r"hallowe['’]?en",
    (11, 11): "双十一|双11",
    (12, 24): f"{_XMAS} eve|平安夜",
    (12, 25): f"{_XMAS}(?: day)?|[圣聖][诞誕][节節]",
    (12, 26): "boxing day",
}
_LUNAR = (
    "[农農阴陰旧舊][历曆]|[正腊臘]月|闰.月|大年(?:三十|初.)|年三十|[一二三四五六七八九十]月(?:初[一二三四五六七八九十]|廿.)"
    "|春[节節]|除夕|小年夜|元宵[节節]|端午[节節]?|七夕[节節]?|中元[节節]|中秋[节節]?|重[阳陽][节節]?|腊八节"
    "|(?:[七八]月十五|七月七|五月五|九月九)(?![日号])|(?:chinese|lunar) new year"
)
FIXED = "|".join(_DATES.values())
NAMED = (
    rf"{FIXED}|{_LUNAR}|new year{_S}|easter|good friday|thanksgiving|passover|hanukk?ah|chanukah|diwali|holi|eid"
    r"|ramadan|yom kippur|rosh hashanah?|purim|pentecost|whitsun|lent|advent|epiphany|kwanzaa|juneteenth|nowruz"
    r"|mardi gras|cinco de mayo|mid-autumn|(?:spring|lantern|boat|moon) festival|solstice|equinox|pay ?day"
    r"|(?:independence|labou?r|memorial|veterans|presidents|columbus|mlk|may|national|election|remembrance|anzac"
    r"|australia|canada|bastille|republic|groundhog|earth|pancake|mothers|fathers|tax) day|(?:bonfire|burns) night"
    r"|(?:bank|public) holiday|half[ -]term"
    r"|清明|冬至|夏至|立[春夏秋冬]|[春秋]分|[国國][庆慶]|[圣聖][诞誕]|过年|跨年|元宵(?=\W|$)|双十二|[寒暑]假"
    r"|[\u4e00-\u9fff](?<![调细章环关字季情音一两二三这那每小])[节節](?![目约省点奏能课日])"
)
"""Every name of a day or season that is known to be one, whether or not it can be read."""


def _on(month: int, day: int, _: re.Match[str]) -> Parts:
    return {"month": month, "day": day}


def _lunar(match: re.Match[str]) -> Parts:
    raise Doubt(LUNAR, words=match[1])


RULES: list[Rule] = [
    (rf"(?:on )?({_LUNAR})", _lunar),
    *((rf"(?:on |this )?(?:{names})(?!(?<=[a-z])[a-z0-9'’])", partial(_on, *date)) for date, names in _DATES.items()),
]
