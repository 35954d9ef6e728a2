//! What the customer says, and what the scripted model answers.

use agent_core::testing::ScriptedModel;
use serde_json::json;

/// Two conversations, each with its name and the customer's lines.
pub(crate) const CUSTOMER: &[(&str, &[&str])] = &[
    (
        "monday",
        &[
            "Where are my orders A-1042 and A-1077?",
            "When will the courier bring A-1077?",
            "The boots are too small, as I wear size 43. Can I return them?",
            "Please start the return of A-1042 and send me the label.",
        ],
    ),
    ("friday", &["I want new boots. Which size do I wear?"]),
];

pub(crate) fn model() -> ScriptedModel {
    ScriptedModel::new()
        .calls(["A-1042", "A-1077"].map(|id| ("order-status", json!({"order_id": id}))))
        .say("Your hiking boots have been delivered, and your wool socks are on their way.")
        .call("courier", json!({"task": "When will the parcel for order A-1077 arrive?"}))
        .say("The socks arrive tomorrow between 9 and 12.")
        .call("policies", json!({"query": "return shoes"}))
        .say("Yes. You can return unworn shoes free of charge within 30 days.")
        .call("start-return", json!({"order_id": "A-1042"}))
        .call("return_label", json!({"return_id": "R-A-1042"}))
        .say("Return R-A-1042 has started, and the label is on its way by WhatsApp.")
        .say("You told me that you wear size 43.")
}
