"""One model call as a line of a trajectory, with messages in OpenAI's form."""

from dataclasses import asdict

from bot import Completion, Json, Message, ModelCall, ModelError, Request


def llm_call(call: ModelCall) -> Json:
    response = _answer(call.completion) if call.completion else {"choices": [], "usage": None, "finish_reason": None}
    return {"request": _request(call.request, call.model.model), "response": response | {"error": _error(call.error)}}


def _request(request: Request, model: str) -> Json:
    system = [{"role": "system", "content": request.system}] if request.system else []
    functions = [{"name": t.name, "description": t.description, "parameters": t.parameters} for t in request.tools]
    return {
        "messages": [*system, *map(_message, request.messages)],
        "model": model,
        "tools": [{"type": "function", "function": function} for function in functions],
        "generation_config": {
            "temperature": request.temperature,
            "max_tokens": request.max_output_tokens,
            "reasoning_effort": request.effort,
        },
    }


def _answer(completion: Completion) -> Json:
    finish = "tool_calls" if completion.calls and completion.finish == "stop" else completion.finish
    message = _message(Message("assistant", completion.text, completion.calls, completion.reasoning))
    return {
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": asdict(completion.usage) if completion.usage else None,
        "finish_reason": finish,
    }


def _error(error: ModelError | None) -> str | None:
    return f"{error.reason}: {error.message}" if error else None


def _message(message: Message) -> Json:
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in message.calls
    ]
    optional = {
        "tool_calls": calls,
        "tool_call_id": message.call_id,
        "reasoning_content": message.reasoning and message.reasoning.text,
    }
    return {"role": message.role, "content": message.text, **{name: value for name, value in optional.items() if value}}
