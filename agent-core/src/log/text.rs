//! Saves the JSON inside a value as text, so that a huge number or deep nesting cannot make a log
//! unreadable.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// Parses JSON text. Text that is nested too deeply to parse stays a string.
fn parse(text: String) -> Value {
    serde_json::from_str(&text).unwrap_or(Value::String(text))
}

pub(super) mod pending {
    use super::*;
    use crate::{Need, Pending};

    #[derive(Serialize, Deserialize)]
    struct Saved {
        id: String,
        agent: String,
        need: SavedNeed,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        request: Option<String>,
    }

    #[derive(Serialize, Deserialize)]
    #[serde(rename_all = "snake_case")]
    enum SavedNeed {
        Approval { tool: String, arguments: String },
        Question { text: String },
        Result { tool: String, details: String },
    }

    pub(in crate::log) fn serialize<S: Serializer>(
        pending: &Pending,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let Pending { id, agent, need, request, .. } = pending.clone();
        let need = match need {
            Need::Approval { tool, arguments } => {
                SavedNeed::Approval { tool, arguments: arguments.to_string() }
            }
            Need::Question { text } => SavedNeed::Question { text },
            Need::Result { tool, details } => {
                SavedNeed::Result { tool, details: details.to_string() }
            }
        };
        Saved { id, agent, need, request }.serialize(serializer)
    }

    pub(in crate::log) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Box<Pending>, D::Error> {
        let Saved { id, agent, need, request } = Saved::deserialize(deserializer)?;
        let need = match need {
            SavedNeed::Approval { tool, arguments } => approval(tool, arguments),
            SavedNeed::Question { text } => Need::Question { text },
            SavedNeed::Result { tool, details } => Need::Result { tool, details: parse(details) },
        };
        Ok(Box::new(Pending { request, ..Pending::new(id, agent, need) }))
    }

    pub(in crate::log) fn approval(tool: String, arguments: String) -> Need {
        Need::Approval { tool, arguments: parse(arguments) }
    }
}

pub(super) mod output {
    use std::borrow::Cow;

    use super::*;
    use crate::{Media, Output};

    #[derive(Serialize, Deserialize)]
    struct Saved<'a> {
        text: Cow<'a, str>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        data: Option<String>,
        #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
        media: Cow<'a, [Media]>,
    }

    pub(in crate::log) fn serialize<S: Serializer>(
        output: &Output,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let data = output.data.as_ref().map(Value::to_string);
        Saved { text: (&output.text).into(), data, media: (&output.media).into() }
            .serialize(serializer)
    }

    pub(in crate::log) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Output, D::Error> {
        let Saved { text, data, media } = Saved::deserialize(deserializer)?;
        Ok(Output { text: text.into(), data: data.map(parse), media: media.into() })
    }
}
