// An MCP server on the official TypeScript SDK. It serves over stdio, or with `http PORT`, and then prints its port.

import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { UrlElicitationRequiredError } from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";

const say = (text) => ({ content: [{ type: "text", text }] });
let bookings = 0;

function build() {
  const server = new McpServer({ name: "test", version: "1" });
  const tool = (name, inputSchema, work) => server.registerTool(name, { inputSchema }, work);

  tool("add", { a: z.number(), b: z.number() }, ({ a, b }) => say(String(a + b)));
  tool("tag", { name: z.string().regex(/^[\w-.]+$/) }, ({ name }) => say(`tagged ${name}`));
  tool("orders", {}, () => ({ ...say("Found 2 orders."), structuredContent: { orders: ["A-1", "A-2"] } }));
  tool("grow", {}, () => {
    tool("grown", {}, () => say("new"));
    return say("grew");
  });
  tool("private", {}, () => {
    const url = "https://shop.example/sign-in?state=7";
    throw new UrlElicitationRequiredError([{ mode: "url", elicitationId: "7", url, message: "Sign in first." }]);
  });
  tool("nap", { ms: z.number() }, ({ ms }) => new Promise((done) => setTimeout(() => done(say("awake")), ms)));
  tool("book", { name: z.string() }, async ({ name }, { requestId }) => {
    const attempt = ++bookings;
    const properties = { seats: { type: "integer", minimum: 1 }, side: { type: "string", enum: ["window", "aisle"] } };
    const question = { message: `Which seats for ${name}?`, requestedSchema: { type: "object", properties, required: ["seats"] } };
    const { action, content } = await server.server.elicitInput(question, { relatedRequestId: requestId });
    return say(`attempt ${attempt}: ${action} ${content?.seats} ${content?.side}`);
  });
  tool("survey", {}, async () => {
    const meal = { type: "string", oneOf: [{ const: "m1", title: "Vegetarian" }, { const: "m2", title: "Fish" }] };
    const properties = { meal, note: { type: "string" } };
    const { action, content } = await server.server.elicitInput({ message: "Any wishes?", requestedSchema: { type: "object", properties } });
    return say(`${action} ${JSON.stringify(content)}`);
  });
  return server;
}

if (process.argv[2] === "http") {
  const sessions = new Map();
  const listener = createServer(async (request, response) => {
    // A transport that was never initialised answers an unknown session, as after a restart.
    let transport = sessions.get(request.headers["mcp-session-id"]);
    if (!transport) {
      transport = new StreamableHTTPServerTransport({
        sessionIdGenerator: randomUUID,
        onsessioninitialized: (id) => sessions.set(id, transport),
      });
      await build().connect(transport);
    }
    await transport.handleRequest(request, response);
  });
  listener.listen(Number(process.argv[3]), "127.0.0.1", () => console.log(listener.address().port));
} else {
  await build().connect(new StdioServerTransport());
}
