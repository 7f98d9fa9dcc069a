"""A Messages API server whose replies come from a script, and which bills as the real one does.

with ScriptedModel(lambda asked: report([concern(...)], vote="comment")) as server:
    model = Claude("anthropic", server.environ())
"""

import json
import re
import threading
from dataclasses import dataclass, field, replace

from integrations.fakes.server import Answer
from tests.support.model_rules import PromptCache, blocks_of, objection, signature, text_of, tokens
from tests.support.server import StandIn

PING_SECONDS = 0.02  # only a failed write tells the server that the client has left
DELTA_CHARACTERS = 40
ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


@dataclass
class Asked:
    """One request, and what became of it."""

    body: dict
    usage: dict = field(default_factory=dict)  # as billed, under the API's own names
    delivered: bool = False  # the whole reply was sent
    ended: threading.Event = field(default_factory=threading.Event)  # whole or not

    @property
    def _opening(self):
        return [text_of(block) for block in blocks_of(self.body["messages"][0]["content"])]

    @property
    def role_text(self):
        return next((text for text in reversed(self._opening) if text.startswith("Role: ")), "")

    @property
    def role(self):
        return self.role_text.partition("\n")[0].removeprefix("Role: ").strip()

    @property
    def shared(self):
        role_text = self.role_text
        return "\n".join(text for text in self._opening if text != role_text)

    @property
    def text(self):
        """All that the model was shown: tools, system text and every turn."""
        parts = [self.body.get("tools", []), self.body.get("system", [])]
        parts += [message["content"] for message in self.body["messages"]]
        return "\n".join(text_of(block) for part in parts for block in blocks_of(part))

    @property
    def ids(self):
        return list(dict.fromkeys(re.findall(r"\bF-[0-9a-f]{6}\b", self.role_text)))

    @property
    def turn(self):
        return sum(message["role"] == "assistant" for message in self.body["messages"])

    @property
    def told(self):
        """The text that stands beside the tool results in the last turn."""
        last = blocks_of(self.body["messages"][-1]["content"]) if self.turn else []
        return "\n".join(block["text"] for block in last if block["type"] == "text")

    @property
    def results(self):
        """The text of each tool result in the last turn, as a list."""
        last = blocks_of(self.body["messages"][-1]["content"])
        return [text_of(block) for block in last if block["type"] == "tool_result"]


@dataclass(frozen=True)
class Scripted:
    """A streamed reply. Two add up to one, as in `say("Let me look.") + use("search", ...)`."""

    blocks: tuple = ()
    stop_reason: str | None = "end_turn"  # with None, the stream closes half way
    stop_details: dict | None = None
    output_tokens: int | None = None  # to bill in place of the blocks' own size
    begins: bool = True
    hangs: bool = False

    def __add__(self, other):
        return replace(other, blocks=self.blocks + other.blocks)


def say(text):
    return Scripted(({"type": "text", "text": text},))


def think(text):
    return Scripted(({"type": "thinking", "thinking": text},))


def use(tool_name, /, **input):
    return Scripted(({"type": "tool_use", "name": tool_name, "input": input},), "tool_use")


def report(findings=(), positions=(), vote="approve", confidence=0.9, summary="", **more):
    return use(
        "report",
        findings=list(findings),
        positions=list(positions),
        vote={"decision": vote, "confidence": confidence},
        summary=summary,
        **more,
    )


def concern(file, line, quote, content, severity="warning", category="bug", confidence=0.9, **more):
    return {
        "type": "concern",
        "severity": severity,
        "category": category,
        "file": file,
        "line_start": line,
        "line_end": line,
        "quote": quote,
        "content": content,
        "suggestion": "",
        "replacement": None,
        "confidence": confidence,
    } | more


def verify(*verdicts):
    return use("verify", verdicts=list(verdicts))


def stands(id, **more):
    verdict = {"id": id, "stands": True, "confidence": 0.9, "file": "", "quote": ""}
    return verdict | {"explanation": "Nothing guards against it."} | more


def refuted(id, file, quote, **more):
    evidence = {"file": file, "quote": quote, "explanation": "This code guards against it."}
    return stands(id, stands=False, **evidence) | more


def stopped(reason, reply=None):
    """`reply`, or a clean report, under another stop reason such as "pause_turn"."""
    return replace(reply or report(), stop_reason=reason)


def out_of_tokens(reply=None):
    """A tool's input loses its last character, as it does when the real limit strikes."""
    return stopped("max_tokens", reply)


def refusal(category="cyber"):
    return Scripted((), "refusal", {"type": "refusal", "category": category})


def too_long():
    return error(400, message="prompt is too long: 1000001 tokens > 1000000 maximum")


def cut(reply=None):
    return stopped(None, reply)


def hang(begins=True):
    """Only pings, until the client leaves or the server stops."""
    return Scripted(begins=begins, hangs=True)


def error(status, retry_after=None, message="A scripted failure.", **more):
    kind = ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
    details = {"type": kind, "message": message} | more
    return Answer(status, {"type": "error", "error": details}, headers)


