//! OpenAI-compatible and Anthropic models, and embedders, for subagents.
