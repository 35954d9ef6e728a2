//! The schemas for editors.

use agent_core::schema::Schema;
use serde_json::json;

#[test]
fn the_agent_schema_takes_what_the_loader_takes() {
    let schema = Schema::new(&agent_host::agent_schema()).unwrap();
    let good = json!({
        "name": "a", "role": "r", "tools": "a, b", "model": ["fast"], "steps": ["a", {"agent": "b", "input": "x"}],
        "webhooks": [{"name": "w", "url": "https://a.example", "method": "POST"}],
        "memory": {"limit": 5}, "context": {"max_tokens": 100}, "a2a": {"endpoint": "https://a.example"},
    });
    schema.check(&good).unwrap();
    for bad in [
        json!({"memory": {"limt": 5}}),
        json!({"webhooks": [{"name": "w"}]}),
        json!({"type": "robot"}),
    ] {
        assert!(schema.check(&bad).is_err(), "{bad}");
    }
}

#[test]
fn the_project_schema_takes_what_the_loader_takes() {
    let schema = Schema::new(&agent_host::project_schema()).unwrap();
    let good = json!({
        "models": {"default": {"provider": "openai", "model": "m"}, "fake": {"provider": "mock", "rules": [{"reply": "Hi"}]}},
        "databases": {"default": {"postgres_env": "DATABASE_URL"}}, "embedder": {"provider": "local"}, "a2a": {"role": "both"},
    });
    schema.check(&good).unwrap();
    for bad in [json!({"model": {}}), json!({"models": {"default": {"provider": "openai"}}})] {
        assert!(schema.check(&bad).is_err(), "{bad}");
    }
}
