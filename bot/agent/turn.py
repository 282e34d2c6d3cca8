"""One turn: model steps and their tool calls, until there is an answer."""

from dataclasses import dataclass, field, replace

from bot.agent import claims, leaks, prompt, silence, toolbox
from bot.agent.calls import CallRunner
from bot.agent.gate import Approver
from bot.agent.journal import Journal
from bot.agent.model_call import call_model
from bot.agent.registry import Registry
from bot.agent.steering import Steering
from bot.agent.window import Gauges, Window
from bot.core.errors import Refused
from bot.core.events import EventType
from bot.core.model import Completion, Message, ModelError, Request
from bot.core.provenance import Note
from bot.core.words import Words
from bot.kit.stream import Emit, Retrying
from bot.llm import Models
from bot.llm.failover import OnOutage

BLANK_RETRIES = 3
BLANK = Words(
    "The model gave no answer, {tries} times in a row. Try again, or choose another with /model.",
    "模型连续 {tries} 次没有给出回答。请重试，或用 /model 换一个模型。",
)
DECLINED = Words("The model declined to answer this.", "模型拒绝回答这个问题。")
STEP_LIMIT = Words(
    "I stopped after {steps} steps without finishing. Say “continue” and I will go on.",
    "已执行 {steps} 步仍未完成，我先停下了。回复“继续”即可接着做。",
)
CUT_OFF = Words("(The answer was cut off at the model's length limit.)", "（回答达到模型的长度上限，已被截断。）")


@dataclass(frozen=True, slots=True)
class Agent:
    """What all turns share."""

    models: Models
    registry: Registry
    approver: Approver
    gauges: Gauges = field(default_factory=Gauges)
    refused: prompt.RefusedLines = field(default_factory=prompt.RefusedLines)
    steering: dict[int, Steering] = field(default_factory=dict)
    """By conversation, for the turns that are running."""


