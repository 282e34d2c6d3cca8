"""Sorts the many ways in which providers say no into the few on which a caller can act."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from bot.core.model import Json, ModelError
from bot.kit.secrets import redact_diagnostic
from bot.kit.text import clip, well_formed
from bot.llm.catalog import Service

_MAX_QUOTE_LENGTH = 300
_SEND_LESS = "Send less at once, or set the agent's max_tokens below the model's window."
_OVERFLOW = re.compile(
    r"context_length_exceeded|exceeds? the context window|maximum context length|prompt is too long"
    r"|input token count.{0,40} exceeds the maximum|range of input length|exceeds the available context size"
    r"|model_context_window_exceeded|exceed context limit|longer than the maximum model length"
    r"|context (size|length|window|limit) (has been |was |is )?exceeded|greater than the context length"
    r"|exceed(s|ed)? (the )?(model.s )?(max(imum)?[ _])?(allowed )?(context[ _](length|size|window)|total[ _]tokens"
    r"|model[ _]len|(prompt|input|sequence)[ _](length|tokens)|(model )?token limit)"
    r"|(input|prompt|conversation) (is )?too (long|large)|longer than the model.s context|maximum prompt length is"
    r"|reduce the length of the (messages|prompt|input)|too large for model with|tokens \+ .max_new_tokens. must be"
)
# A 429 for one request that is larger than a whole minute's allowance, which no wait would let through.
_OVER_ALLOWANCE = re.compile(r"request too large for .{0,200}tokens per min")
_NO_MONEY = re.compile(
    r"billing_error|arrearage|insufficient.balance|credit balance is too low|spend(ing)?.limit|api usage limits"
    r"|insufficient.(credits|funds|user.quota)|out of credits|used all available credits|key limit exceeded"
    r"|billing.(hard.limit|not.active)|exceeded_current_quota|budget.(has been )?exceeded|余额不足"
)
_BAD_KEY = re.compile(r"invalid.api.key|api key not valid|api_key_invalid|pass a valid api key|api key expired")
_NO_MODEL = re.compile(
    r"model_not_found|(unknown|invalid|unsupported|no such) model\b|not a valid model|supported (api )?model names"
    r"|\bmodels?[ /:]+(\S+ )?(is |was |does )?not (found|exist)|not_found_error model:"
    r"|no endpoints (found|available)|does not support tools"
)
_ERROR_CODE = re.compile(r'"error_code":\s*"([a-z_]{1,100})"')  # at whatever depth
_ZHIPU_OVERFLOW, _ZHIPU_NO_MONEY, _ZHIPU_NO_MODEL = "1261", "1113", "1211"
# An error that arrives under HTTP 200 has only its type or code to say what its status would have been.
_IMPLIED_STATUS = {
    "invalid_request_error": 400,
    "data_inspection_failed": 400,
    "content_filter": 400,
    "1301": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}

_STALE_REASONING = re.compile(
    r"bound to a different conversation|invalid .?signature|cannot be modified"  # Anthropic, also through OpenRouter
    r"|(corrupted|invalid) thought.signature|thought.signature is (not valid|invalid)"  # Gemini
    r"|invalid_encrypted_content|encrypted content.{0,200} could not be"  # OpenAI
    r"|provided without its required|item with id .{0,200} not found"
)


class Rejection(ModelError):
    """The server's own verdict on a request."""

    detail = ""
    """All that the server said, in lower case. It is for matching, never for showing."""


def failure(service: Service, reason: str, cause: str, remedy: str, quote: str = "") -> ModelError:
    """The error for an exchange that broke down, and may well work next time."""
    return ModelError(reason, _message(service, cause, quote, remedy), recoverable=True)


def broken_off(service: Service, quote: str = "") -> ModelError:
    return failure(service, "server_error", "broke off its answer", "If this lasts, check its status.", quote)


def overflow(service: Service) -> ModelError:
    return ModelError("context_overflow", _message(service, "ran out of context", "", _SEND_LESS))


def rejection(service: Service, model: str, status: int, body: str, headers: Mapping[str, str]) -> Rejection:
    """The error for a server's refusal, with its cause and remedy."""
    error = _error_in(body)
    kind, code = str(error.get("type") or ""), str(error.get("code") or "")
    said = str(error.get("message") or error.get("detail") or code or kind)
    detail = f"{code} {kind} {said[:2000]} {error.get('param') or ''} {error.get('metadata') or ''}".lower()
    detail = " ".join([detail, *_ERROR_CODE.findall(body)])
    if status == 200:
        implied = _IMPLIED_STATUS.get(code) or _IMPLIED_STATUS.get(kind, 500)
        status = int(code) if re.fullmatch(r"[45]\d\d", code) else implied
    delay = _retry_after(headers, body)
    reason = _reason(service, status, code, detail, can_wait=delay is not None)
    recoverable = reason in ("connection_timeout", "rate_limited", "server_error")
    if (hint := headers.get("x-should-retry")) == "false" and recoverable:
        reason, recoverable = f"http_{status}", False
    elif hint == "true" and reason.startswith("http_"):
        reason, recoverable = "server_error", True
    cause, remedy = _explain(service, model, reason)
    message = _message(service, f"{cause} (HTTP {status})", said, remedy)
    refusal = Rejection(reason, message, recoverable=recoverable, retry_after=delay)
    refusal.detail, refusal.status = detail, status
    return refusal


