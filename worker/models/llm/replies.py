"""What an LLM answered, and the JSON object in it."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

from pctl.shared.spec import Spec

Fault = Literal["rejected", "refused", "empty", "cut_off", "malformed", "still_not_english", "timeout", "server_error"]
Schema = Mapping[str, Any]


class Reply(Spec):
    text: str = ""
    fault: Fault | None = None
    """Why the text is of no use."""


def object_schema(name: str, value: Schema) -> Schema:
    """The JSON schema of an object with one field, in the form that OpenAI's strict mode demands."""
    return {"type": "object", "properties": {name: value}, "required": [name], "additionalProperties": False}


# A model that is held to a schema needs a way to decline, or its refusal would stand where the text should.
TEXT_SCHEMA = object_schema("text", {"type": ["string", "null"]})


def without_thoughts(content: str) -> str:
    """Some servers leave a reasoning model's thoughts before its answer, with or without the opening tag."""
    content = content.strip()
    if not content.startswith(("{", "```")) and "</think>" in content:
        return content.partition("</think>")[2].strip()
    return "" if content.startswith("<think>") else content


def json_object(answer: str) -> dict[str, Any]:
    """Empty if there is none. A model that is not held to a schema may put a code fence or a sentence around it."""
    with suppress(ValueError, RecursionError):
        return dict(json.loads(answer[answer.index("{") : answer.rindex("}") + 1], strict=False))
    return {}


def read_text(answer: str) -> Reply:
    """The text of an answer to `TEXT_SCHEMA`. Its words are not judged: a post may say anything."""
    match json_object(answer):
        case {"text": None}:
            return Reply(fault="refused")
        case {"text": str(text)}:
            text = text.encode(errors="ignore").decode().strip()  # Half of an escaped emoji cannot be stored.
            return Reply(text=text) if text else Reply(fault="empty")
    return Reply(fault="malformed")
