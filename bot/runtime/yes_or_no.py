"""Reads a message as a plain yes or no, in English or Chinese. Anything more is neither."""

import re
import unicodedata

_LONGEST = 60
_YES = (
    "yes|yeah|yep|yup|y|ok|okay|sure|alright|all right|fine|of course|approved?|confirm(?:ed)?|agreed?|allow it"
    "|go ahead|go for it|go on|do it|run it|please do|proceed|sounds good|no problem|👍|👌|✅"
    "|好的?|是的?|对的?|行|可以|嗯|同意|批准|确认|确定|允许|没问题|执行|继续"
)
_NO = (
    "no|nope|nah|n|deny|denied|reject(?:ed)?|cancel(?: it| that)?|stop|abort|never ?mind|not now|no way"
    "|(?:don't|dont|do not)(?: (?:do|run) (?:it|that))?|👎|❌"
    "|不(?:要|用|行|可以|同意|批准|允许)?(?:执行)?了?|别(?:执行)?了?|否|算了|取消|拒绝|停止?"
)
_POLITE = "please|thanks|thank you|请|谢谢|先|吧|啊|呀"
_PAUSES = re.compile("[\\s,.!~。、\ufe0f\U0001f3fb-\U0001f3ff]+")  # but no question mark: "ok?" asks


def _only(words: str) -> re.Pattern[str]:
    polite = f"(?:(?:{_POLITE})(?:(?<![a-z])|(?![a-z])) ?)*"
    return re.compile(f"{polite}(?:(?:{words})(?:(?<![a-z])|(?![a-z])) ?{polite}){{1,4}}")


_ONLY_YES, _ONLY_NO = _only(_YES), _only(_NO)
_DOUBLE_NO = re.compile(r"(?:n'?t|not|不要|不用|不|别) ?(?:stop|cancel|abort|deny|reject|停|取消|拒绝)")
_BEGINS_WITH_NO = re.compile(r"(?:no|nope|don't|dont|do not|stop|wait|cancel)\b|不[要用行对是]|不 |别|等等")


def read(text: str) -> bool | None:
    """True for a plain yes, False for a plain no, and None for anything else."""
    if len(text) > _LONGEST or _DOUBLE_NO.search(words := _plain(text)):
        return None
    return True if _ONLY_YES.fullmatch(words) else False if _ONLY_NO.fullmatch(words) else None


def objects(text: str) -> bool:
    """Whether it begins by refusing, whatever follows."""
    return bool(_BEGINS_WITH_NO.match(_plain(text[:_LONGEST])))


def _plain(text: str) -> str:
    return _PAUSES.sub(" ", unicodedata.normalize("NFKC", text).casefold().replace("’", "'")).strip()
