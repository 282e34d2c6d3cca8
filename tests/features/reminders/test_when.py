"""The time parser: what it reads, what it doubts, and that nothing else comes out of it."""

import random
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from bot.features.reminders import when
from bot.features.reminders.when import doubts
from bot.features.reminders.when.doubts import Doubt
from bot.kit.times import local

ZONE = ZoneInfo("America/New_York")
NOW = datetime(2027, 3, 3, 15, 0, tzinfo=ZONE)  # a Wednesday; the clocks go forward on the 14th

ONCE = {
    "03-03 15:10": "10m|10 min|in 10 minutes|In Ten Minutes|+10m|１０ｍ|600s|10 minutes from now"
    "|10分钟后|十分钟后|过10分钟|１０分鐘後",
    "03-03 15:15": "in a quarter of an hour|一刻钟后|十五分钟以后",
    "03-03 15:30": "in half an hour|0.5h|半小时后|半个小时之后|半个钟头后|下午3点半|3:30pm|15:30|half past 3 pm",
    "03-03 16:30": "1h30m|1h 30m|1.5 hours|in an hour and a half|1 hour and 30 minutes|一个半小时后|1小时30分钟后",
    "03-03 17:00": "in 2 hours|5pm|at 5 PM|5 p.m.|17:00|today 5pm|Wed 5pm|两小时后|下午五点"
    "|今天下午5点钟|17点|１７：００",
    "03-03 17:30": "in two and a half hours|5.30pm|两个半小时后|傍晚5点30分|下午五点三十",
    "03-03 20:00": "tonight at 8|8 tonight|this evening at 8|at 8 in the evening|今晚8点|晚上八点|今天晚上8:00",
    "03-04 00:00": "midnight|tonight at midnight|12am|24:00|今晚12点|晚上十二点|明天0点",
    "03-04 01:00": "1am|tonight at 1|01:00|凌晨1点|今晚1点|半夜一点",
    "03-04 09:00": "tomorrow 9:00|Tomorrow at 9|9am|09:00|9am tomorrow|tomorrow morning at 9"
    "|tmr 9 o'clock|Thursday, 9am"
    "|明天早上9点|明早九点|明天9点|明天上午９點|明天 9:00|周四早上9点|4号9点",
    "03-04 09:05": "明天9点05|明天九点零五|明天9点5分",
    "03-04 12:00": "noon|tomorrow at noon|12pm|明天中午|明天中午12点",
    "03-04 13:00": "明天中午1点|tomorrow afternoon at 1",
    "03-05 17:00": "Fri 5pm|on Friday at 5pm|5pm Friday|this fri 17:00|day after tomorrow 5pm"
    "|in 2 days at 5pm|March 5 5pm"
    "|5 March 2027 17:00|Fri, Mar 5th, 2027 at 5pm|the 5th at 5pm|2027/3/5 17:00|2027-03-05T17:00|2027-03-05T22:00:00Z"
    "|2027-03-05 17:00:00|2027-03-06T06:00+08:00|周五下午5点|星期五17:00|本周五下午五点|后天下午5点|3月5日下午5点"
    "|2027年3月5号 17:00|三月五日17点|两天后下午5点",
    "03-08 10:15": "next Monday 10:15|mon 10:15|next week monday 10:15|下周一10点一刻"
    "|下个星期一上午十点十五|下周1 10:15",
    "03-10 09:00": "Wednesday 9am|next wed 9am|下周三9点",
    "03-17 15:00": "in 2 weeks|14d|两周后|14天后",
    "03-25 08:00": "25/3 8am|3/25 8am|25.03.2027 08:00|03/25/2027 8:00",
    "03-31 08:00": "last day of the month 8am|月底早上8点",
    "04-03 15:00": "in a month|1mo|一个月后|下个月3号下午3点",
}
REPEATING = {
    (
        "30 9 * * 1,2,3,4,5",
        None,
        None,
    ): "every weekday 9:30|weekdays at 9:30am|every Mon-Fri 9:30|工作日9点半|每周一到周五9:30"
    "|每个工作日早上9:30|every monday to friday at 9:30",
    (
        "0 10 * * 1",
        None,
        None,
    ): "every Monday 10:00|mondays at 10am|weekly on Monday at 10|每周一 10:00|每周一十点|每星期一上午10点",
    ("0 19 * * 1,3,5", None, None): "every mon, wed and fri 7pm|每周一三五晚上7点|每周一、三、五 19:00",
    (
        "0 8 * * *",
        None,
        None,
    ): "every day 8am|daily at 8|everyday 8:00|every morning at 8|8am every day|每天早上8点|每日8:00",
    ("0 22 * * *", None, None): "every night at 10|每晚10点",
    ("0 9 * * 6,0", None, None): "every weekend 9am|每周末9点|每周六日9点",
    (
        "0 9 1 * *",
        None,
        None,
    ): "every month on the 1st at 9am|monthly 1st 9:00|on the 1st of every month at 9|每月1号9点",
    ("0 9 L * *", None, None): "every month on the last day 9:00|每月最后一天9点|每月底9点",
    ("0 9 29 2 *", None, None): "every year on Feb 29 9am|every February 29 at 9|每年2月29日9点",
    ("*/5 9 * * 0", None, None): "cron */5 9 * * 0",
    ("0 9 * * *", 2, None): "every other day 9am|every 2 days at 9|每两天早上9点|每隔一天9点",
    ("0 17 * * *", 14, None): "every other Friday 5pm|every 2 weeks on Fri 5pm|每两周周五下午5点",
    (None, None, 3600): "every hour|hourly|every 60m|每小时|每隔一小时|每1个小时",
    (None, None, 1800): "every 30 minutes|every half an hour|每半小时|每30分钟",
}
DOUBTFUL = {
    doubts.WHICH_ORDER: "03/04 9am tea|3/4/2027 9:00 tea|03.04.2027 9:00 tea",
    doubts.WHICH_HALF: "at 5 tea|tomorrow 5:30 tea|at 9 tea|9:30 tea|明天3点 开会|3点一起吃饭"
    "|明天凌晨12点 茶|周五三点 茶",
    doubts.WHICH_DAY: "next Friday 5pm tea",
    doubts.WHICH_MIDNIGHT: "every Friday midnight tea",
    doubts.NO_HOUR: "tomorrow call Bo|every day pills|tonight tea|明天 开会",
    doubts.NO_DAY: "every week 9am tea|每月9点 茶",
    doubts.SHORT_MONTHS: "每月31号9点 茶",
    doubts.NO_SUCH_TIME: "25:00 tea|9:75 tea|Feb 30 9am tea|2027-13-01 9:00 tea|13am tea"
    "|999999999 years tea|每月32号9点 茶",
    doubts.OTHER_ZONE: "明天9点北京时间 开会|July 5 5pm EST call|every day 9am Berlin time call",
    doubts.LUNAR: "中秋节晚上8点 赏月|农历三月初三9点 茶",
    doubts.SKIPPED: "2027-03-14 02:30 tea",
    doubts.TWICE: "2027-11-07 01:30 tea",
    doubts.BAD_CRON: "cron 61 * * * * tea|cron 0 0 30 2 * tea|cron * *",
    doubts.CONFLICT: "Thu March 5 9am tea|every 30m tomorrow tea|10m 5pm tea|10m 2 hours tea"
    "|上午15点 茶|mon and fri 9am x",
    doubts.UNREAD: "tea|soon tea|10 tea|两三分钟后 茶|9-10am tea|每隔两天9点 茶",
    doubts.UNCLEAR: "10m ago tea|2 hours before 5pm tea|5pm IST call|9am Narnia time call|1h30 tea|run for 30 minutes"
    "|tomorrow 9am and 5pm tea"
    "|every day 9am except Sunday tea|every day 9am for 5 days pills|5pm sun cream"
    "|9am daily standup|5pm call Bo tomorrow"
    "|10分钟前 茶"
    "|明天9点到10点 开会|明天9点多 茶"
    "|every 30m on weekdays tea|9am call Bo in 3 days|5pm 6pm tea",
}
TEXTS = {
    "me in 10 minutes to stretch": "stretch",
    "me to call Bo tomorrow at 9am": "call Bo",
    "stretch in 10 minutes.": "stretch",
    "10m remind me to stretch": "remind me to stretch",
    '17:00 "2 eggs"': "2 eggs",
    "5pm: 1:1 with Bo": "1:1 with Bo",
    "5pm evening walk": "evening walk",
    "5pm pack for tomorrow": "pack for tomorrow",
    "5pm - **Ｔea**\n  and cake": "**Ｔea**\n  and cake",
    "10m monitor the build": "monitor the build",
    "10m tea time": "tea time",
    "10m screen time is over": "screen time is over",
    "明天早上9点提醒我开会": "开会",
    "下午3点一起吃饭": "一起吃饭",
    "10分钟后下午茶": "下午茶",
    "半小时后，多喝水": "多喝水",
    "每周一 10:00 周报": "周报",
    '5pm "call Bo on Friday"': "call Bo on Friday",
    "5pm print tomorrow's tickets": "print tomorrow's tickets",
    "5pm write the weekly report": "write the weekly report",
    "tomorrow 9am ask if Friday suits Bo": "ask if Friday suits Bo",
    "tomorrow at 9 shop for dinner": "shop for dinner",
    "下午5点准备明天的会": "准备明天的会",
    "下午5点坐3号线": "坐3号线",
    "晚上7点每周六一起吃饭": "一起吃饭",
}