def page_summary(page: str) -> str:
    """The title of an error page, or else its text."""
    title = re.search(r"<title>([^<]*)", page, re.IGNORECASE)
    return title[1] if title else re.sub(r"<[^<>]*>", " ", page)


def _error_in(body: str) -> Json:
    try:
        found = json.loads(body)
    except (ValueError, RecursionError):
        return {"message": page_summary(body)}
    if isinstance(found, list) and found:
        found = found[0]
    if isinstance(found, dict):
        found = found.get("error") or found
    return found if isinstance(found, dict) else {"message": found}


def _reason(service: Service, status: int, code: str, detail: str, *, can_wait: bool) -> str:
    if status == 402 and can_wait:
        return "rate_limited"
    out_of_quota = "insufficient_quota" in detail and not service.preset.quota_is_rate
    if status == 402 or code == _ZHIPU_NO_MONEY or out_of_quota or _NO_MONEY.search(detail):
        return "insufficient_balance"
    if status == 429:
        return "context_overflow" if _OVER_ALLOWANCE.search(detail) else "rate_limited"
    if status == 413 or code == _ZHIPU_OVERFLOW or _OVERFLOW.search(detail):
        return "context_overflow"
    if status == 401 or (status < 500 and _BAD_KEY.search(detail)):
        return "invalid_api_key"
    if code in ("model_not_found", _ZHIPU_NO_MODEL) or (status < 500 and _NO_MODEL.search(detail)):
        return "unsupported_model"
    if status == 408:
        return "connection_timeout"
    return "server_error" if status == 409 or status >= 500 else f"http_{status}"


def _explain(service: Service, model: str, reason: str) -> tuple[str, str]:
    settings = f"providers.{service.name}"
    match reason:
        case "invalid_api_key" if service.key_field:
            return "rejected the key" if service.key else "needs a key", f"Give a valid one as {service.key_field}."
        case "invalid_api_key" if service.key_variable:
            variable = service.key_variable
            cause = f"rejected the key in {variable}" if service.key else "needs a key"
            return cause, f"Put a valid key in {variable} and restart."
        case "invalid_api_key":
            return "needs a key", f"Put one in an environment variable, and name that in {settings}.api_key_env."
        case "insufficient_balance":
            return "says that the account is out of credit", "Top it up, raise its limit, or choose another provider."
        case "unsupported_model":
            return f"cannot serve the model {model!r}", "Correct its name in the configuration, or choose another."
        case "context_overflow":
            return "found the request too long", _SEND_LESS
        case "rate_limited":
            return "is limiting requests", "If this lasts, raise the account's limit or configure a fallback."
        case "server_error" | "connection_timeout":
            return "is failing", "If this lasts, check its status or configure a fallback."
        case "http_403":
            return "forbade the request", "Check that the account may use this model from here."
        case _ if reason in ("http_404", "http_405") or reason.startswith("http_3"):
            return "has no model API at that address", f"Check {service.endpoint_setting}, which often ends in /v1."
        case _:
            return "refused the request", "Reword it, start afresh with /new, or check the model's settings."


def _message(service: Service, cause: str, quote: str, remedy: str) -> str:
    # Masked before it is clipped, since half a key would no longer be recognised.
    if service.key and service.key_field:  # such keys come by the thousand, so `redact` is not told of them
        quote = quote.replace(service.key, "[secret]")
    quote = clip(" ".join(redact_diagnostic(quote).split()), _MAX_QUOTE_LENGTH).rstrip(".")
    said = f": {quote}" if quote else ""
    return well_formed(redact_diagnostic(f"The provider {service.name} {cause}{said}. {remedy}"))


def _retry_after(headers: Mapping[str, str], body: str) -> float | None:
    if in_body := re.search(r'"retryDelay": *"(\d{1,9}(\.\d+)?)s"', body):  # Gemini sends no header
        return float(in_body[1])
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "")):
            return float(value) / per_second
    with suppress(KeyError, ValueError, TypeError, OverflowError):
        # Against the server's own date, so that the two clocks need not agree.
        wait = parsedate_to_datetime(headers["retry-after"]) - parsedate_to_datetime(headers["date"])
        return max(wait.total_seconds(), 0)
    return None


def is_stale_reasoning(error: Rejection) -> bool:
    """Whether the server refused reasoning that was sent back to it."""
    return error.reason in ("http_400", "http_404", "http_422") and bool(_STALE_REASONING.search(error.detail))
