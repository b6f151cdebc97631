"""Stands in for Slack, Teams and PagerDuty on a loopback port, and turns down what their documentation rules out."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from jsonschema import Draft202012Validator

Schema = dict[str, Any]


def _object(required: Schema, optional: Schema | None = None) -> Schema:
    properties = required | (optional or {})
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def _text(most: int) -> Schema:
    return {"type": "string", "minLength": 1, "maxLength": most}


def _list(most: int, *kinds: Schema) -> Schema:
    return {"type": "array", "minItems": 1, "maxItems": most, "items": {"oneOf": list(kinds)}}


def _typed(kind: str, required: Schema, optional: Schema | None = None) -> Schema:
    return _object({"type": {"const": kind}} | required, optional)


_FLAG = {"type": "boolean"}
_URL = {"type": "string", "pattern": r"^https?://\S+$"}
_PLAIN = _typed("plain_text", {"text": _text(3000)}, {"emoji": _FLAG})
_MARKED = _typed("mrkdwn", {"text": _text(3000)}, {"verbatim": _FLAG})
_SLACK = _object(
    {"text": _text(40_000)},
    {
        "mrkdwn": _FLAG,
        "unfurl_links": _FLAG,
        "blocks": _list(
            50,
            _typed("header", {"text": _typed("plain_text", {"text": _text(150)}, {"emoji": _FLAG})}),
            _typed("section", {"text": {"oneOf": [_PLAIN, _MARKED]}}),
            _typed("context", {"elements": _list(10, _PLAIN, _MARKED)}),
        ),
    },
)

_RUN = _typed(
    "TextRun",
    {"text": {"type": "string"}},
    {
        "weight": {"enum": ["default", "lighter", "bolder"]},
        "size": {"enum": ["default", "small", "medium", "large", "extraLarge"]},
        "color": {"enum": ["default", "dark", "light", "accent", "good", "warning", "attention"]},
        "isSubtle": _FLAG,
    },
)
_CARD = _typed(
    "AdaptiveCard",
    {
        "version": {"enum": ["1.2", "1.3", "1.4"]},
        "body": _list(99, _typed("RichTextBlock", {"inlines": _list(99, _RUN)})),
    },
    {"$schema": _URL, "actions": _list(6, _typed("Action.OpenUrl", {"url": _URL}, {"title": {"type": "string"}}))},
)
_ATTACHMENT = {"contentType": {"const": "application/vnd.microsoft.card.adaptive"}, "contentUrl": {"type": "null"}}
_TEAMS = _typed("message", {"attachments": _list(1, _object(_ATTACHMENT | {"content": _CARD}))})

_KEYS = {"routing_key": _text(32) | {"minLength": 32}, "dedup_key": _text(255)}
_PAYLOAD = _object(
    {"summary": _text(1024), "source": _text(255), "severity": {"enum": ["critical", "error", "warning", "info"]}},
    {
        "timestamp": {"type": "string", "pattern": r"^\d{4}-\d\d-\d\dT[\d:.]+Z$"},
        "class": _text(255),
        "custom_details": {"type": "object"},
    },
)
_LINKS = {"client": _text(255), "client_url": _URL, "links": _list(99, _object({"href": _URL}, {"text": _text(255)}))}
_PAGERDUTY = {
    "oneOf": [
        _object(_KEYS | {"event_action": {"const": "trigger"}, "payload": _PAYLOAD}, _LINKS),
        _object(_KEYS | {"event_action": {"const": "resolve"}}),
    ]
}


@dataclass(frozen=True)
class Reply:
    status: int
    body: str = ""
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Rules:
    schema: Schema
    most_bytes: int
    success: Reply


_RULES = {
    "slack": _Rules(_SLACK, 1 << 20, Reply(200, "ok")),
    "teams": _Rules(_TEAMS, 28_000, Reply(202)),
    "pagerduty": _Rules(_PAGERDUTY, 512_000, Reply(202, '{"status": "success", "message": "Event processed"}')),
}


@dataclass
class Service:
    url: str = ""
    #: What it answers to the next valid messages, before it takes them again.
    script: list[Reply] = field(default_factory=list)
    #: The headers of every request, with names in lower case.
    headers: list[dict[str, str]] = field(default_factory=list)
    taken: list[Any] = field(default_factory=list)


@contextmanager
def service(name: str) -> Iterator[Service]:
    """Fails at its end if any message broke the service's rules."""
    rules, state = _RULES[name], Service()
    faults: list[str] = []

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_: object) -> None:
            """Tests search standard error for the secret in its address."""

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["content-length"]))
            found = [error.message for error in Draft202012Validator(rules.schema).iter_errors(json.loads(body))]
            if len(body) > rules.most_bytes or self.headers["content-type"] != "application/json":
                found.append(f"{len(body)} bytes of {self.headers['content-type']}")
            faults.extend(found)
            state.headers.append({key.lower(): value for key, value in self.headers.items()})
            reply = Reply(400) if found else state.script.pop(0) if state.script else rules.success
            if reply is rules.success:
                state.taken.append(json.loads(body))
            self.send_response(reply.status)
            for key, value in reply.headers.items():
                self.send_header(key, value)
            self.end_headers()
            self.wfile.write(reply.body.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        state.url = f"http://127.0.0.1:{server.server_port}/services/path-secret"
        yield state
        server.shutdown()
    assert faults == []
