"""A2A 0.3 test peer on a2a-sdk 0.3.26. See README.md for the behaviours."""

import argparse
import asyncio
from typing import Any

import uvicorn
from a2a import types as t
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.apps import A2ARESTFastAPIApplication, A2AStarletteApplication
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.utils import new_agent_text_message, new_task
from starlette.routing import BaseRoute, Mount

import common


def text(value: str) -> list[t.Part]:
    return [t.Part(root=t.TextPart(text=value))]


class Peer(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message and context.task_id and context.context_id
        said = context.get_user_input()
        word, _, rest = said.partition(" ")
        resumed = context.current_task is not None
        if not resumed:
            if word == "message":
                await event_queue.enqueue_event(new_agent_text_message(rest or word))
                return
            await event_queue.enqueue_event(new_task(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work()
        if resumed:
            await task.add_artifact(text(f"answer: {said}"), "out")
        elif word == "ask":
            return await task.requires_input(
                task.new_agent_message(text("Which colour?")), final=True
            )
        elif word == "auth":
            return await task.requires_auth(
                task.new_agent_message(text("Sign in first.")), final=True
            )
        elif word == "fail":
            return await task.failed(task.new_agent_message(text("Failed on purpose.")))
        elif word == "crash":
            raise RuntimeError("Crashed on purpose.")
        elif word == "stream":
            for i, chunk in enumerate(common.CHUNKS):
                await task.add_artifact(
                    text(chunk), "out", append=i > 0, last_chunk=i == 2
                )
                await asyncio.sleep(0.05)
        elif word == "slow":
            await asyncio.sleep(float(rest or 30))
            await task.add_artifact(text("done"), "out")
        elif word == "parts":
            parts: list[dict[str, Any]] = [
                {
                    "kind": "file",
                    "file": {
                        "bytes": "AP/+",
                        "name": "a.bin",
                        "mimeType": "application/octet-stream",
                    },
                },
                {
                    "kind": "file",
                    "file": {
                        "uri": "https://files.example.invalid/a.txt",
                        "mimeType": "text/plain",
                    },
                },
                {"kind": "data", "data": {"n": 1, "big": 9007199254740993}},
                {"kind": "text", "text": ""},
            ]
            await task.add_artifact([t.Part.model_validate(p) for p in parts], "out")
        else:
            await task.add_artifact(text(said), "out")
        await task.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.task_id and context.context_id
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def main() -> None:
    args = common.arguments(argparse.ArgumentParser(description=__doc__)).parse_args()
    fields = common.card("py-v03")
    fields["url"] = f"http://127.0.0.1:{args.port}/"
    fields["supportsAuthenticatedExtendedCard"] = True
    if args.token:
        fields["securitySchemes"] = {
            "bearer": {"type": "http", "scheme": "bearer"},
            "key": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
        }
        fields["security"] = [{"bearer": []}, {"key": []}]
    card = t.AgentCard.model_validate(fields)
    extended = t.AgentCard.model_validate({**fields, "description": "Extended card."})
    routes: list[BaseRoute] = []
    if args.sign:
        card = common.sign(card, routes)
    handler = DefaultRequestHandler(Peer(), InMemoryTaskStore())
    routes.append(Mount("/rest", A2ARESTFastAPIApplication(card, handler).build()))
    app = A2AStarletteApplication(card, handler, extended_agent_card=extended).build(
        routes=routes
    )
    uvicorn.run(
        common.guard(app, args.token),
        host="127.0.0.1",
        port=args.port,
        log_level="warning",
    )


if __name__ == "__main__":
    main()
