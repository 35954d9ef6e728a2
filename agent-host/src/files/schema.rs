//! JSON Schemas for editors, made from the types that read the files.

use agent_core::agents::AssistantSettings;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::agent::{AssistantKeys, CommonKeys, PipelineKeys, RefinerKeys, RemoteKeys};
use super::project::ProjectKeys;
use super::tools::ToolKeys;

/// The front matter of an agent file.
#[derive(JsonSchema)]
#[schemars(title = "Agent file")]
#[expect(dead_code, reason = "only its schema is used")]
struct FrontMatter {
    #[serde(flatten)]
    common: CommonKeys,
    #[serde(flatten)]
    settings: AssistantSettings,
    #[serde(flatten)]
    assistant: AssistantKeys,
    #[serde(flatten)]
    tools: ToolKeys,
    #[serde(flatten)]
    pipeline: PipelineKeys,
    #[serde(flatten)]
    refiner: RefinerKeys,
    #[serde(flatten)]
    remote: RemoteKeys,
}

/// The JSON Schema of an agent file's front matter.
pub fn agent_schema() -> Value {
    let mut schema = schema::<FrontMatter>();
    schema["properties"]["instructions"]["type"] = serde_json::json!(["array", "string"]);
    schema
}

/// The JSON Schema of `agents.toml`.
pub fn project_schema() -> Value {
    let mut schema = schema::<ProjectKeys>();
    let own_keys = [
        (
            "fallback",
            "The profile that is asked when this one is down, rate-limited or overloaded.",
        ),
        ("tokenizer", "A Hugging Face tokenizer.json, for exact token counts."),
    ];
    for profile in ["ModelSettings", "MockSettings"] {
        for (key, description) in own_keys {
            schema["definitions"][profile]["properties"][key] =
                serde_json::json!({"type": "string", "description": description});
        }
    }
    schema
}

/// Draft 7 is the newest that YAML and TOML editors all read.
fn schema<T: JsonSchema>() -> Value {
    SchemaSettings::draft07().into_generator().into_root_schema_for::<T>().to_value()
}
