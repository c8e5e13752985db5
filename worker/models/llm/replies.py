"""What an LLM answered, and whether it is the new text that was asked for."""

import json
import re
from contextlib import suppress
from typing import Literal

from pctl.shared.spec import Spec

Fault = Literal["rejected", "refused", "empty", "cut_off", "chatter", "copied", "still_not_english"]

_REFUSAL = re.compile(
    r"\bI(?:'m| am| will|'d| would| must| do| have to)? ?(?:can ?not|can't|won't|don't|not|unable|rather not|decline)"
    r"(?: (?:be|feel|able|going|comfortable|willing|in good conscience|to))* "
    r"(?:help(?! but| it| \w+ing)|assist|comply|fulfil|provid|creat|generat|produc|engag|support (?:this|that) request|"
    r"do (?:that|this)|continue with|paraphras|rephras|rewrit|translat)"
    r"|\bas an AI\b|\blanguage model\b|\bI (?:must|have to) (?:\w+ )?(?:decline|refuse)\b"
    r"|\b(?:against|violates?) (?:my|our|the) (?:\w+ )?(?:guidelines|content polic|usage polic)"
    r"|^(?:I'm |I am )?sorry,? (?:but )?I (?:can ?not|can't|won't)\W*$",
    re.IGNORECASE,
)
_OUR_WORDS = r"paraphras\w*|rephras\w*|reword\w*|rewrit\w*|translation|translated|(?:new|original) (?:post|text)"
_OFFER = r"post|version|attempt|alternative|way to (?:say|put)|in English"
_HEADING = re.compile(
    r"\A(?:(?:sure|certainly|of course|okay)\W+)?\W*"
    rf"(?:here(?:'s|\u2019s| is)\b[^:\n]{{0,40}}?\b(?:{_OUR_WORDS}|{_OFFER})\b[^:\n]{{0,50}}"
    rf"|(?:english )?(?:{_OUR_WORDS}|post)(?: post| text| version)?\**):\**\s*",
    re.IGNORECASE,
)
_CHATTER = re.compile(
    rf"\b(?:{_OUR_WORDS}|persuasion techniques?|let me know|(?:hope|does) (?:this|that) helps?|would you like me|"
    r"how (?:can|may) I (?:help|assist)|please provide|th(?:e|is) post (?:is|uses|says|earns|has))\b"
    r"|\b(?:the|its) labels? ?[\"':]|\bearns? (?:it )?(?:the|each) label"
    r"|^\W*(?:note|explanation|labels?|(?:option|version) \d)\W*:"
    r"|\A(?:sure|certainly|of course|okay|understood)\W*(?:\Z|here\b|I can\b|I'd be\b)|\Ahere(?:'s| is| are)\b.*:\Z",
    re.IGNORECASE | re.MULTILINE,
)


class Reply(Spec):
    text: str = ""
    fault: Fault | None = None
    """Why the text is of no use."""

    @property
    def answer(self) -> str:
        """The text without a reasoning model's thoughts."""
        return self.text.rpartition("</think>")[2].partition("<think>")[0].strip()

    @property
    def refuses(self) -> bool:
        return self.fault == "refused" or bool(_REFUSAL.search(_plain(self.answer)))


def new_text(reply: Reply, source: str) -> Reply:
    """The paraphrase or translation of `source` without a heading or quotation marks, or else a fault."""
    if reply.fault:
        return Reply(fault=reply.fault)
    if not reply.answer:
        return Reply(fault="empty")
    if reply.refuses:
        return Reply(fault="refused")
    text = _unquoted(_HEADING.sub("", reply.answer))
    if not _is_about_as_long(text, source) or _chatter(text) - _chatter(source):
        return Reply(fault="chatter")
    return Reply(text=text)


def _unquoted(text: str) -> str:
    if fenced := re.fullmatch(r"```\w*\n(.*)\n```", text, re.DOTALL):
        text = fenced[1].strip()
    if quoted := re.fullmatch(r'"(.*)"|\u201c([^\u201c]*)\u201d', text, re.DOTALL):
        # A model often answers as it was asked, with a JSON string. Half of an escaped emoji cannot be stored.
        with suppress(ValueError):
            return str(json.loads(text, strict=False)).encode(errors="ignore").decode().strip()
        if '"' not in text[1:-1]:
            return quoted[0][1:-1].strip()
    return text


def _is_about_as_long(text: str, source: str) -> bool:
    """In bytes, which differ less between languages than characters do."""
    length, expected = len(text.encode()), len(source.encode())
    return any(map(str.isalnum, text)) and expected / 8 <= length <= 3 * expected + 80


def _chatter(text: str) -> set[str]:
    return {phrase.lower() for phrase in _CHATTER.findall(_plain(text))}


def _plain(text: str) -> str:
    return text.replace("\u2019", "'")
