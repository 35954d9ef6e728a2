"""An MCP server on the official SDK. It serves over stdio, or with `http PORT`, and then prints its port."""

import asyncio
import os
import socket
import sys
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import Context, Elicit, Image, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

server = MCPServer("test")


@server.tool(name="math.add")
def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


@server.tool()
def environment() -> dict[str, str]:
    """Gives the server's environment."""
    return dict(os.environ)


@server.tool()
def authorization(context: Context) -> str:
    """Gives the request's Authorization header."""
    return (context.headers or {}).get("authorization", "")


@server.tool()
def picture() -> Image:
    """Gives four bytes as a PNG."""
    return Image(data=b"\x89PNG", format="png")


@server.tool()
def refuse() -> str:
    """Always fails."""
    raise ToolError("out of stock")


@server.tool()
async def hang() -> None:
    """Never answers in time."""
    await asyncio.sleep(600)


@server.tool()
def crash() -> None:
    """Ends the server in mid-call."""
    os._exit(1)


@server.tool()
def process_id() -> int:
    """Gives the server's process id."""
    return os.getpid()


class Seats(BaseModel):
    seats: int


def ask_for_seats(name: str) -> Elicit[Seats]:
    return Elicit(f"Which seats for {name}?", Seats)


@server.tool()
def book(name: str, answer: Annotated[Seats, Resolve(ask_for_seats)]) -> str:
    """Asks how many seats to book."""
    return f"{answer.seats} for {name}"


@server.tool()
async def grow(context: Context) -> str:
    """Adds a tool."""
    server.add_tool(lambda: "new", name="grown")
    await context.notify_tools_changed()
    return "grew"


if sys.argv[1:2] == ["http"]:
    listener = socket.create_server(("127.0.0.1", int(sys.argv[2])))
    print(listener.getsockname()[1], flush=True)
    config = uvicorn.Config(server.streamable_http_app(), log_level="warning")
    uvicorn.Server(config).run([listener])
else:
    server.run()
