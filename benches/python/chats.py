"""Histories built from recorded chats, and what they cost."""

import functools
import itertools
import json
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tiktoken

Message = dict[str, Any]
History = list[Message]

WIDEST_ROUND = 4


def tokens(text: str) -> int:
    return len(tiktoken.get_encoding("o200k_base").encode_ordinary(text))


# For judging only: a timed trimmer gets no cache that it does not bring.
remembered_tokens = functools.cache(tokens)


def calls(message: Message) -> list[dict[str, Any]]:
    return list(message.get("tool_calls") or ())


def texts(message: Message) -> list[str]:
    functions = [call["function"] for call in calls(message)]
    return [message["content"] or ""] + [
        function[key] for function in functions for key in ("name", "arguments")
    ]


def cost(history: History) -> int:
    """OpenAI's published count. It charges nothing extra for a call, which favours every trimmer."""
    return 3 + sum(4 + sum(map(remembered_tokens, texts(m))) for m in history)


@dataclass
class Case:
    history: History
    budget: int
    question: Message


@dataclass
class Chats:
    system: Message
    rounds: list[History]

    @classmethod
    def load(cls, path: Path) -> "Chats":
        """Rounds of calls that follow each other are fused, so that some are parallel."""
        systems: History = []
        rounds: list[History] = []
        with path.open(encoding="utf-8") as lines:
            messages = [m for line in lines for m in json.loads(line)["messages"]]
        for message in messages:
            width = len(calls(rounds[-1][0])) if rounds else 0
            if message["role"] == "system":
                systems.append(message)
            elif message["role"] == "tool":
                rounds[-1].append(message)
            elif calls(message) and 0 < width < WIDEST_ROUND:
                rounds[-1][0]["tool_calls"] += calls(message)
            else:
                rounds.append([message])
        return cls(systems[0], rounds)

    def history(self, length: int, start: int = 0) -> History:
        """Begins on a user's message, and ends where a model would be called."""
        history = [self.system]
        for n in itertools.count(start):
            head, *results = self.rounds[n % len(self.rounds)]
            if len(history) == 1 and head["role"] != "user":
                continue
            history.append(dict(head))
            if results:
                history[-1]["tool_calls"] = [
                    dict(call, id=f"call_{n}_{i}") for i, call in enumerate(calls(head))
                ]
            for i, result in enumerate(results):
                history.append(dict(result, tool_call_id=f"call_{n}_{i}"))
            if len(history) >= length and history[-1]["role"] != "assistant":
                break
        return history

    def cases(self, count: int) -> Iterator[Case]:
        """Histories over a budget that holds the system prompt, the question and the newest round."""
        rng = random.Random(1)
        system = dict(self.system, content=self.system["content"][:400])
        brief = Chats(system, self.rounds)
        while count > 0:
            history = brief.history(rng.randint(8, 40), rng.randrange(len(self.rounds)))
            roles = [message["role"] for message in history]
            asked = max(i for i, role in enumerate(roles) if role == "user")
            newest = max(i for i, role in enumerate(roles) if role != "tool")
            least = [system, history[asked], *history[max(newest, asked + 1) :]]
            floor = cost(least) + sum(map(overhead, least))
            if floor < cost(history):
                count -= 1
                yield Case(history, rng.randrange(floor, cost(history)), history[asked])


def overhead(message: Message) -> int:
    """What agent-context charges on top of `cost`: for each call, and for a name."""
    name = message.get("name")
    return 3 * len(calls(message)) + (1 + remembered_tokens(name) if name else 0)
