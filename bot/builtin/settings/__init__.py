"""Commands that change a conversation's settings. Anyone may look; in a group, only admins may change."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, get_args

from bot.core.chat import Button, Effort, Outgoing, Style
from bot.core.command import Command
from bot.core.config import Config
from bot.core.feature import Feature
from bot.core.host import Context
from bot.core.words import Language, Words
from bot.kit.text import clip
from bot.store import conversations

if TYPE_CHECKING:
    from fastapi import APIRouter

DEFAULT = "default"
NOW = Words("{title}: {value}", "{title}：{value}")
CHOICES = Words("Choose with /{name} and one of: {choices}", "可用 /{name} 加上以下任一项来更改：{choices}")
NOT_A_CHOICE = Words("“{value}” is not one of the choices.", "没有“{value}”这个选项。")


@dataclass(frozen=True, slots=True)
class _Setting:
    """One field of a conversation's settings, and the command that shows and changes it."""

    name: str
    key: str
    title: Words
    choices: Callable[[Context], Iterable[str]]
    spellings: Mapping[str, str] = field(default_factory=dict)

    def command(self, description: Words, usage: str) -> Command:
        return Command(self.name, description, self._run, usage)

    async def _run(self, ctx: Context, typed: str) -> Outgoing:
        choices = {choice.lower(): choice for choice in self.choices(ctx)}
        if not (choice := choices.get(self.spellings.get(typed.lower(), typed.lower()))):
            return self._menu(ctx, typed, list(choices.values()))
        await ctx.require_admin()
        change = {self.key: None if choice == DEFAULT else choice}
        language = (await ctx.host.store.write(conversations.change_settings, ctx.conversation.id, **change)).language
        menu = ctx.inputs[0].message_id if ctx.inputs[0].pressed else None
        return Outgoing(text=NOW(language, title=self.title(language), value=choice), edits=menu)

    def _menu(self, ctx: Context, typed: str, choices: list[str]) -> Outgoing:
        current = ctx.model if self.key == "model" else getattr(ctx.conversation.settings, self.key) or DEFAULT
        lines = [
            ctx.say(NOT_A_CHOICE, value=clip(typed, 60))
            if typed
            else ctx.say(NOW, title=ctx.say(self.title), value=current),
            ctx.say(CHOICES, name=self.name, choices=", ".join(choices)),
        ]
        buttons = [Button(label=choice, command=f"/{self.name} {choice}") for choice in choices]
        buttons = [button for button in buttons if len(button.command.encode()) <= 64][:24]
        rows = tuple(tuple(buttons[start : start + 2]) for start in range(0, len(buttons), 2))
        return Outgoing(text="\n".join(lines), buttons=rows, failed=bool(typed))


_MODEL = _Setting("model", "model", Words("Model", "模型"), lambda ctx: [*ctx.host.models.listed, DEFAULT])
_THINK = _Setting(
    "think",
    "effort",
    Words("Thinking", "思考强度"),
    lambda _: [*get_args(Effort), DEFAULT],
    {"none": "off", "关": "off", "关闭": "off", "低": "low", "中": "medium", "高": "high", "默认": DEFAULT},
)
_STYLE = _Setting("style", "style", Words("Style", "风格"), lambda _: [*get_args(Style), DEFAULT], {"off": DEFAULT})
_LANGUAGE = _Setting(
    "lang",
    "language",
    Words("Language", "语言"),
    lambda _: get_args(Language),
    {"english": "en", "英文": "en", "chinese": "zh", "中文": "zh", "cn": "zh", "zh-cn": "zh"},
)


class ChatSettings(Feature):
    """Commands that choose a conversation's model, effort, style and language."""

    def __init__(self, config: Config) -> None:
        super().__init__(
            "settings",
            commands=[
                _MODEL.command(Words("Show or choose the model", "查看或选择模型"), "[NAME]"),
                _THINK.command(Words("Set how hard the model thinks", "设置思考强度"), "[LEVEL]"),
                _STYLE.command(Words("Set the style of answers", "设置回答风格"), "[NAME]"),
                _LANGUAGE.command(
                    Words("Set the language of the bot's own messages", "设置机器人提示的语言"), "[en|zh]"
                ),
            ],
        )

    def routes(self) -> "APIRouter":
        from bot.builtin.settings.routes import router

        return router
