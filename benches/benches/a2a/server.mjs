// An echo agent on the official JavaScript SDK. It is given to `node --eval`, with a port and a token.
import express from 'express';
import { AgentCard, TaskState } from '@a2a-js/sdk';
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from '@a2a-js/sdk/server';
import { UserBuilder, jsonRpcHandler } from '@a2a-js/sdk/server/express';

const [port, token] = process.argv.slice(1);
const status = (state) => ({ state, timestamp: new Date().toISOString() });

const echo = {
  async execute({ taskId, contextId, userMessage }, bus) {
    const submitted = status(TaskState.TASK_STATE_SUBMITTED);
    bus.publish(AgentEvent.task({ id: taskId, contextId, status: submitted, history: [userMessage], artifacts: [] }));
    bus.publish(AgentEvent.statusUpdate({ taskId, contextId, status: status(TaskState.TASK_STATE_WORKING) }));
    const artifact = { artifactId: 'answer', name: '', description: '', parts: userMessage.parts };
    bus.publish(AgentEvent.artifactUpdate({ taskId, contextId, artifact, lastChunk: true }));
    bus.publish(AgentEvent.statusUpdate({ taskId, contextId, status: status(TaskState.TASK_STATE_COMPLETED) }));
  },
  async cancelTask() {},
};

const supportedInterfaces = [{ url: `http://127.0.0.1:${port}/`, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }];
const card = AgentCard.fromJSON({ name: 'echo', supportedInterfaces });
const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), echo);
express()
  .disable('etag')
  .disable('x-powered-by')
  .use((req, res, next) => (req.headers.authorization === `Bearer ${token}` ? next() : res.sendStatus(401)))
  .use(jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication }))
  .listen(Number(port), '127.0.0.1');