def cases(table):
    return [(phrase, expected) for expected, phrases in table.items() for phrase in phrases.split("|")]


@pytest.mark.parametrize(("phrase", "expected"), cases(ONCE))
def test_one_time(phrase, expected):
    schedule = when.parse(phrase, NOW)
    assert f"{local(schedule.due, ZONE):%Y-%m-%d %H:%M}" == f"2027-{expected}"
    assert not schedule.repeats
    for text in "call Bo", "开会":
        assert when.split(f"{phrase} {text}", NOW) == (schedule, text)


@pytest.mark.parametrize(("phrase", "expected"), cases(REPEATING))
def test_repeating(phrase, expected):
    schedule, text = when.split(f"{phrase} tea", NOW)
    assert (schedule.cron, schedule.every_days, schedule.every_seconds, text) == (*expected, "tea")


@pytest.mark.parametrize(("typed", "words"), cases(DOUBTFUL))
def test_a_doubt_is_named(typed, words):
    with pytest.raises(Doubt) as raised:
        when.split(typed, NOW)
    assert raised.value.words == words
    assert "{" not in raised.value.say("zh")


@pytest.mark.parametrize(("typed", "text"), TEXTS.items())
def test_the_text_is_kept_as_typed(typed, text):
    assert when.split(typed, NOW)[1] == text


