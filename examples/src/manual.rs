//! Compiles and runs the Rust in the README and the manual, as doctests.

macro_rules! pages {
    ($($name:ident: $path:literal),* $(,)?) => {
        $(#[doc = include_str!(concat!("../../", $path))] mod $name {})*
    };
}

pages! {
    readme: "README.md",
    a2a_server: "docs/a2a-server.md",
    a2a: "docs/a2a.md",
    agent_files: "docs/agent-files.md",
    agents: "docs/agents.md",
    approvals: "docs/approvals.md",
    compaction: "docs/compaction.md",
    context: "docs/context.md",
    conversations: "docs/conversations.md",
    knowledge: "docs/knowledge.md",
    mcp: "docs/mcp.md",
    memory: "docs/memory.md",
    middleware: "docs/middleware.md",
    models: "docs/models.md",
    openapi: "docs/openapi.md",
    production: "docs/production.md",
    recovery: "docs/recovery.md",
    runs: "docs/runs.md",
    stores: "docs/stores.md",
    tokens: "docs/tokens.md",
    tools: "docs/tools.md",
    trimming: "docs/trimming.md",
    webhooks: "docs/webhooks.md",
    whatsapp: "docs/whatsapp.md",
}
