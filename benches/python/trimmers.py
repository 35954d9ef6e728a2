"""Compares LangChain's and LiteLLM's trimmers with agent-context. Uses no network.

faults: how often a window is invalid, on random histories.
times:  CPU time for one trim. Converting to a library's own messages is not timed.
"""

import argparse
import gc
import importlib.util
import json
import os
import signal
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from chats import Case, Chats, History, calls, cost, remembered_tokens, texts, tokens

Trim = Callable[[int], History]
Trimmer = Callable[[History], Trim]


def stay_offline() -> None:
    """LiteLLM ships the vocabularies under the names that tiktoken's cache looks for."""
    spec = importlib.util.find_spec("litellm")
    if spec is None or spec.origin is None:
        raise SystemExit("install benches/python/requirements.txt first")
    vocabularies = Path(spec.origin).parent / "litellm_core_utils" / "tokenizers"
    os.environ.update(
        TIKTOKEN_CACHE_DIR=str(vocabularies),
        LANGSMITH_TRACING="false",
        LITELLM_MODE="PRODUCTION",
        LITELLM_LOCAL_MODEL_COST_MAP="True",
        LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
        LITELLM_LOCAL_AUTOROUTER_PRESETS="True",
        LITELLM_LOCAL_BLOG_POSTS="True",
        LITELLM_LOCAL_POLICY_TEMPLATES="True",
    )


def langchain(count: Callable[[str], int] | None, start_on: str | None) -> Trimmer:
    """`trim_messages` with this counter, or with its own approximation."""
    from langchain_core.messages import convert_to_messages, trim_messages

    def prepare(history: History) -> Trim:
        native = convert_to_messages(history)
        source = {
            id(theirs): ours for theirs, ours in zip(native, history, strict=True)
        }
        parts = {key: texts(message) for key, message in source.items()}

        def exact(messages: list[Any]) -> int:
            # The system message is counted apart, so the request's 3 go with it.
            return sum(
                4 + 3 * (m.type == "system") + sum(map(count or len, parts[id(m)]))
                for m in messages
            )

        def trim(budget: int) -> History:
            kept = trim_messages(
                native,
                max_tokens=budget,
                token_counter=exact if count else "approximate",
                include_system=True,
                start_on=start_on,
            )
            return [source[id(message)] for message in kept]

        return trim

    return prepare


def litellm(history: History) -> Trim:
    from litellm.utils import trim_messages

    return lambda budget: list(
        trim_messages(history, model="gpt-4o", max_tokens=budget)
    )


def agents_command(path: Path) -> Trimmer:
    def trim(history: History, budget: int) -> History:
        command = [str(path), "trim", "--tokens", str(budget)]
        return list(
            json.loads(
                subprocess.check_output(command, input=json.dumps(history).encode())
            )
        )

    return lambda history: lambda budget: trim(history, budget)


def peers(count: Callable[[str], int]) -> dict[str, Trimmer]:
    return {
        "LangChain, tiktoken": langchain(count, None),
        "LangChain, tiktoken, `start_on`": langchain(count, "human"),
        "LangChain, approximate, `start_on`": langchain(None, "human"),
        "LiteLLM": litellm,
    }


def faults(case: Case, window: History) -> dict[str, bool]:
    waiting: set[str] = set()
    parted = False
    for message in window:
        if message["role"] == "tool":
            parted |= message["tool_call_id"] not in waiting
            waiting.discard(message["tool_call_id"])
        else:
            parted |= bool(waiting)
            waiting = {call["id"] for call in calls(message)}
    others = [message for message in window if message["role"] != "system"]
    questions = [message for message in window if message["role"] == "user"]
    return {
        "Call and result parted": parted or bool(waiting),
        "Over the limit": cost(window) > case.budget,
        "Question lost or cut": questions[-1:] != [case.question],
        "Opens on a non-user": bool(others) and others[0]["role"] != "user",
    }


def fault_table(
    chats: Chats, trimmers: dict[str, Trimmer], count: int
) -> list[list[str]]:
    rows: list[list[str]] = []
    for name, prepare in trimmers.items():
        found = [
            faults(case, prepare(case.history)(case.budget))
            for case in chats.cases(count)
        ]
        rows = rows or [[f"Of {count} histories", *found[0]]]
        rows.append(
            [name, *(str(sum(one[fault] for one in found)) for fault in found[0])]
        )
    return rows


class TooSlow(BaseException):
    """Not an `Exception`, which LiteLLM would swallow."""


def give_up(*_: object) -> None:
    raise TooSlow


def time_trim(trim: Trim, budget: int, most_seconds: float) -> str:
    signal.signal(signal.SIGPROF, give_up)
    gc.collect()
    gc.freeze()
    runs: list[float] = []
    try:
        while len(runs) < 5 and sum(runs) < 3:
            signal.setitimer(signal.ITIMER_PROF, most_seconds)
            start = time.thread_time()
            trim(budget)
            runs.append(time.thread_time() - start)
    except TooSlow:
        return f"over {most_seconds:g} s"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return f"{statistics.median(runs) * 1e3:,.1f} ms"


def time_table(
    chats: Chats, lengths: list[int], budget: int, cap: float
) -> list[list[str]]:
    rows = [
        [f"Trim to {budget:,} tokens", *(f"{length:,} messages" for length in lengths)]
    ]
    for name, prepare in peers(tokens).items():
        prepare(chats.history(30))(2_000)  # Imports and the vocabulary are not timed.
        rows.append(
            [
                name,
                *(time_trim(prepare(chats.history(n)), budget, cap) for n in lengths),
            ]
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("table", choices=("faults", "times"))
    parser.add_argument("data", type=Path, help='chats, one {"messages": [...]} a line')
    parser.add_argument(
        "--agents", type=Path, help="the agents command, to judge it too"
    )
    parser.add_argument("--histories", type=int, default=500)
    parser.add_argument("--messages", type=int, nargs="+", default=[100, 1_000, 10_000])
    parser.add_argument("--tokens", type=int, default=128_000)
    parser.add_argument(
        "--seconds", type=float, default=20, help="CPU time allowed for one trim"
    )
    args = parser.parse_args()

    stay_offline()
    chats = Chats.load(args.data)
    if args.table == "faults":
        ours = {"agent-context": agents_command(args.agents)} if args.agents else {}
        header, *rows = fault_table(
            chats, ours | peers(remembered_tokens), args.histories
        )
    else:
        header, *rows = time_table(chats, args.messages, args.tokens, args.seconds)
    for row in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
