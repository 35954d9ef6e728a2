//! The trimmers, and how each is timed.

use std::hint::black_box;
use std::time::Duration;

use agent_context::{
    Counter, Encoding, History, Limit, Message, Role, Trimmer, Visibility, Window,
};
use agent_core::BoxError;
use benches::timed;
use serde::{Deserialize, Serialize};

use crate::json::{self, Format};
use crate::workload::Job;

/// Text for start-up that has nothing to do with the chats.
pub(crate) const UNRELATED: &str = include_str!("chart.rs");

/// A trimmer that keeps nothing between calls takes as long for every turn, so a few are enough.
pub(crate) const STATELESS_TURNS: usize = 3;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Contender {
    Ours,
    OursListed,
    OursHiding,
    OursEstimate,
    NewestFirst,
    TrimJson(Format),
    CheckJson(Format),
    #[cfg(feature = "peers")]
    RigExact,
    #[cfg(feature = "peers")]
    RigEstimate,
}

impl Contender {
    pub(crate) const ALL: &[Self] = &[
        Self::Ours,
        Self::OursListed,
        Self::OursHiding,
        Self::OursEstimate,
        Self::NewestFirst,
        #[cfg(feature = "peers")]
        Self::RigExact,
        #[cfg(feature = "peers")]
        Self::RigEstimate,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Ours => "agent-context",
            Self::OursListed => "agent-context, messages listed",
            Self::OursHiding => "agent-context, visibility on",
            Self::OursEstimate => "agent-context, bytes / 4",
            Self::NewestFirst => "newest first, tiktoken-rs",
            Self::TrimJson(_) => "trim_json",
            Self::CheckJson(_) => "serde_json",
            #[cfg(feature = "peers")]
            Self::RigExact => "rig-memory, tiktoken-rs",
            #[cfg(feature = "peers")]
            Self::RigEstimate => "rig-memory, bytes / 4",
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Sample {
    pub(crate) start_up: Duration,
    pub(crate) first: Duration,
    /// For one added turn: our mean over all of them, or the median of a stateless trimmer's few.
    pub(crate) next: Duration,
    pub(crate) kept: usize,
}

pub(crate) fn sample(job: &Job) -> Result<Sample, BoxError> {
    if job.avx2 && !agent_context::simd::limit_to_avx2() {
        return Err("--avx2 needs a processor with AVX2".into());
    }
    let trimmer = Trimmer::new(Limit::Tokens(job.tokens));
    match job.contender {
        Contender::Ours => ours(job.build(), &trimmer, |window| window.len()),
        Contender::OursListed => ours(job.build(), &trimmer, |window| {
            black_box(window.messages().collect::<Vec<_>>()).len()
        }),
        Contender::OursHiding => {
            // Hiding calls is the dearest setting: each result is still counted, and is copied as well.
            let visibility = Visibility::default().hidden_senders(["critic"]).hide_tool_calls();
            let (mut history, mut later) = job.build();
            let all = history.iter_mut().chain(later.iter_mut().flatten());
            for (count, reply) in all.filter(|message| message.role == Role::Assistant).enumerate()
            {
                reply.sender = Some(if count % 10 == 0 { "critic" } else { "support" }.into());
            }
            ours((history, later), &trimmer.visibility(visibility), |window| window.len())
        }
        Contender::OursEstimate => {
            // With next to nothing to count, this is the trimmer's own share of the time.
            let estimate = Counter::custom(|text| text.len().div_ceil(4));
            ours(job.build(), &trimmer.counter(estimate), |window| window.len())
        }
        Contender::NewestFirst => Ok(newest_first(job)),
        Contender::TrimJson(format) => json::sample(job, format, true),
        Contender::CheckJson(format) => json::sample(job, format, false),
        #[cfg(feature = "peers")]
        Contender::RigExact => crate::rig::exact(job),
        #[cfg(feature = "peers")]
        Contender::RigEstimate => crate::rig::estimate(job),
    }
}

fn ours(
    (messages, later): (Vec<Message>, Vec<Vec<Message>>),
    trimmer: &Trimmer,
    read: fn(Window<'_>) -> usize,
) -> Result<Sample, BoxError> {
    let (_, start_up) = timed(|| Encoding::O200kBase.count(UNRELATED));
    let mut history = History::default();
    let mut add_and_trim = |messages| {
        history.extend(messages);
        trimmer.trim(&history).map(read)
    };
    let (kept, first) = timed(|| add_and_trim(messages));
    let turns = u32::try_from(later.len())?;
    let (last, all) =
        timed(|| later.into_iter().try_fold(0, |_, turn| black_box(add_and_trim(turn))));
    last?;
    Ok(Sample { start_up, first, next: all / turns, kept: kept? })
}

pub(crate) fn tiktoken(text: &str) -> usize {
    tiktoken_rs::o200k_base_singleton().count_ordinary(text)
}

/// The least that an exact trim can do: count from the end until the limit is reached. It mends no pairs.
fn newest_first(job: &Job) -> Sample {
    let cost = |message: &Message| {
        let calls = message.tool_calls.iter();
        let calls = calls.map(|call| 3 + tiktoken(&call.name) + tiktoken(&call.arguments));
        4 + tiktoken(&message.text()) + calls.sum::<usize>()
    };
    let trim = |history: &[Message]| {
        let mut spent = 3 + cost(&history[0]);
        let fitting = history[1..].iter().rev().take_while(|message| {
            spent += cost(message);
            spent <= job.tokens
        });
        1 + fitting.count()
    };
    let (mut history, later) = job.build();
    let (_, start_up) = timed(|| tiktoken(UNRELATED));
    let (kept, first) = timed(|| trim(&history));
    let next = later.into_iter().take(STATELESS_TURNS).map(|turn| {
        history.extend(turn);
        timed(|| trim(&history)).1
    });
    Sample { start_up, first, next: benches::median(next), kept }
}
