"""Drives this crate's server with the client of a2a-sdk 1.4.1. Usage: client_v1.py URL TOKEN."""

import asyncio
import sys
import uuid

import httpx
from a2a import types as t
from a2a.client import Client, ClientConfig, create_client
from a2a.utils.errors import TaskNotCancelableError, TaskNotFoundError


def request(text: str, task_id: str = "", wait: bool = True) -> t.SendMessageRequest:
    message = t.Message(
        message_id=str(uuid.uuid4()),
        role=t.Role.ROLE_USER,
        parts=[t.Part(text=text)],
        task_id=task_id,
    )
    return t.SendMessageRequest(
        message=message,
        configuration=t.SendMessageConfiguration(return_immediately=not wait),
    )


async def send(
    client: Client, text: str, task_id: str = "", wait: bool = True
) -> t.StreamResponse:
    (reply,) = [
        reply async for reply in client.send_message(request(text, task_id, wait))
    ]
    return reply


def result(task: t.Task) -> str:
    assert task.status.state == t.TaskState.TASK_STATE_COMPLETED, task
    return "".join(part.text for artifact in task.artifacts for part in artifact.parts)


async def check_sending(client: Client) -> None:
    assert result((await send(client, "echo café")).task) == "echo café"
    assert (await send(client, "message hello")).message.parts[0].text == "hello"
    assert (
        await send(client, "fail")
    ).task.status.state == t.TaskState.TASK_STATE_FAILED

    file, link, data = (await send(client, "parts")).task.artifacts[0].parts
    assert (file.raw, file.filename) == (b"\x00\xff\xfe", "a.bin")
    assert link.url == "https://files.example.invalid/a.txt"
    assert data.data.struct_value["n"] == 1

    asked = (await send(client, "ask")).task
    assert asked.status.state == t.TaskState.TASK_STATE_INPUT_REQUIRED
    assert asked.status.message.parts[0].text == "Which colour?"
    assert result((await send(client, "blue", asked.id)).task) == "answer: blue"
    assert (
        len(
            (
                await client.get_task(t.GetTaskRequest(id=asked.id, history_length=2))
            ).history
        )
        == 2
    )

    page = await client.list_tasks(t.ListTasksRequest(page_size=1))
    assert [task.id for task in page.tasks] == [asked.id] and page.next_page_token


async def check_streaming(plain: Client, streaming: Client) -> None:
    events = [event async for event in streaming.send_message(request("stream"))]
    assert events[-1].status_update.status.state == t.TaskState.TASK_STATE_COMPLETED
    assert (
        result(await plain.get_task(t.GetTaskRequest(id=events[0].task.id)))
        == "one twö three 🙂"
    )
    assert sum(event.HasField("artifact_update") for event in events) >= 3

    slow = (await send(plain, "slow", wait=False)).task
    watched = streaming.subscribe(t.SubscribeToTaskRequest(id=slow.id))
    assert (await anext(watched)).task.id == slow.id
    assert (
        await plain.cancel_task(t.CancelTaskRequest(id=slow.id))
    ).status.state == t.TaskState.TASK_STATE_CANCELED
    assert [event async for event in watched][
        -1
    ].status_update.status.state == t.TaskState.TASK_STATE_CANCELED

    for task_id, error in [
        (slow.id, TaskNotCancelableError),
        ("none", TaskNotFoundError),
    ]:
        try:
            await plain.cancel_task(t.CancelTaskRequest(id=task_id))
        except error:
            continue
        raise AssertionError(f"expected {error}")


async def main(url: str, token: str) -> None:
    async with httpx.AsyncClient(
        headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=30
    ) as http:
        plain = await create_client(
            url, ClientConfig(httpx_client=http, streaming=False)
        )
        await check_sending(plain)
        await check_streaming(
            plain, await create_client(url, ClientConfig(httpx_client=http))
        )
    print("passed")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
