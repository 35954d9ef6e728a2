#!/usr/bin/env python3
"""How much of what an agent needs next is still in its window, and what the window costs.

Recorded runs are played through `agents run`, against a server that gives the recorded replies and
results. Each reply is a step, and only steps whose whole history is over the limit are scored.

  args    the next call's argument values that the history held, still in the window
  named   those and the next reply's numbers, where they were JSON fields, still beside their name
  user    earlier user messages that are there word for word
  billed  input tokens a step, at 0.1 for one in a cached prefix and 1.25 for another
  bad     steps with no window, or one that is over the limit, unpaired or without the question
"""

import argparse
import json
import re
import subprocess
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

from chats import History, Message, calls, cost, overhead

SHARES = ("args", "named", "user")


def text(message: Message) -> str:
    return str(message["content"] or "")


def size(window: History) -> int:
    return cost(window) + sum(map(overhead, window))


def words(messages: History) -> str:
    arguments = [
        call["function"]["arguments"] for message in messages for call in calls(message)
    ]
    return "\n".join([*map(text, messages), *arguments])


def leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def holds(shown: str, value: str, before: str = r"(?<!\w)") -> bool:
    return (
        value in shown
        and re.search(rf"{before}{re.escape(value)}(?!\w)", shown) is not None
    )


def is_sound(window: History, question: str, limit: int) -> bool:
    waiting: list[str] = []
    for message in window:
        if message["role"] != "tool" and not waiting:
            waiting = [call["id"] for call in calls(message)]
        elif message.get("tool_call_id") in waiting:
            waiting.remove(message["tool_call_id"])
        else:
            return False
    return not waiting and size(window) <= limit and question in words(window)


def score(history: History, reply: Message, window: History) -> dict[str, list[bool]]:
    """For each share, whether each of its values is in the window."""
    shown, earlier = words(window), words(history[1:])
    results = "\n".join(
        text(message) for message in history if message["role"] == "tool"
    )

    def needed(values: Iterator[str] | list[str]) -> list[str]:
        known = [
            value
            for value in set(values)
            if 3 <= len(value) <= 80 and holds(earlier, value)
        ]
        return [value for value in known if not holds(text(history[0]), value)]

    args = needed(
        leaves([json.loads(call["function"]["arguments"]) for call in calls(reply)])
    )
    named = []
    for value in {*args, *needed(re.findall(r"\w*\d\w*", text(reply)))}:
        if names := set(re.findall(rf'"(\w+)": ?"?{re.escape(value)}[",}}]', results)):
            named.append(holds(shown, value, rf"(?:{'|'.join(names)})\W{{1,5}}"))
    said = [text(message).strip() for message in history if message["role"] == "user"]
    return {
        "args": [holds(shown, value) for value in args],
        "named": named,
        "user": [message in shown for message in said[:-1]],
    }


def billed(window: History, previous: History) -> float:
    same = 0
    while same < min(len(window), len(previous)) and window[same] == previous[same]:
        same += 1
    cached = size(window[:same]) - size([])
    return 0.1 * cached + 1.25 * (size(window) - cached)


class Replay(HTTPServer):
    """Plays the model's and the tools' parts of one chat, and keeps what the model was sent."""

    def __init__(self, chat: History) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.chat, self.at = chat, 0
        self.windows: dict[int, History] = {}

    def answer(self, path: str, request: dict[str, Any]) -> tuple[str, str]:
        at, self.at = self.at, self.at + 1
        recorded = (
            self.chat[at]
            if at < len(self.chat)
            else {"role": "assistant", "content": "End."}
        )
        if path == "/tool":
            return "text/plain", text(recorded)
        self.windows[at] = [
            {"content": None, **message} for message in request["messages"]
        ]
        finish = "tool_calls" if calls(recorded) else "stop"
        choice = {"index": 0, "message": recorded, "finish_reason": finish}
        return "application/json", json.dumps({"choices": [choice]})


class Handler(BaseHTTPRequestHandler):
    server: Replay

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        kind, body = self.server.answer(self.path, request)
        self.send_response(200)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


def play(agents: Path, chat: History, context: dict[str, Any]) -> dict[int, History]:
    """The window before each reply, by the reply's position."""
    with Replay(chat) as server, tempfile.TemporaryDirectory() as folder:
        url, root = f"http://127.0.0.1:{server.server_port}", Path(folder)
        names = sorted(
            {call["function"]["name"] for message in chat for call in calls(message)}
        )
        schema = {"type": "object", "additionalProperties": True}
        tools = [
            {"name": n, "method": "POST", "url": f"{url}/tool", "body_schema": schema}
            for n in names
        ]
        agent = {
            "description": "A replay.",
            "budget": {"steps": 100},
            "webhooks": tools,
            "context": context,
        }
        (root / ".agents/agents").mkdir(parents=True)
        (root / ".agents/agents/a.md").write_text(
            f"---\n{json.dumps(agent)}\n---\n{text(chat[0])}"
        )
        model = f'provider = "openai"\nbase_url = "{url}/v1"\nmodel = "gpt-4o"\n'
        (root / "agents.toml").write_text(f"[models.default]\n{model}")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for at, message in enumerate(chat[:-1]):
            if message["role"] == "user":
                server.at = at + 1
                subprocess.run(
                    [agents, "run", "a", "-", "--thread", "t"],
                    input=text(message).encode(),
                    cwd=root,
                    env={"AGENTS_HOME": str(root / "home")},
                    capture_output=True,
                    check=False,
                )
        server.shutdown()
        return server.windows


def measure(
    agents: Path, chats: list[History], limit: int, compaction: str | None
) -> str:
    context = {
        "max_tokens": limit,
        "ignore_tool_definitions": True,
        "compaction": compaction,
    }
    found: Counter[str] = Counter()
    wanted: Counter[str] = Counter()
    bills, bad = [], 0
    for chat in (chat for chat in chats if size(chat) > limit):
        windows = play(agents, chat, context)
        previous: History = []
        for at in (
            at for at, message in enumerate(chat) if message["role"] == "assistant"
        ):
            history, window = chat[:at], windows.get(at, [])
            if size(history) > limit:
                for share, hits in score(history, chat[at], window).items():
                    found[share] += sum(hits)
                    wanted[share] += len(hits)
                question = [
                    text(message) for message in history if message["role"] == "user"
                ][-1]
                bad += not is_sound(window, question.strip(), limit)
                bills.append(billed(window, previous))
            previous = window
    shares = " | ".join(f"{100 * found[share] / wanted[share]:.1f}" for share in SHARES)
    return f"| {limit} | {compaction or 'off'} | {shares} | {sum(bills) / len(bills):.0f} | {bad} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("agents", type=Path, help="the agents command")
    parser.add_argument("chats", type=Path, help='JSON Lines of {"messages": [...]}')
    parser.add_argument("--limits", type=int, nargs="+", default=[2000, 3000, 4000])
    options = parser.parse_args()
    lines = options.chats.read_text(encoding="utf-8").splitlines()
    chats = [
        [dict(message, name=None) for message in json.loads(line)["messages"]]
        for line in lines
    ]
    print(f"| Limit | Compaction | {' | '.join(SHARES)} | billed | bad |")
    for limit in options.limits:
        for compaction in (None, "built_in"):
            print(
                measure(options.agents.resolve(), chats, limit, compaction), flush=True
            )


if __name__ == "__main__":
    main()
