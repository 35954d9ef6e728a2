"""Drives this crate's server with the client of a2a-sdk 0.3.26. Usage: client_v03.py URL TOKEN."""

import asyncio
import sys
import uuid

import httpx
from a2a import types as t
from a2a.client import Client, ClientConfig, ClientFactory


def message(text: str, task_id: str | None = None) -> t.Message:
    parts = [t.Part(root=t.TextPart(text=text))]
    return t.Message(
        message_id=str(uuid.uuid4()), role=t.Role.user, parts=parts, task_id=task_id
    )


async def send(client: Client, text: str, task_id: str | None = None) -> t.Task:
    last = [event async for event in client.send_message(message(text, task_id))][-1]
    assert isinstance(last, tuple), last
    return last[0]


def result(task: t.Task) -> str:
    assert task.status.state == t.TaskState.completed and task.artifacts, task
    parts = [part.root for artifact in task.artifacts for part in artifact.parts]
    return "".join(part.text for part in parts if isinstance(part, t.TextPart))


async def check(client: Client) -> None:
    assert result(await send(client, "echo café")) == "echo café"
    assert result(await send(client, "stream")) == "one twö three 🙂"
    assert (await send(client, "fail")).status.state == t.TaskState.failed

    artifacts = (await send(client, "parts")).artifacts
    assert artifacts and [part.root.kind for part in artifacts[0].parts] == [
        "file",
        "file",
        "data",
    ]

    asked = await send(client, "ask")
    assert asked.status.state == t.TaskState.input_required
    assert result(await send(client, "blue", asked.id)) == "answer: blue"
    assert (
        result(await client.get_task(t.TaskQueryParams(id=asked.id))) == "answer: blue"
    )

    asked = await send(client, "ask")
    assert (
        await client.cancel_task(t.TaskIdParams(id=asked.id))
    ).status.state == t.TaskState.canceled


async def main(url: str, token: str) -> None:
    async with httpx.AsyncClient(
        headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=30
    ) as http:
        for streaming in (False, True):
            await check(
                await ClientFactory.connect(
                    url, ClientConfig(httpx_client=http, streaming=streaming)
                )
            )
    print("passed")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
