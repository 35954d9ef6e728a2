//! Webhook, knowledge-base, WhatsApp and MCP tools for subagents.
