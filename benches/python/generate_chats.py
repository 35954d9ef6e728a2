#!/usr/bin/env python3
"""Writes made-up agent runs for window_quality.py, one {"messages": [...]} a line.

domains.toml has the records and the script of each domain, and each run shows its tools' results in
one syntax. Change the compaction rules only for what the `tuning` part shows. The `held-out` part has
other domains, and six syntaxes more.
"""

import argparse
import csv
import io
import json
import random
import re
import string
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

Record = dict[str, str]
Message = dict[str, Any]
Syntax = Callable[[str, list[Record]], str]

CHARACTERS = {"#": string.digits, "^": string.ascii_uppercase, "~": "0123456789abcdef"}
CALL = re.compile(r"(\w+)\((.*)\) -> (\w+)(\*?)(?::(.*))?")
# With this many rules a prompt is as long as that of the recorded runs.
RULES = 52


def rows(records: list[Record]) -> list[list[str]]:
    return [list(records[0]), *(list(record.values()) for record in records)]


def padded(records: list[Record], gap: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows(records), strict=True)]
    return [gap.join(map(str.ljust, row, widths)).rstrip() for row in rows(records)]


def each(record: str, field: str, between: str, apart: str = "\n") -> Syntax:
    """A syntax from the templates of a record and of a field."""

    def write(kind: str, records: list[Record]) -> str:
        def fields(one: Record) -> str:
            return between.join(
                field.format(name=name, words=name.replace("_", " "), value=value)
                for name, value in one.items()
            )

        return apart.join(
            record.format(kind=kind, n=n, fields=fields(one))
            for n, one in enumerate(records, 1)
        )

    return write


def as_csv(_: str, records: list[Record]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows(records))
    return text.getvalue()


def as_psql(_: str, records: list[Record]) -> str:
    head, *body = padded(records, " | ")
    rule = re.sub(r"[^|]", "-", head).replace("|", "+")
    return "\n".join([head, rule, *body, f"({len(body)} rows)"])


def as_html(_: str, records: list[Record]) -> str:
    lines = [
        "".join(f"<{tag}>{cell}</{tag}>" for cell in row)
        for at, row in enumerate(rows(records))
        for tag in ["td" if at else "th"]
    ]
    return "<table>\n" + "".join(f"<tr>{line}</tr>\n" for line in lines) + "</table>"


TUNING: dict[str, Syntax] = {
    "json": lambda kind, records: json.dumps({kind: records}, ensure_ascii=False),
    "csv": as_csv,
    "columns": lambda _, records: "\n".join(padded(records, "   ")),
    "yaml": each("- {fields}", "{name}: {value}", "\n  "),
    "xml": each("<{kind}>{fields}</{kind}>", "<{name}>{value}</{name}>", ""),
    "prose": each("Found a {kind} whose {fields}.", "{words} is {value}", " and "),
}
HELD_OUT: dict[str, Syntax] = TUNING | {
    "psql": as_psql,
    "html": as_html,
    "python": each("{kind}({fields})", "{name}={value!r}", ", "),
    "log": each("INFO [{kind}] {fields}", '{name}="{value}"', " "),
    "ini": each("[{kind}.{n}]\n{fields}", "{name} = {value}", "\n", "\n\n"),
    "markdown": each("### {kind} {n}\n{fields}", "* **{words}**: {value}", "\n"),
}


class Run:
    """One conversation, played from its domain's script."""

    def __init__(
        self, spec: dict[str, Any], name: str, syntax: Syntax, seed: str
    ) -> None:
        self.spec, self.domain, self.syntax = spec, spec["domains"][name], syntax
        self.rng = random.Random(seed)
        self.records: dict[str, list[Record]] = {}
        self.chosen: dict[str, Record] = {}
        rules = self.rng.choices(spec["rules"], k=RULES)
        self.messages: list[Message] = [{"role": "system", "content": "\n".join(rules)}]

    def value(self, pattern: str) -> str:
        one = self.rng.choice(pattern.split("|"))
        one = re.sub(r"<(\w+)>", lambda m: self.value(self.spec["words"][m[1]]), one)
        return "".join(self.rng.choice(CHARACTERS.get(c, c)) for c in one)

    def make(self, kind: str) -> None:
        fields = dict(self.domain["records"][kind])
        count = self.rng.randint(*fields.pop("count", (1, 1)))
        self.records[kind] = [
            {name: self.value(pattern) for name, pattern in fields.items()}
            for _ in range(count)
        ]
        self.chosen[kind] = self.rng.choice(self.records[kind])

    def fill(self, text: str) -> str:
        return re.sub(r"\{(\w+)\.(\w+)\}", lambda m: self.chosen[m[1]][m[2]], text)

    def say(self, role: str, text: str) -> None:
        self.messages.append({"role": role, "content": self.fill(text)})

    def call(self, line: str) -> None:
        match = CALL.fullmatch(line)
        if match is None:
            raise SystemExit(f"this is not a call: {line}")
        tool, arguments, kind, every, only = match.groups()
        pairs = (pair.split("=", 1) for pair in arguments.split(", "))
        values = {name: self.fill(value) for name, value in pairs}
        function = {"name": tool, "arguments": json.dumps(values, ensure_ascii=False)}
        call = {
            "id": f"c{len(self.messages)}",
            "type": "function",
            "function": function,
        }
        shown = [
            {name: record[name] for name in (only.split(",") if only else record)}
            for record in (self.records[kind] if every else [self.chosen[kind]])
        ]
        result = self.syntax(kind, shown)
        self.messages += [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": result},
        ]

    def step(self, verb: str, rest: str) -> None:
        match verb:
            case "new":
                for kind in rest.split():
                    self.make(kind)
            case "pick":
                self.chosen[rest] = self.rng.choice(self.records[rest])
            case "call":
                self.call(rest)
            case "each":
                kind, line = rest.split(" ", 1)
                chosen = self.chosen[kind]
                for record in self.records[kind]:
                    self.chosen[kind] = record
                    self.call(line)
                self.chosen[kind] = chosen
            case "user":
                asides = self.spec["asides"][self.domain["language"]]
                while len(self.messages) > 1 and self.rng.random() < 0.35:
                    question, answer = self.rng.choice(asides)
                    self.say("user", question)
                    self.say("assistant", answer)
                self.say("user", rest)
            case _:
                self.say("assistant", rest)

    def play(self, times: int) -> list[Message]:
        tasks = self.domain["tasks"] * times
        for script in [self.domain["opening"], *self.rng.sample(tasks, len(tasks))]:
            for line in script.strip().splitlines():
                self.step(*line.split(" ", 1))
        return self.messages


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=("tuning", "held-out"))
    parser.add_argument(
        "--runs", type=int, default=3, help="for each domain and syntax"
    )
    options = parser.parse_args()
    spec = tomllib.loads(Path(__file__).with_name("domains.toml").read_text("utf-8"))
    syntaxes = TUNING if options.part == "tuning" else HELD_OUT
    for domain in spec["parts"][options.part]:
        for name, syntax in syntaxes.items():
            for run in range(options.runs):
                seed = f"{domain} {name} {run}"
                messages = Run(spec, domain, syntax, seed).play(1 + run % 3)
                chat = {"domain": domain, "syntax": name, "messages": messages}
                print(json.dumps(chat))


if __name__ == "__main__":
    main()
