"""An echo agent on the official Python SDK, for `cargo bench --bench a2a`: a2a_server.py PORT TOKEN."""

import os
import sys

# The SDK's documented switch for its OpenTelemetry spans. It is read on import.
os.environ["OTEL_INSTRUMENTATION_A2A_SDK_ENABLED"] = "false"

import uvicorn
from a2a.helpers.proto_helpers import new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard, Part
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.types import Receive, Scope, Send


class Echo(AgentExecutor):  # type: ignore[misc]
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work()
        await task.add_artifact([Part(text=context.get_user_input())], "answer")
        await task.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def main(port: str, token: str) -> None:
    url = f"http://127.0.0.1:{port}/"
    card = AgentCard(
        name="echo",
        description="Repeats.",
        version="1",
        supported_interfaces=[
            {"url": url, "protocol_binding": "JSONRPC", "protocol_version": "1.0"}
        ],
        capabilities={"streaming": True},
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[{"id": "e", "name": "Echo", "description": "Repeats.", "tags": ["e"]}],
    )
    handler = DefaultRequestHandler(Echo(), InMemoryTaskStore(), card)
    routes = Starlette(routes=create_jsonrpc_routes(handler, "/"))
    credential = (b"authorization", f"Bearer {token}".encode())

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        allowed = credential in scope["headers"]
        await (routes if allowed else Response(status_code=401))(scope, receive, send)

    uvicorn.run(
        app,
        host="127.0.0.1",
        port=int(port),
        loop="uvloop",
        http="httptools",
        lifespan="off",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
