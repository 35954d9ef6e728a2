"""Times the `agents` command on generated input, at one size and at ten times that size.

It prints a Markdown table of CPU time and peak memory. Uses only loopback, and no package.
"""

import argparse
import http.client
import itertools
import json
import os
import random
import string
import subprocess
import tempfile
import textwrap
import urllib.parse
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]
PAUSED = 3


@dataclass(order=True)
class Cost:
    seconds: float
    megabytes: float


class Project:
    """The project that `agents init` writes, and a source of text for it."""

    def __init__(self, command: Path, folder: Path, seed: int) -> None:
        self.command, self.folder = command, folder
        self.environment = {**os.environ, "AGENTS_HOME": str(folder / "home")}
        self.random = random.Random(seed)
        self.words = [
            "".join(self.random.choices(string.ascii_lowercase, k=2 + rank % 8))
            for rank in range(20_000)
        ]
        # Zipf's law, as in natural language.
        self.weights = list(itertools.accumulate(1 / n for n in range(1, 20_001)))
        self.once("init")

    def text(self, words: int) -> str:
        chosen = self.random.choices(self.words, cum_weights=self.weights, k=words)
        return " ".join(chosen) + "."

    def write(self, name: str, text: str) -> str:
        (self.folder / name).write_text(text)
        return name

    def once(self, *arguments: str, stdin: str = os.devnull, code: int = 0) -> Cost:
        """GNU time measures it, since a forked child of ours starts with our own memory."""
        report = self.folder / "time.txt"
        with (self.folder / stdin).open() as source:
            child = subprocess.Popen(
                ["time", "--quiet", "-f", "%M", "-o", report, self.command, *arguments],
                cwd=self.folder,
                env=self.environment,
                stdin=source,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
            )
        errors = child.stderr.read().decode() if child.stderr else ""
        _, status, usage = os.wait4(child.pid, 0)
        if os.waitstatus_to_exitcode(status) != code:
            raise SystemExit(f"`agents {' '.join(arguments)}` failed: {errors}")
        return Cost(usage.ru_utime + usage.ru_stime, int(report.read_text()) / 1024)

    def serve(self, agent: str, call: Callable[[str], None]) -> Cost:
        """The server's cost from its start until `call` is done with its URL."""
        with subprocess.Popen(
            [self.command, "serve", agent, "--port", "0"],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        ) as server:
            try:
                call(server.stdout.readline().strip() if server.stdout else "")
                status = Path(f"/proc/{server.pid}/status").read_text()
            finally:
                server.terminate()
            usage = os.wait4(server.pid, 0)[2]
        peak = int(status.split("VmHWM:")[1].split()[0])
        return Cost(usage.ru_utime + usage.ru_stime, peak / 1024)

    def median(self, *arguments: str) -> Cost:
        return sorted(self.once(*arguments) for _ in range(5))[2]


Rows = Iterator[tuple[str, Cost]]


def files(project: Project, size: int) -> Rows:
    """agent files"""
    first = (project.folder / ".agents/agents/support.md").read_text()
    for number in range(1, size):
        copy = first.replace("name: support", f"name: a{number}")
        project.write(f".agents/agents/a{number}.md", copy)
    yield "`run`", project.median("run", "support", "Where is my order?")
    yield "`check`", project.median("check")


def conversation(project: Project, size: int) -> Rows:
    """turns"""
    lines = (f"My order: {project.text(20)}\n" for _ in range(size))
    script = project.write("script.txt", "".join(lines))
    thread = ("support", "--thread", "t")
    yield "`chat`, all of them", project.once("chat", *thread, stdin=script)
    yield "`run`, one more", project.median("run", *thread, "And my order?")
    project.once("run", *thread, "Cancel it.", code=PAUSED)
    yield "`run --allow`", project.once("run", *thread, "--allow")
    yield "`threads show`", project.median("threads", "show", *thread)
    yield "`threads delete`", project.once("threads", "delete", *thread)


