"""The language model, on the anthropic SDK, which retries and times out by itself. Nothing else imports anthropic."""

import json
import re
import threading
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, TypeVar

import anyio.to_thread
from pydantic import BaseModel, ValidationError

from mcp_memory.errors import ExtractionError
from mcp_memory.records import Json
from mcp_memory.settings import Settings

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic
    from anthropic.types import Message, OutputConfigParam

Reply = TypeVar("Reply", bound=BaseModel)

_MAX_TOKENS = 16_000
_STOPS = {
    "max_tokens": "The model's reply was cut off at its length limit (max_tokens). Send less at a time.",
    "model_context_window_exceeded": "The input does not fit the model's context window. Send less at a time.",
    "refusal": "The model refused to answer (refusal). Store the text with infer=false instead.",
}
_ADVICE = {
    401: "Check ANTHROPIC_API_KEY.",
    403: "Check what ANTHROPIC_API_KEY may use.",
    404: "Check MCP_MEMORY_EXTRACTION_MODEL and ANTHROPIC_BASE_URL.",
    429: "The rate limit was reached; retry later.",
    529: "The service is overloaded; retry later.",
}
_OBJECT_START = re.compile(r'\{\s*["}]')


class LanguageModel:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._client: AsyncAnthropic | None = None
        self._loading = threading.Lock()

    def load(self) -> "AsyncAnthropic":
        """Imports the SDK, which takes about a second."""
        from anthropic import AsyncAnthropic

        key = self._settings.anthropic_api_key
        with self._loading:
            try:
                self._client = self._client or AsyncAnthropic(
                    api_key=key.get_secret_value().strip() if key else None,
                    base_url=self._settings.anthropic_base_url,
                    timeout=self._settings.extraction_timeout_seconds,
                    max_retries=self._settings.extraction_retries,
                )
            except Exception as error:  # noqa: BLE001  A bad URL, proxy or certificate: no narrower common base.
                raise ExtractionError(
                    f"The model's client could not be set up ({type(error).__name__}). "
                    "Check ANTHROPIC_BASE_URL and the proxy settings."
                ) from None
            return self._client

    async def close(self) -> None:
        if self._client is not None:
            await self._client.close()
            self._client = None

    async def ask(self, system: str, data: str, shape: type[Reply], **choices: Collection[str]) -> Reply:
        """A reply in the given shape. `choices` are the values that the model may give to the fields so named."""
        reply = await self.ask_json(system, data, _schema_of(shape, choices))
        try:
            return shape.model_validate(reply)
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"]))
            # Not chained: the validation error quotes the reply, which must stay out of logs.
            raise ExtractionError(f"The model's reply has the wrong shape at {place}: {problem['msg']}.") from None

    async def ask_json(self, system: str, data: str, schema: Json | None = None) -> Json:
        """A JSON object. The API holds the reply to `schema`; a local server may not, so the caller validates."""
        client = self._client or await anyio.to_thread.run_sync(self.load)
        import anthropic

        output: OutputConfigParam | anthropic.Omit = anthropic.omit
        if schema:
            output = {"format": {"type": "json_schema", "schema": anthropic.transform_schema(dict(schema))}}
        try:
            message = await client.messages.create(
                model=self._settings.extraction_model,
                max_tokens=_MAX_TOKENS,
                system=system,
                messages=[{"role": "user", "content": data}],
                output_config=output,
            )
        except anthropic.APIStatusError as error:
            advice = _ADVICE.get(error.status_code, f"It said: {error.message:.300}")
            raise ExtractionError(f"The model's API answered {error.status_code}. {advice}") from error
        except anthropic.APITimeoutError as error:
            raise ExtractionError(
                f"The model timed out after {self._settings.extraction_timeout_seconds:g} seconds. "
                "Retry, or raise MCP_MEMORY_EXTRACTION_TIMEOUT_SECONDS."
            ) from error
        except (anthropic.AnthropicError, json.JSONDecodeError) as error:
            raise ExtractionError(
                f"The model's API could not be reached or read: {error} Check the network and ANTHROPIC_BASE_URL."
            ) from error
        return _object_in(_text_of(message))


def _schema_of(shape: type[BaseModel], choices: Mapping[str, Collection[str]]) -> Json:
    """Every field is required of the model, which may otherwise skip one that it has a value for."""
    schema = shape.model_json_schema()
    for each in (schema, *schema.get("$defs", {}).values()):
        each["required"] = list(each["properties"])
        for name, field in each["properties"].items():
            field.pop("default", None)
            if name in choices:
                field.get("items", field)["enum"] = list(choices[name])
    return schema


def _text_of(message: "Message") -> str:
    if not isinstance(getattr(message, "content", None), list):
        raise ExtractionError("The server's answer is not a Messages API reply. Check ANTHROPIC_BASE_URL.")
    if message.stop_reason not in ("end_turn", "stop_sequence"):
        stopped = f"The model stopped before it finished ({message.stop_reason}). Retry."
        raise ExtractionError(_STOPS.get(str(message.stop_reason), stopped))
    return "".join(block.text or "" for block in message.content if block.type == "text")


def _object_in(text: str) -> Json:
    """The one JSON object, which a local model may wrap in prose or a fence, or put after its thoughts."""
    if not text.lstrip().startswith("{"):
        text = text.split("</think>", 1)[-1]
    try:
        found = list(_objects(text))
    except (json.JSONDecodeError, RecursionError):
        found = []
    if not found:
        raise ExtractionError("The model's reply is malformed: it holds no complete JSON object. Retry.")
    if any(each != found[0] for each in found):  # One may be an empty example, and taking that would lose the answer.
        raise ExtractionError("The model's reply is malformed: it holds several JSON objects that differ. Retry.")
    return found[0]


def _objects(text: str) -> Iterator[Json]:
    end = 0
    while start := _OBJECT_START.search(text, end):
        found, end = json.JSONDecoder().raw_decode(text, start.start())
        yield found
