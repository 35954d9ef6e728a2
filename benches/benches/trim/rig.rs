//! rig-memory's token window.
//!
//! What is timed is `MemoryPolicy::apply_with_demoted`, which leaves the dropped messages to its caller.
//! Converting to rig's messages, copying the history that each call consumes, and freeing it are not.

use agent_core::{BoxError, Message, Role};
use benches::{median, timed};
use rig_core::message::{
    AssistantContent, CallId, Message as RigMessage, ToolName, ToolResultContent, UserContent,
};
use rig_memory::{HeuristicTokenCounter, MemoryPolicy, TokenCounter, TokenWindowMemory};

use crate::contenders::{STATELESS_TURNS, Sample, UNRELATED, tiktoken};
use crate::workload::Job;

pub(crate) fn exact(job: &Job) -> Result<Sample, BoxError> {
    sample(job, |message: &RigMessage| {
        4 + match message {
            RigMessage::System { content } => tiktoken(content),
            RigMessage::User { content } => content.iter().map(user_tokens).sum(),
            RigMessage::Assistant(reply) => reply.content.iter().map(reply_tokens).sum(),
        }
    })
}

pub(crate) fn estimate(job: &Job) -> Result<Sample, BoxError> {
    sample(job, HeuristicTokenCounter::default())
}

fn sample(job: &Job, counter: impl TokenCounter + 'static) -> Result<Sample, BoxError> {
    let convert_all =
        |messages: &[Message]| messages.iter().map(convert).collect::<Result<Vec<_>, _>>();
    let (history, later) = job.build();
    let mut history = convert_all(&history)?;
    let (_, start_up) = timed(|| counter.count(&RigMessage::user(UNRELATED)));
    let policy = TokenWindowMemory::new(job.tokens, counter);
    let trim = |history: &[RigMessage]| {
        let copy = history.to_vec();
        let (split, time) = timed(|| policy.apply_with_demoted(copy));
        (split.map(|(window, _dropped)| window), time)
    };

    let (window, first) = trim(&history);
    let mut next = Vec::new();
    for turn in later.iter().take(STATELESS_TURNS) {
        history.extend(convert_all(turn)?);
        next.push(trim(&history).1);
    }
    Ok(Sample { start_up, first, next: median(next), kept: window?.len() })
}

fn user_tokens(content: &UserContent) -> usize {
    match content {
        UserContent::Text(text) => tiktoken(&text.text),
        UserContent::ToolResult(result) => {
            let texts = result.content.iter().filter_map(ToolResultContent::as_text);
            texts.map(tiktoken).sum()
        }
        _ => 0,
    }
}

fn reply_tokens(content: &AssistantContent) -> usize {
    match content {
        AssistantContent::Text(text) => tiktoken(&text.text),
        AssistantContent::ToolCall(call) => {
            let arguments = serde_json::to_string(&call.function.arguments).unwrap_or_default();
            3 + tiktoken(&call.function.name) + tiktoken(&arguments)
        }
        _ => 0,
    }
}

fn convert(message: &Message) -> Result<RigMessage, BoxError> {
    let text = message.text();
    Ok(match message.role {
        Role::System | Role::Developer => RigMessage::system(text),
        Role::User => RigMessage::user(text),
        Role::Tool => {
            let id = CallId::from_wire(message.tool_call_id.as_deref().unwrap_or_default());
            RigMessage::tool_result(id, ToolName::new("tool")?, text)
        }
        Role::Assistant => {
            let mut content =
                Vec::from_iter((!text.is_empty()).then(|| AssistantContent::text(text)));
            for call in &message.tool_calls {
                let arguments = call.arguments.as_str().into();
                content.push(AssistantContent::tool_call(
                    &call.id,
                    ToolName::new(&call.name)?,
                    arguments,
                ));
            }
            content.into()
        }
    })
}