def memories(project: Project, size: int) -> Rows:
    """memories"""
    entries = (
        json.dumps({"text": project.text(25), "thread": f"t{number // 20}"}) + "\n"
        for number in range(size)
    )
    notes = project.write("notes.jsonl", "".join(entries))
    scope = ("--scope", "agent", "--user", "ana")
    yield "`memory add`", project.once("memory", "add", "support", notes, *scope)
    searches = (
        project.once("memory", "search", "support", project.text(8), *scope)
        for _ in range(11)
    )
    yield "`memory search`", sorted(searches)[5]
    yield "`memory forget`", project.once("memory", "forget", "--user", "ana")


def documents(project: Project, size: int) -> Rows:
    """documents of 9 kB"""
    query = json.dumps({"query": project.text(6)})
    for kind in ("md", "html", "csv", "docx", "pdf"):
        for old in (project.folder / "knowledge").iterdir():
            old.unlink()
        for number in range(size):
            paragraphs = [project.text(60) for _ in range(25)]
            save(project.folder / f"knowledge/{number}.{kind}", paragraphs)
        cost = project.median("tool", "support", "return-policy", "--args", query)
        yield f"`tool`, a first search of `.{kind}`", cost


def save(file: Path, paragraphs: list[str]) -> None:
    def each(pattern: str) -> str:
        return "".join(pattern.format(*item) for item in enumerate(paragraphs))

    match file.suffix:
        case ".md":
            file.write_text(each("## Part {}\n\n{}\n\n"))
        case ".html":
            file.write_text(each("<h2>Part {}</h2><p>{}</p>"))
        case ".csv":
            file.write_text("id,text\n" + each("{},{}\n"))
        case ".pdf":
            file.write_bytes(pdf(textwrap.wrap(" ".join(paragraphs), 90)))
        case _:
            space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
            body = each("<w:p><w:r><w:t>{}. {}</w:t></w:r></w:p>")
            xml = f'<w:document xmlns:w="{space}"><w:body>{body}</w:body></w:document>'
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr("word/document.xml", xml)


def pdf(lines: list[str]) -> bytes:
    """Compressed pages of 50 lines, in a standard font."""
    pages = [lines[first : first + 50] for first in range(0, len(lines), 50)]
    kids = " ".join(f"{4 + 2 * number} 0 R" for number in range(len(pages)))
    shared = "/MediaBox[0 0 595 842]/Resources<</Font<</F 3 0 R>>>>"
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}{shared}>>".encode(),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    for page in pages:
        text = "".join(f"({line}) Tj T* " for line in page)
        data = zlib.compress(f"BT /F 10 Tf 14 TL 50 790 Td {text}ET".encode())
        head = b"<</Filter/FlateDecode/Length %d>>" % len(data)
        objects += [
            b"<</Type/Page/Parent 2 0 R/Contents %d 0 R>>" % (len(objects) + 2),
            b"%b\nstream\n%b\nendstream" % (head, data),
        ]
    file, table = b"%PDF-1.4\n", b"0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(file)
        file += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    size = len(objects) + 1
    trailer = b"trailer\n<</Size %d/Root 1 0 R>>\nstartxref\n%d\n" % (size, len(file))
    return file + b"xref\n0 %d\n" % size + table + trailer + b"%%EOF\n"


def serving(project: Project, size: int) -> Rows:
    """A2A tasks"""
    settings = (project.folder / "agents.toml").read_text()
    project.write("agents.toml", f'{settings}\n[a2a]\nrole = "expose"\n')
    project.once("trust")

    def call(url: str) -> None:
        connection = http.client.HTTPConnection(urllib.parse.urlsplit(url).netloc)
        headers = {"Content-Type": "application/json", "A2A-Version": "1.0"}
        for number in range(size):
            parts = [{"text": f"My order: {project.text(20)}"}]
            message = {"messageId": f"m{number}", "role": "ROLE_USER", "parts": parts}
            request = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage"}
            body = json.dumps({**request, "params": {"message": message}})
            connection.request("POST", "/", body, headers)
            reply = connection.getresponse().read().decode()
            if "TASK_STATE_COMPLETED" not in reply:
                raise SystemExit(f"a task did not complete: {reply}")

    yield "`serve`, all of them", project.serve("support", call)