class Turn:
    def __init__(self, agent: Agent, journal: Journal, on_outage: OnOutage | None) -> None:
        self._agent, self._journal, self._on_outage = agent, journal, on_outage
        self._ctx = ctx = journal.ctx
        self._tools = agent.registry.offered(ctx)
        hooks = [hook for feature in ctx.host.features for hook in feature.hooks]
        self._calls = CallRunner(journal, self._tools, hooks, agent.approver, agent.registry, agent.steering)
        self._steering = None if ctx.child else agent.steering.get(ctx.conversation.id)
        self._may_doubt = not ctx.child and any(item.source == "user" for item in ctx.inputs)
        self._chose_silence = False

    async def run(self) -> Completion:
        """Take steps until the model answers.

        Returns the answer, not yet stored. A turn that was interrupted goes on from its last stored step.
        Raises `Interrupted` between steps, when messages are to join it.
        """
        await self._agent.models.learn_context_limit(self._ctx.model)  # the prompt's sections take shares of it
        await self._attach_note()
        await self._journal.show_turn_note(await prompt.turn_note(self._ctx))
        system = await prompt.system_prompt(self._ctx, bool(self._tools), self._agent.refused)
        try:
            return await self.answer(system)
        except ModelError as error:
            if not (self._journal.turn_note.text and (error.may_be_content or error.reason == "failing_request")):
                raise
            self._ctx.emit(Retrying(error.reason, 1, 0))
        await self._journal.show_turn_note(Note(""))  # old words that a provider refuses must not cost an answer
        return await self.answer(system)

    async def answer(self, system: str) -> Completion:
        ctx, journal, steering = self._ctx, self._journal, self._steering
        window = Window(journal, self._agent.gauges.of(ctx), system)
        await self._calls.run_pending()
        for _ in range(journal.steps_taken(), ctx.agent.max_tool_iterations):
            if steering and (journal.steps_taken() or await steering.has_rest_of(ctx.inputs)):
                await steering.give_way()
            completion = await self._ready_step(system, window)
            if not completion.calls:
                if steering and await steering.has_rest_of(ctx.inputs):
                    ctx.emit(Retrying("request_changed", 1, 0))
                    await steering.give_way()
                cut_off = f"\n\n{ctx.say(CUT_OFF)}" if completion.finish == "length" else ""
                return replace(completion, text=completion.text + cut_off)
            await journal.add_step(completion)
            await self._calls.run_pending()
        raise Refused(ctx.say(STEP_LIMIT, steps=ctx.agent.max_tool_iterations))

    async def _attach_note(self) -> None:
        last = self._journal.entries[-1]
        if last.type is EventType.INPUT and not last.note and (note := await prompt.note(self._ctx)).text:
            await self._journal.add_note(note)

    async def _ready_step(self, system: str, window: Window) -> Completion:
        """Ask for the next step, and again if it has neither words nor a call that can be run."""
        correction: list[Message] = []
        for _ in range(1 + BLANK_RETRIES):
            completion, garbled = await self._founded_step(system, window, correction)
            if completion.calls or (completion.text and not garbled):
                return completion
            if completion.finish == "refusal":
                raise ModelError("refusal", self._ctx.say(DECLINED))
            is_done = completion.finish == "stop" and not garbled
            if is_done and (self._chose_silence or await self._has_said_all(bool(correction))):
                return completion
            name = (
                "cut-off.md" if completion.finish == "length" else "call-as-text.md" if garbled else "blank-answer.md"
            )
            correction = [Message("user", self._ctx.host.prompts.get(name))]
        raise Refused(self._ctx.say(BLANK, tries=1 + BLANK_RETRIES))

    async def _has_said_all(self, was_asked_again: bool) -> bool:
        """Whether the person has had their answer already: the last step spoke or did a deed, and asked nothing."""
        step = next((entry for entry in reversed(self._journal.own_entries) if entry.type is EventType.STEP), None)
        since = [entry for entry in self._journal.entries if step and entry.key > step.key]
        if not step or any(entry.message.failed or entry.type is EventType.INPUT for entry in since):
            return False
        if any((tool := self._tools.get(call.name)) and tool.read_only for call in step.message.calls):
            return False
        told = await self._journal.told()
        if was_asked_again:
            return step.message.text in told.remarks or bool(told.confirmations)
        # A call with no confirmation may have been a lookup, whose findings the person still waits for.
        return len(told.confirmations) >= sum(len(entry.message.calls) for entry in self._journal.own_entries)

    async def _founded_step(self, system: str, window: Window, correction: list[Message]) -> tuple[Completion, bool]:
        """A step, asked for again once in a turn if it claims work that no tool has done."""
        ctx = self._ctx
        completion, garbled = await self._step(system, window, correction)
        if completion.calls or garbled or not self._may_doubt:
            return completion, garbled
        if not (claim := claims.unfounded(completion.text, self._tools, self._journal.entries, ctx.turn)):
            return completion, garbled
        self._may_doubt = False
        ctx.emit(Retrying("unusable_text", 1, 0))
        correction = [Message("user", ctx.host.prompts.get("bare-claim.md", tool=claim.tool))]
        return await self._step(system, window, correction, claim.is_certainly_false)

    async def _step(
        self, system: str, window: Window, correction: list[Message], must_call: bool = False
    ) -> tuple[Completion, bool]:
        """One model call with its leaks taken out, and whether it wrote a call in a form that cannot be run."""
        preview = leaks.Preview(self._ctx.emit)
        completion = await self._complete(system, window, correction, must_call, preview)
        asked = "\n".join(entry.message.text for entry in self._journal.own_entries if entry.type is EventType.INPUT)
        cleaned = leaks.clean(completion.text, asked, self._tools, (entry.note for entry in self._journal.as_shown()))
        # An answer that was cut short may have lost some of its calls.
        calls = completion.calls or (cleaned.calls if completion.finish == "stop" else ())
        garbled = not calls and (cleaned.garbled or bool(cleaned.calls))
        text = self._without_marker(cleaned.text)
        preview.finish("" if garbled else text)
        return replace(completion, text=text, calls=calls), garbled

    def _without_marker(self, written: str) -> str:
        """The text without `NO_REPLY`. Notes whether the model has thereby chosen a silence that it is allowed."""
        ctx = self._ctx
        text = leaks.without_marker(written, "\n".join(item.text for item in ctx.inputs if item.source == "user"))
        self._chose_silence = not text and silence.is_allowed(ctx) and (ctx.is_unattended or bool(written))
        return written if ctx.child and not text else text  # its parent may have asked for that very word

    async def _complete(
        self, system: str, window: Window, correction: list[Message], must_call: bool, emit: Emit
    ) -> Completion:
        ctx, models = self._ctx, self._agent.models
        effort = (None if ctx.child else ctx.conversation.settings.effort) or ctx.agent.reasoning_effort
        await models.learn_context_limit(ctx.model)
        loaded = [name for entry in self._journal.entries for name in entry.tools]
        tools = toolbox.schemas(self._tools, [*loaded, *await self._agent.registry.needed(ctx)])
        while True:
            messages = [*await window.messages(tools), *correction]
            request = Request(system, messages, tools, effort, ctx.agent.temperature, must_call=must_call)
            try:
                completion = await call_model(models, ctx, ctx.model, request, emit, self._on_outage)
            except ModelError as error:
                if error.reason == "context_overflow" and window.refused():
                    continue
                raise
            window.accepted(None if completion.images == "seen" else completion.usage)  # images are not estimated
            return completion
