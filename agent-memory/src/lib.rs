//! Scoped long-term memory and conversation stores for subagents.