def operations(project: Project, size: int) -> Rows:
    """OpenAPI operations"""

    def operation(number: int) -> Json:
        fields = {f"f{n}": {"description": project.text(8)} for n in range(12)}
        schema = {"type": "object", "properties": fields}
        body = {"content": {"application/json": {"schema": schema}}}
        return {"post": {"operationId": f"op{number}", "requestBody": body}}

    paths = {f"/things{number}": operation(number) for number in range(size)}
    project.write("api.json", json.dumps({"openapi": "3.1.0", "paths": paths}))
    api = "{ spec: api.json, base_url: 'https://shop.example' }"
    project.write(".agents/agents/api.md", f"---\nopenapi: [{api}]\n---\nHelp.\n")
    yield "`run`", project.median("run", "api", "Hello.")


def attachment(project: Project, size: int) -> Rows:
    """MB of text"""
    project.write(".agents/agents/reader.md", "---\nname: reader\n---\nRead.\n")
    megabyte = project.text(250_000)[:1_000_000]
    file = project.write("long.txt", megabyte * size)
    yield "`run --file`", project.median("run", "reader", "Read it.", "--file", file)


def trimming(project: Project, size: int) -> Rows:
    """messages"""
    chat: list[Json] = []
    anthropic: list[Json] = []
    for number in range(size // 4):
        question = {"role": "user", "content": project.text(20)}
        answer = {"role": "assistant", "content": project.text(40)}
        key, arguments = f"c{number}", {"order": f"A-{number}"}
        result = json.dumps({**arguments, "note": project.text(80)})
        function = {"name": "look_up", "arguments": json.dumps(arguments)}
        call = {"id": key, "type": "function", "function": function}
        chat += [
            question,
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": key, "content": result},
            answer,
        ]
        use = {"type": "tool_use", "id": key, "name": "look_up", "input": arguments}
        block = {"type": "tool_result", "tool_use_id": key, "content": result}
        anthropic += [
            question,
            {"role": "assistant", "content": [use]},
            {"role": "user", "content": [block]},
            answer,
        ]
    project.write("chat.json", json.dumps({"messages": chat}))
    project.write("anthropic.json", json.dumps({"messages": anthropic}))
    trim = ("trim", "--tokens", "8000")
    yield "`trim`, OpenAI chat", project.median(*trim, "chat.json")
    yield "`trim`, Anthropic", project.median(*trim, "anthropic.json")
    yield "`trim --cut-to 0.8`", project.median(*trim, "--cut-to", "0.8", "chat.json")
    yield "`trim --compact`", project.median(*trim, "--compact", "chat.json")


SCENARIOS: dict[Callable[[Project, int], Rows], int] = {
    files: 100,
    conversation: 200,
    memories: 10_000,
    documents: 100,
    operations: 100,
    serving: 200,
    attachment: 3,
    trimming: 10_000,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", type=Path, help="a release build of `agents`")
    parser.add_argument("--only", choices=[it.__name__ for it in SCENARIOS], nargs="+")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()

    def measure(scenario: Callable[[Project, int], Rows], size: int) -> dict[str, Cost]:
        with tempfile.TemporaryDirectory() as folder:
            project = Project(options.command.resolve(), Path(folder), options.seed)
            return dict(scenario(project, size))

    print("| Command | Input | Time | Ten times the input | Its peak memory |")
    print("|---|---|--:|--:|--:|")
    for scenario, size in SCENARIOS.items():
        if options.only and scenario.__name__ not in options.only:
            continue
        small, large = measure(scenario, size), measure(scenario, 10 * size)
        for label, cost in large.items():
            times = (
                f"{small[label].seconds * 1e3:,.0f} ms | {cost.seconds * 1e3:,.0f} ms"
            )
            row = f"{label} | {size:,} {scenario.__doc__} | {times}"
            print(f"| {row} | {cost.megabytes:,.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