def test_any_moment_written_out_is_read_back_or_doubted():
    rng, read = random.Random(1), 0
    for _ in range(1500):
        now = NOW + timedelta(minutes=rng.randrange(525_600))
        ahead = rng.choice([1, 1, 2, 5, rng.randrange(1, 300)])
        at = (now + timedelta(ahead)).replace(hour=rng.randrange(24), minute=rng.choice([0, 30, rng.randrange(60)]))
        hour, half = at.hour % 12 or 12, ("凌晨", "上午", "下午", "晚上")[at.hour // 6]
        days = [
            f"{at:%Y-%m-%d}",
            f"{at:%b %d}",
            f"{at:%d %B %Y}",
            f"{at:%d/%m}",
            f"{at:%m/%d}",
            f"{at.month}月{at.day}日",
        ]
        days += [f"{at:%A}", f"周{'一二三四五六日'[at.weekday()]}", f"in {ahead} days"] if ahead < 7 else []
        days += ["tomorrow", "明天"] if ahead == 1 else []
        times = [f"{at:%H:%M}", f"{hour}:{at:%M%p}", f"at {hour}.{at:%M %p}", f"{half}{hour}点{at.minute}分"]
        typed = f"{rng.choice(days)} {rng.choice(times)} tea"
        try:
            schedule, text = when.split(typed, now)
        except Doubt:
            continue
        read += 1
        assert (local(schedule.due, ZONE), text) == (at, "tea"), typed
    assert read > 1300


def test_jumbled_phrases_give_a_schedule_or_a_doubt_and_never_invent_text():
    rng = random.Random(2)
    words = [word for table in (ONCE, REPEATING, DOUBTFUL) for phrase, _ in cases(table) for word in phrase.split()]
    words += [*"0123456789:/-.半点分月日周每²٣İ", "0", "00", "9999"]
    for _ in range(4000):
        typed = rng.choice([" ", " ", ""]).join(rng.choices(words, k=rng.randint(1, 6)))
        try:
            schedule, text = when.split(typed, NOW)
        except Doubt:
            continue
        assert text in typed
        assert not schedule.repeats or schedule.due > NOW.timestamp() * 1000, typed


@pytest.mark.parametrize(
    "typed",
    [
        *("5pm call Bo on Friday about rent", "9am dentist 20 March", "9am dentist 3/20", "9am dentist fri"),
        *("5pm this weekend clean", "9am on the first pay rent", "5pm fridy call", "call Bo tmrw about rent at 5pm"),
        *("10m drink water every hour", "9am take pills everyday", "9am standup on weekdays please", "9pm nightly x"),
        *("every day 9am thru fri x", "every 2 hours during work drink", "in an hour or two tea", "5pm AEST call"),
        *("下午5点提醒我明天交报告", "早上8点体检 3月20日", "早上8点体检 15号", "早上9点打卡 工作日"),
        *("明天九点五 开会", "明天10点10个俯卧撑", "明天9点30秒 抢票", "每天9点开始 每小时喝水"),
    ],
)
def test_a_day_or_repeat_left_in_the_text_is_doubted(typed):
    with pytest.raises(Doubt) as raised:
        when.split(typed, NOW)
    assert raised.value.words == doubts.UNCLEAR


@pytest.mark.parametrize(
    "typed", ["tomorrow at 7 dinner", "Friday at 8 movie night", "dinner tomorrow at 7", "明天8点吃晚饭"]
)
def test_a_bare_hour_is_not_taken_for_the_morning_when_the_text_is_of_the_evening(typed):
    with pytest.raises(Doubt) as raised:
        when.split(typed, NOW)
    assert raised.value.words == doubts.WHICH_HALF


@pytest.mark.parametrize("phrase", ["tonight at 1", "今晚1点"])
def test_just_after_midnight_tonight_is_the_night_under_way(phrase):
    now = NOW.replace(hour=0, minute=30)
    assert local(when.parse(phrase, now).due, ZONE) == now.replace(hour=1, minute=0)
