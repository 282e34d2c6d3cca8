"""How a turn ends: one transaction stores its outcome, queues the reply and marks its inputs handled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bot.agent.journal import Journal, told_in
from bot.agent.repeats import OUTCOME_UNKNOWN
from bot.core.chat import Outgoing
from bot.core.events import Failure, OutputDetails
from bot.core.host import Context
from bot.core.model import Completion
from bot.core.storage import Tx
from bot.core.tool import Result
from bot.core.words import Words
from bot.runtime.withholding import without_message
from bot.store import events, outbox, projection, turns

NOT_RUN = Words("I could not carry out the scheduled prompt {name}.", "我没能完成定时任务 {name}。")


@dataclass(frozen=True, slots=True)
class Failed:
    why: str
    set_aside: bool = False
    """The turn's own content may be the cause, so it must leave the context or every later turn would fail too."""
    quiet: bool = False


@dataclass(frozen=True, slots=True)
class Stopped:
    pass


Outcome = Completion | Failed | Stopped


def end_turn(tx: Tx, ctx: Context, outcome: Outcome, shown: Sequence[int] = ()) -> str:
    """Store the turn's outcome and queue its reply. `shown` has the sources of its `turn_note`.

    Returns the answer as the person gets it, or else the confirmations of what was done before the turn ended.
    """
    told = told_in(tx, ctx)
    events.add_sources(tx, ctx.turn or 0, shown)
    match outcome:
        case Completion():
            starred = ctx.inputs[0].answer == "keep" and bool(outcome.text)
            details = OutputDetails(starred=starred, spent=tuple(ctx.spent))
            Journal(ctx, [], frozenset()).write_output(tx, outcome.text, details, outcome)
            text = told.confirmed(told.unsaid(outcome.text))
        case Failed():
            _close_unanswered(tx, ctx, f"(No answer was given. {outcome.why})", outcome)
            text = told.confirmed("")
        case Stopped():
            _close_unanswered(tx, ctx, "(Stopped on request. Do not take this up again unless asked.)", outcome)
            text = told.confirmed("")
    if text:
        tell(tx, ctx, text, markdown=True)
    if isinstance(outcome, Failed) and not outcome.quiet:
        unrun = [ctx.say(NOT_RUN, name=item.scheduled) for item in ctx.inputs if item.scheduled]
        tell(tx, ctx, "⚠️ " + "\n".join([*unrun, outcome.why]))
    turns.end(tx, ctx.conversation.id)
    return text


def tell(tx: Tx, ctx: Context, text: str, markdown: bool = False) -> None:
    """Queue something that the turn's stream also carries, unless the turn is a silent one."""
    if (last := ctx.inputs[-1]).answer == "send":
        message = Outgoing(text=text, markdown=markdown, reply_to=last.message_id, turn=ctx.turn, origin=ctx.origin)
        outbox.add(tx, ctx.conversation.id, message)


def _close_unanswered(tx: Tx, ctx: Context, remark: str, outcome: Failed | Stopped) -> None:
    # Read again: the turn's own view may lack a write that was on its way when it was cancelled.
    turn = turns.get(tx, ctx.conversation.id)
    journal = Journal(ctx, projection.load(tx, ctx.conversation.id), turn.started_calls if turn else frozenset())
    for pending in journal.pending_calls():
        output = OUTCOME_UNKNOWN if pending.started else "Not run: the turn ended first."
        failure: Failure = "interrupted" if pending.started else "not_run"
        journal.entries.append(journal.write_result(tx, pending.call, Result(output), failure))
    if ctx.inputs[0].idle_only:  # nobody asked for it, so it need leave no trace in the context
        projection.change(tx, ctx.conversation.id, journal.own_entries, [])
        return
    if isinstance(outcome, Failed) and outcome.set_aside and (own := journal.own_entries):
        projection.change(tx, ctx.conversation.id, own, [replace(without_message(own[0]), note="")])
    details = OutputDetails(unanswered=True, stopped=isinstance(outcome, Stopped), spent=tuple(ctx.spent))
    journal.write_output(tx, remark, details)
