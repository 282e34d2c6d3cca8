"""A sub-agent as the tool that its caller sees, and as the background task that a call becomes."""

import hashlib
import json
from dataclasses import replace

from bot import Context, Json, Level, Result, Role, Tool, ToolError, ToolSpec
from bot.features.recall import Findings
from bot.features.subagents import calling
from bot.features.subagents.config import AgentCall, calls_of
from bot.features.tasks import InProcessRunner, Settle, Task, Tasks
from bot.kit.stream import ApprovalRequest, StreamEvent
from bot.kit.text import clip, well_formed

MAX_REQUEST = 20_000
KIND = "agent"
INTERRUPTED = "Interrupted: the bot stopped while the agent was at work. Check what it did before you call it again."


def agent_tool(reference: AgentCall, description: str) -> Tool:
    schema = _schema(reference)

    def validate(arguments: Json) -> Json:
        from jsonschema import Draft202012Validator

        given = {name: value for name, value in arguments.items() if value is not None}
        if fault := next(Draft202012Validator(schema | {"additionalProperties": False}).iter_errors(given), None):
            where, names = ".".join(map(str, fault.path)) or "arguments", ", ".join(schema["properties"])
            raise ToolError(f"Invalid {where}: {clip(fault.message, 200)}. Its parameters: {names}. Correct the call.")
        if not given["request"].strip() or len(_message(given)) > MAX_REQUEST:
            raise ToolError(f"Say in request what the agent should do, in at most {MAX_REQUEST:,} characters.")
        return given

    async def run(ctx: Context, arguments: Json) -> str | Result:
        message = _message(arguments)

        async def spec() -> Json:
            keys = await calling.choose_events(ctx, arguments.get("event_keys")) if reference.event_params else []
            return {"agent": reference.name, "message": message, "event_keys": keys}

        if ctx.child or not reference.run_async:  # a child has no later turn in which to hear of a task
            done = await calling.call(ctx, reference, message, (await spec())["event_keys"], {})
            return Result(done.text, outside=done.outside, addresses=done.addresses)
        identity = hashlib.blake2s(json.dumps(arguments.get("name", message)).encode()).hexdigest()
        title = f"{reference.name}: {arguments.get('name', arguments['request'])}"
        key = f"{reference.name}:{identity}"
        return await ctx.host.feature(Tasks).manager.run(ctx, KIND, title, spec, key=key, sends=bool(reference.remote))

    return Tool(
        ToolSpec(reference.name, description, schema),
        run,
        validate,
        level="always",  # each of the child's own calls passes the Gate
        role=Role[reference.remote.role.upper()] if reference.remote else Role.GUEST,
        resumable=reference.run_async,
        concurrent=True,
        sends=bool(reference.remote),
    )


def orchestrating(recall: Tool, description: str) -> Tool:
    """The `recall` tool, with `orchestrate` shown and working."""

    async def run(ctx: Context, arguments: Json) -> object:
        if not arguments["orchestrate"]:
            return await recall.run(ctx, arguments)
        if not 0 < len(question := arguments["query"].strip()) <= MAX_REQUEST:
            raise ToolError(f"With orchestrate, put the question in query, in at most {MAX_REQUEST:,} characters.")
        agent = ctx.host.config.agents["recall"]
        memory = agent.memory.model_copy(update={"read_namespaces": ctx.agent.readable_namespaces})
        answer = await calling.run(ctx, agent.model_copy(update={"memory": memory}), well_formed(question))
        return Findings(ctx, "orchestrate").text(answer)

    parameters = recall.spec.parameters
    properties = parameters["properties"] | {"orchestrate": {"type": "boolean", "description": description}}
    return replace(recall, spec=replace(recall.spec, parameters=parameters | {"properties": properties}), run=run)


def _schema(reference: AgentCall) -> Json:
    properties: Json = {"request": {"type": "string", "description": "The whole job: it cannot ask you questions"}}
    if reference.event_params:
        about = "Keys of events to show it. Default: the last five."
        properties["event_keys"] = {"type": "array", "items": {"type": "string"}, "description": about}
    for extra in reference.extra_params:
        fields = {"type": extra.type, "enum": list(extra.enum), "description": extra.description}
        properties[extra.name] = {key: value for key, value in fields.items() if value}
    return {"type": "object", "properties": properties, "required": ["request"]}


def _message(arguments: Json) -> str:
    fields = {name: value for name, value in arguments.items() if name != "event_keys"}
    return well_formed(json.dumps(fields, ensure_ascii=False) if len(fields) > 1 else fields["request"])


class AgentRunner(InProcessRunner):
    """Runs calls to sub-agents. A task's spec holds the agent's name, the first message and the keys shown with it."""

    def __init__(self) -> None:
        super().__init__(INTERRUPTED)

    def level(self, ctx: Context, task: Task, tool: str, arguments: Json) -> Level:
        offered = ctx.host.tools(ctx).get(task.spec["agent"])
        return offered.level_of(ctx, arguments) if offered else "deny"

    async def start(self, ctx: Context, task: Task) -> None:
        await self.resume(ctx, task, task.spec["message"])

    def check_resume(self, task: Task, text: str) -> None:
        if task.active:
            raise ToolError("The agent is still at work. Wait for its result, or cancel it.")
        if task.status not in ("completed", "failed"):
            raise ToolError("That agent never finished, so there is nothing to follow up. Use relaunch_task.")
        if not text.strip():
            raise ToolError("The input is empty. Say what the agent should do next.")

    async def resume(self, ctx: Context, task: Task, text: str) -> None:
        if not task.state and text != task.spec["message"]:  # its first round failed
            text = f"{task.spec['message']}\n\n{text}"
        self.launch(task, _work(ctx, task, text))


async def _work(caller: Context, task: Task, text: str) -> Settle:
    host, name = caller.host, task.spec["agent"]

    def emit(event: StreamEvent) -> None:
        running = host.controller.running(task.conversation_id)
        if isinstance(event, ApprovalRequest) or (running and running.turn == caller.turn):
            caller.emit(event)

    if not (creator := await host.context(task.conversation_id, task.creator)):
        raise ToolError("The person who started this task no longer has access.")
    ctx = replace(caller, sender=task.creator, role=min(task.role, creator.role, caller.role), emit=emit)
    reference = next((each for each in calls_of(ctx.agent) if each.name == name), None)
    if not reference or name not in host.tools(ctx):
        raise ToolError(f"The agent {name} is no longer available here.")
    done = await calling.call(ctx, reference, text, task.spec["event_keys"], task.state)
    outside = done.outside or any(entry.outside for entry in ctx.shown_to_children)
    return Settle("completed", done.text, state=done.state, outside=outside, addresses=done.addresses)
