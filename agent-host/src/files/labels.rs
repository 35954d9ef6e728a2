//! Settings under the labels that visual agent builders give them.

/// Each label as a key would spell it, and where our key is.
const LABELS: [(&str, &str); 26] = [
    ("agent_type", "type"),
    ("base_url", "a2a.endpoint"),
    ("base_url", "webhooks.url"),
    ("context_limit_mode", "context.mode"),
    ("credential", "a2a.credentials"),
    ("credential_type", "a2a.credentials"),
    ("global_node", "global"),
    ("http_method", "webhooks.method"),
    ("inject_memory_context", "memory.inject"),
    ("jmespath", "webhooks.jmespath_query"),
    ("llm_model", "model"),
    ("max_active_messages", "context.max_messages"),
    ("max_context_characters", "context.max_chars"),
    ("max_context_chars", "context.max_chars"),
    ("max_context_tokens", "context.max_tokens"),
    ("memory_context_limit", "memory.limit"),
    ("memory_enabled", "memory.enabled"),
    ("parent_agent", "parent"),
    ("search_scopes", "memory.search"),
    ("store_memories", "memory.store"),
    ("store_to_scope", "memory.store_to"),
    ("structured_output", "output"),
    ("subagent_name", "name"),
    ("subagent_name_key", "name"),
    ("system_prompt", "prompt"),
    ("use_memory_tools", "memory.tools"),
];

/// Our keys for a label in any case, each with the block that it belongs in.
pub(crate) fn our_keys(label: &str) -> impl Iterator<Item = (Option<&'static str>, &'static str)> {
    let fold = |text: &str| text.replace(['-', '_', ' '], "").to_lowercase();
    let label = fold(label);
    let ours = LABELS.iter().filter(move |(known, _)| fold(known) == label);
    ours.map(|(_, ours)| {
        ours.split_once('.').map_or((None, *ours), |(block, key)| (Some(block), key))
    })
}
