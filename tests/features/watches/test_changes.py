"""What counts as a change of a page, a feed or a command's output."""

import random
from datetime import UTC, datetime

import pytest

from bot import ToolError
from bot.features.watches import changes, extract, intervals

NOON = int(datetime(2027, 3, 1, 12, 7, tzinfo=UTC).timestamp() * 1000)
PAGE = "<html><body><h1>The blue kettle</h1><p>It holds two litres, and boils them quickly.</p>{}</body></html>"


def difference(markup, old, new, minutes=5):
    def reading(value, time):
        body = PAGE.format(markup.format(value)).encode()
        return changes.of_page(extract.read(body, "text/html", "", "http://site.test/")["text"], time)

    return changes.difference(reading(old, NOON), reading(new, NOON + minutes * 60_000))


@pytest.mark.parametrize(
    ("markup", "old", "new"),
    [
        ("<p>{}</p>", "12:07", "12:12"),
        ("<p>Berlin {}</p>", "1:07 pm", "1:12 pm"),
        ("<p>{}</p>", "09:15:02", "17:44:59"),
        ("<p>Page generated at {}</p>", "2027-03-01T09:15:02Z", "2027-03-02T10:00:00Z"),
        ("<p>Last updated: {}</p>", "Mon, 1 March 2027 at 9:15", "Tue, 2 March 2027 at 10:40"),
        ("<p>Current time: {}</p>", "9:15", "10:40"),
        ("<p>更新时间：{}</p>", "2027年3月1日 09:15", "2027年3月2日 10:40"),
        ("<span class='site-clock'>{}</span>", "quarter past", "half past"),
        ("<p>Posted {} by Bo</p>", "just now", "3 minutes ago"),
        ("<p>Posted {}</p>", "59 min ago", "about an hour ago"),
        ("<p>发布于{}</p>", "刚刚", "3分钟前"),
        ("<p>{} views</p>", "999", "1.2K"),
        ("<p>Visitors: {}</p>", "1,203", "1,377"),
        ("<p>You are visitor number {}</p>", "7", "8"),
        ("<p>{} people are viewing this</p>", "4", "17"),
        ("<p>阅读 {}</p>", "99", "1.2万"),
        ("<div class='ad-slot'>{}</div>", "Shoes for £9", "Hats for £5"),
        ("<div id='topAdBanner'>{}</div>", "Shoes", "Hats"),
        ("<div><span>Advertisement</span><p>{}</p></div>", "Shoes", "Hats"),
        ("<p>Sponsored: {}</p>", "Shoes", "Hats"),
        ("<aside>{}</aside>", "Shoes", "Hats"),
        ("<script>token = '{}'</script>", "a", "b"),
        ("<p>Blue{}and tall</p>", " ", "\n  "),
    ],
)
def test_noise_is_no_change(markup, old, new):
    assert difference(markup, old, new) == ""


@pytest.mark.parametrize(
    ("markup", "old", "new"),
    [
        ("<span class='price'>{}</span>", "£49.99", "£39.99"),
        ("<p>{} online</p>", "£49", "£39"),
        ("<p>Only {} left, 3 minutes ago</p>", "5", "4"),
        ("<p>Updated 12:07:01. Stock: {}</p>", "12", "0"),
        ("<aside><b class='price'>{}</b></aside>", "49", "39"),
        ("<div class='download shadow head'>{}</div>", "v1.2", "v1.3"),
        ("<p>Next ferry</p><p>{}</p>", "14:30", "14:35"),
        ("<p>Departs {}</p>", "12:07:00", "12:12:00"),
        ("<p>Next collection: {}</p>", "1 March", "2 March"),
        ("<p>Ships in {} days</p>", "3", "30"),
        ("<ul><li>Ad: Shoes</li><li>Old</li>{}</ul>", "", "<li>New</li>"),
        ("<ul>" + "<li class='ad-item'>Sofa</li>" * 4 + "<li class='ad-item'>{}</li></ul>", "Desk", "Bike"),
        ("<table><tr><td>绿茶</td><td>{}</td></tr></table>", "4.50", "5.00"),
    ],
)
def test_news_is_a_change(markup, old, new):
    assert new.removeprefix("<li>").removesuffix("</li>") in difference(markup, old, new)


def test_todays_date_alone_is_a_clock():
    assert difference("<p>{}</p>", "Monday, 1 March 2027", "Tuesday, 2 March 2027", minutes=1440) == ""


def test_a_wrapper_is_kept_whatever_its_name():
    page = b"<html><body><div class='has-ads with-sidebar'><p>Tea: 4</p></div></body></html>"
    assert extract.read(page, "text/html", "", "")["text"].strip() == "Tea: 4"


@pytest.mark.parametrize("seed", range(20))
def test_any_change_of_output_is_seen_and_what_is_kept_and_shown_is_bounded(seed):
    chance = random.Random(seed)
    lines = [f"{n} " + "x" * chance.choice([3, 3, 80, 2500]) for n in range(chance.choice([1, 30, 6000]))]
    old = changes.of_output("\n".join(lines), ())
    assert not changes.difference(old, changes.of_output("\n".join(lines) + "\n", ()))
    for _ in range(chance.choice([1, 200])):
        lines[chance.randrange(len(lines))] += "y"
    new = changes.of_output("\n".join(lines), ())
    assert 0 < len(changes.difference(old, new)) <= changes.MAX_SHOWN + 30
    assert len("\n".join(new.lines)) <= changes.MAX_KEPT + 100


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("5m", 300),
        ("1h30m", 5400),
        ("every 2 hours", 7200),
        ("daily", 86_400),
        ("half an hour", 1800),
        ("600", 600),
        ("每天", 86_400),
        ("每10分钟", 600),
        ("半小时", 1800),
        ("1 week", 604_800),
    ],
)
def test_intervals_are_read(text, seconds):
    assert intervals.parse(text) == seconds


@pytest.mark.parametrize("text", ["59s", "0", "-5m", "2 years", "1 month", "500ms", "Monday", "day at 9", "400d", "²"])
def test_other_intervals_are_refused(text):
    with pytest.raises(ToolError, match="every"):
        intervals.parse(text)
