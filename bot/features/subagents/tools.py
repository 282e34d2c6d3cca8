"""A sub-agent, as the tool that its caller sees."""

import hashlib
import json
from dataclasses import replace

from bot import Context, Json, Result, Role, Tool, ToolError, ToolSpec
from bot.features.recall import Findings
from bot.features.subagents import calling, handover
from bot.features.subagents.background import KIND
from bot.features.subagents.config import AgentCall
from bot.features.tasks import Tasks
from bot.kit.text import clip, well_formed

MAX_REQUEST = 20_000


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
            keys = await handover.choose(ctx, arguments.get("event_keys")) if reference.event_params else []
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
