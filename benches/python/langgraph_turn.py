"""Prints the median seconds of one more turn of a LangGraph conversation that is kept in SQLite.

The `run` benchmark calls it with: DATABASE CHANNEL LENGTH QUESTION REPLY
"""

import statistics
import sys
import time
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AIMessage, HumanMessage, trim_messages
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import _messages_delta_reducer

TURNS = 7
WINDOW = 50


class DeltaState(TypedDict):
    messages: Annotated[list[Any], DeltaChannel(_messages_delta_reducer)]


# The default, and the channel in beta that is meant for long conversations.
STATES: dict[str, Any] = {"default": MessagesState, "delta": DeltaState}


def main(database: str, channel: str, length: int, question: str, reply: str) -> None:
    def answer(state: Any) -> dict[str, Any]:
        # The cheapest trim that it has: by messages, and from a slice of the end.
        recent = state["messages"][-2 * WINDOW :]
        trim_messages(recent, max_tokens=WINDOW, token_counter=len, start_on="human")
        return {"messages": [AIMessage(reply)]}

    builder = StateGraph(STATES[channel])
    builder.add_node("answer", answer)
    builder.add_edge(START, "answer")
    with SqliteSaver.from_conn_string(database) as saver:
        graph = builder.compile(checkpointer=saver)
        config: Any = {"configurable": {"thread_id": f"{channel}-{length}"}}
        earlier = [
            AIMessage(reply) if n % 2 else HumanMessage(question)
            for n in range(length - 1)
        ]
        # One checkpoint a turn is its fastest setting, though a crash then loses the turn.
        graph.invoke({"messages": earlier}, config, durability="exit")
        seconds = []
        for _ in range(TURNS):
            start = time.perf_counter()
            graph.invoke(
                {"messages": [HumanMessage(question)]}, config, durability="exit"
            )
            seconds.append(time.perf_counter() - start)
    print(statistics.median(seconds))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4], sys.argv[5])
