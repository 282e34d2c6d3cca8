"""Why a time was not accepted. A reading is never guessed."""

from collections.abc import Mapping

from bot import Language, Words

UNREAD = Words(
    "I could not read a time there. Write one such as 10m, tomorrow 9:00, Fri 5pm or every weekday 9:30.",
    "我没看懂时间。可以这样写：10分钟后、明天早上9点、周五下午5点、每周一 10:00。",
)
UNCLEAR = Words(
    "I cannot tell whether “{words}” is part of the time. If it is, put the time more simply; if it is part of the "
    'text, put the text in quotes: /remind 17:00 "Sunday roast".',
    "我不确定“{words}”是不是时间的一部分。如果是，请把时间写得简单些；"
    "如果是提醒内容，请给内容加上引号：/remind 17:00 “周五例会”。",
)
CONFLICT = Words(
    "The parts of that time do not fit together. Give one day or one way to repeat, and one time of day.",
    "这个时间的各部分互相矛盾。请只写一个日期或一种重复方式，再加一个时刻。",
)
NO_HOUR = Words("At what time of day? Add one, such as 9:00 or 5pm.", "具体几点？请加上时刻，例如 9:00 或 下午5点。")
NO_DAY = Words(
    "On which day? Write it like every Monday 9:00, or every month on the 1st 9:00.",
    "具体哪一天？可以这样写：每周一 9:00、每月1号 9:00。",
)
WHICH_HALF = Words(
    "Is that {morning} or {evening}? Write one of those, or add am or pm.",
    "是 {morning} 还是 {evening}？请写其中一个，或加上“上午”“下午”。",
)
WHICH_DAY = Words("Is that {first} or {second}? Write one of those.", "是 {first} 还是 {second}？请写其中一个。")
WHICH_ORDER = Words(
    "{words} could be {first} or {second}. Write one of those.",
    "{words} 可能是{first}，也可能是{second}。请写其中一个。",
)
WHICH_MIDNIGHT = Words(
    "Midnight falls between two days. Write 23:59, or 00:00 with the day that it begins.",
    "午夜介于两天之间。请写 23:59，或写 00:00 并注明是哪一天的开始。",
)
NO_SUCH_TIME = Words("There is no such date or time of day. Check the numbers.", "没有这个日期或时刻，请检查数字。")
SKIPPED = Words(
    "{time} does not exist in {zone}, because the clocks go forward. Choose another time.",
    "由于夏令时调整，{zone} 没有 {time} 这个时刻。请换一个时间。",
)
TWICE = Words(
    "That time comes twice in {zone}, because the clocks go back. Write {first} or {second}.",
    "由于夏令时结束，这个时刻在 {zone} 会出现两次。请写 {first} 或 {second}。",
)
PAST = Words(
    "{time} has passed: it is {now} in {zone}. Give a later time, or correct your zone with /timezone.",
    "{time} 已经过去了，{zone} 现在是 {now}。请换一个时间，或用 /timezone 更正时区。",
)
TOO_FAR = Words(
    "That is more than {years} years away. Choose a nearer time.", "这超过了 {years} 年，请选一个近些的时间。"
)
SHORT_MONTHS = Words(
    "Some months have no day {day}. Choose one up to 28, or write: every month on the last day 9:00.",
    "有的月份没有 {day} 号。请选 28 号或之前，或写：每月最后一天 9:00。",
)
LUNAR = Words(
    "“{words}” goes by the lunar calendar, which I cannot read. Write its date in the ordinary calendar.",
    "“{words}”是农历日期，我无法换算。请写公历日期，例如 9月15日。",
)
OTHER_ZONE = Words(
    "I cannot be sure of that time in {zone}. Give one date with an offset, such as 2027-03-05T17:00+01:00, "
    "or give the time in your own zone.",
    "我无法确定这在 {zone} 是什么时间。请写出日期和时差，例如 2027-03-05T17:00+08:00，或改用你自己时区的时间。",
)
KEEPS_REPEATING = Words(
    "That reminder repeats. Give only a time of day, such as 10:00, or a whole new repeat, such as every Friday 10:00.",
    "这是重复的提醒。请只写时刻，例如 10:00，或写出新的重复方式，例如 每周五 10:00。",
)
BAD_CRON = Words(
    "That cron expression gives no time. It has five fields, minute hour day month weekday: 30 9 * * 1-5.",
    "这个 cron 表达式无效。它有五个字段（分 时 日 月 周），例如：30 9 * * 1-5。",
)


class Doubt(Exception):
    """A reminder was not set, for a reason that can be told in any language."""

    def __init__(self, words: Words, /, **fields: object) -> None:
        super().__init__(words("en", **fields))
        self.words, self._fields = words, fields

    def say(self, language: Language, instead: Mapping[Words, str] | None = None) -> str:
        """The reason, in that language. `instead` has other wordings of some doubts, with the same fields."""
        if instead and self.words in instead:
            return instead[self.words].format(**self._fields)
        return self.words(language, **self._fields)