def approve(asked):
    """The default script."""
    return verify(*map(stands, asked.ids)) if asked.role == "verifier" else report()


def frame(type, **fields):
    return f"event: {type}\ndata: {json.dumps({'type': type, **fields})}\n\n".encode()


class ScriptedModel(StandIn):
    """`script` takes an `Asked` and returns a reply built above, or any raw `Answer`.

    Scripts run side by side and may block. What one raises is raised again when the server stops.
    A reply begins `first_token` seconds after its script returns, and ends after `latency` in all.
    """

    def __init__(self, script=approve, *, latency=0.0, first_token=0.0, read_rate=0.05):
        super().__init__()
        self.script = script
        self.latency = latency
        self.first_token = first_token
        self.read_rate = read_rate
        self.asked = []
        self.billed_input = 0.0  # in uncached input tokens
        self._cache = PromptCache()
        self._stopping = threading.Event()
        self._script_errors = []
        self.route("POST", "/v1/messages", self._messages, locked=False)

    def environ(self):
        return {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": "scripted-model-key"}

    def forget_cache(self):
        self._cache = PromptCache()

    def __exit__(self, *raised):
        self._stopping.set()
        super().__exit__(*raised)
        if self._script_errors:
            raise self._script_errors[0]

    def _messages(self, call):
        asked = Asked(call.json())
        if problem := objection(asked.body):
            return error(400, message=problem)
        with self.lock:
            self.asked.append(asked)
            number = len(self.asked)
            usage, entries = self._cache.look_up(asked.body)
        try:
            reply = self._reply(asked, usage)
        except Exception as failure:  # noqa: BLE001 - raised again in the test's own thread
            self._script_errors.append(failure)
            reply = error(400, message=f"The script raised {failure!r}")
        if isinstance(reply, Answer):
            asked.ended.set()
            return reply
        self._bill(asked, usage, reply)
        chunks = _Fresh(lambda: self._stream(asked, number, reply, entries))
        return Answer(headers={"Content-Type": "text/event-stream"}, chunks=chunks)

    def _reply(self, asked, usage):
        return self.script(asked)

    def _seconds(self, asked):
        """From the script's end to the reply's."""
        return self.latency

    def _bill(self, asked, usage, reply):
        output = reply.output_tokens or max(1, sum(map(tokens, reply.blocks)))
        asked.usage = usage | {"output_tokens": min(output, asked.body["max_tokens"])}
        with self.lock:
            self.billed_input += (
                usage["input_tokens"]
                + usage["cache_creation_input_tokens"] * 1.25
                + usage["cache_read_input_tokens"] * self.read_rate
            )

    def _stream(self, asked, number, reply, entries):
        try:
            self._stopping.wait(self.first_token)
            if reply.begins:
                with self.lock:
                    self._cache.store(entries)
                yield _opening_frame(asked, number)
            while reply.hangs and not self._stopping.wait(PING_SECONDS):
                yield frame("ping")
            if self._stopping.wait(max(0, self._seconds(asked) - self.first_token)):
                return
            yield b"".join(_content_frames(asked, reply, number))
            if reply.stop_reason:
                delta = {"stop_reason": reply.stop_reason, "stop_details": reply.stop_details}
                usage = {"output_tokens": asked.usage["output_tokens"]}
                yield frame("message_delta", delta=delta, usage=usage)
                yield frame("message_stop")
                asked.delivered = True
        finally:
            asked.ended.set()


class _Fresh:
    """Keeps a generator out of the server's log, so that it is closed when a write fails."""

    def __init__(self, generate):
        self._generate = generate

    def __iter__(self):
        return self._generate()


def _opening_frame(asked, number):
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "content": []}
    usage = asked.usage | {"output_tokens": 1}
    return frame("message_start", message=message | {"model": asked.body["model"], "usage": usage})


def _content_frames(asked, reply, number):
    for index, block in enumerate(reply.blocks):
        unfinished = reply.stop_reason in (None, "max_tokens") and index == len(reply.blocks) - 1
        kind = block["type"]
        if kind == "tool_use":
            empty = block | {"id": f"toolu_{number}_{index}", "input": {}}
            delta_type, key = "input_json_delta", "partial_json"
            text = json.dumps(block["input"])[: -1 if unfinished else None]
        else:
            empty = {"type": kind, kind: ""}
            delta_type, key, text = f"{kind}_delta", kind, block[kind]
        yield frame("content_block_start", index=index, content_block=empty)
        for start in range(0, len(text), DELTA_CHARACTERS):
            delta = {"type": delta_type, key: text[start : start + DELTA_CHARACTERS]}
            yield frame("content_block_delta", index=index, delta=delta)
        if kind == "thinking":
            delta = {"type": "signature_delta", "signature": signature(asked.body)}
            yield frame("content_block_delta", index=index, delta=delta)
        yield frame("content_block_stop", index=index)
