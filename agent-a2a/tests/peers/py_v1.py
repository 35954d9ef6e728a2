"""A2A 1.0 test peer on a2a-sdk 1.4.1. See README.md for the behaviours."""

import argparse
import asyncio
from typing import Any

import uvicorn
from a2a import types as t
from a2a.helpers.proto_helpers import new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import (
    create_agent_card_routes,
    create_jsonrpc_routes,
    create_rest_routes,
)
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from google.protobuf.json_format import ParseDict  # type: ignore[import-untyped]
from starlette.applications import Starlette
from starlette.routing import BaseRoute, Mount

import common


def text(value: str) -> list[t.Part]:
    return [t.Part(text=value)]


class Peer(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message and context.task_id and context.context_id
        said = context.get_user_input()
        word, _, rest = said.partition(" ")
        resumed = context.current_task is not None
        if not resumed:
            if word == "message":
                await event_queue.enqueue_event(new_text_message(rest or word))
                return
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work()
        if resumed:
            await task.add_artifact(text(f"answer: {said}"), "out")
        elif word == "ask":
            return await task.requires_input(
                task.new_agent_message(text("Which colour?"))
            )
        elif word == "auth":
            return await task.requires_auth(
                task.new_agent_message(text("Sign in first."))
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
                    "raw": "AP/+",
                    "filename": "a.bin",
                    "mediaType": "application/octet-stream",
                },
                {
                    "url": "https://files.example.invalid/a.txt",
                    "mediaType": "text/plain",
                },
                {"data": {"n": 1, "big": 9007199254740993}},
                {"text": ""},
            ]
            await task.add_artifact([ParseDict(p, t.Part()) for p in parts], "out")
        else:
            await task.add_artifact(text(said), "out")
        await task.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.task_id and context.context_id
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def main() -> None:
    parser = common.arguments(argparse.ArgumentParser(description=__doc__))
    parser.add_argument("--compat", action="store_true", help="also speak 0.3")
    args = parser.parse_args()
    url = f"http://127.0.0.1:{args.port}/"
    fields = common.card("py-v1")
    fields["supportedInterfaces"] = [
        {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": v}
        for v in (["1.0", "0.3"] if args.compat else ["1.0"])
    ]
    fields["capabilities"]["extendedAgentCard"] = True
    if args.token:
        fields["securitySchemes"] = {
            "bearer": {"httpAuthSecurityScheme": {"scheme": "bearer"}},
            "key": {
                "apiKeySecurityScheme": {"location": "header", "name": "X-API-Key"}
            },
        }
        fields["securityRequirements"] = [
            {"schemes": {n: {}}} for n in ("bearer", "key")
        ]
    card = ParseDict(fields, t.AgentCard())
    extended = ParseDict({**fields, "description": "Extended card."}, t.AgentCard())
    routes: list[BaseRoute] = []
    if args.sign:
        card = common.sign(card, routes)
    handler = DefaultRequestHandler(
        Peer(), InMemoryTaskStore(), card, extended_agent_card=extended
    )
    routes += create_agent_card_routes(card)
    routes += create_jsonrpc_routes(handler, "/", enable_v0_3_compat=args.compat)
    rest = create_rest_routes(handler, enable_v0_3_compat=args.compat)
    routes.append(Mount("/rest", routes=rest))
    app = common.guard(Starlette(routes=routes), args.token)
    uvicorn.run(app, host="127.0.0.1", port=args.port, log_level="warning")


if __name__ == "__main__":
    main()
