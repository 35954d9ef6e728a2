//! One user's side of a conversation, played as a careful application would: after any failure it
//! reads the store, and goes on from what is there.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use agent_core::{
    Caller, Decision, Error, EventKind, Message, Outcome, Role, Run, RunError, Subagent,
    ThreadStore, error_chain,
};

use crate::desk::{Desk, Replica};
use crate::doomed::Job;
use crate::marks::Tag;
use crate::plan::{Step, Stop, TURNS, Trouble};
use crate::wave::{Seen, Wave};

/// A turn's own trouble fails it twice at most. The rest is for timeouts on a busy machine.
const MOST_FAILURES: usize = 8;
const FIRST_WAIT_WHEN_BUSY: Duration = Duration::from_millis(50);
const LONGEST_WAIT_WHEN_BUSY: Duration = Duration::from_secs(1);

/// What the libraries told the application, to be held against what they stored.
pub(crate) struct Account {
    pub(crate) first: Tag,
    /// The history that each run gave back.
    pub(crate) acknowledged: Vec<Vec<Message>>,
    /// The turns for which a run returned an answer.
    pub(crate) answered: Vec<Tag>,
    finished_turns: usize,
}

impl Account {
    pub(crate) fn is_complete(&self) -> bool {
        self.finished_turns == TURNS
    }
}

pub(crate) async fn hold(desk: Arc<Desk>, wave: Arc<Wave>, first: Tag) -> Account {
    let mut account =
        Account { first, acknowledged: Vec::new(), answered: Vec::new(), finished_turns: 0 };
    for tag in (0..TURNS).map(|turn| first.at(turn)) {
        let turn = Turn { desk: &desk, wave: &wave, step: wave.plan.step(tag), tag };
        if !turn.finish(&mut account).await {
            break;
        }
        account.finished_turns += 1;
    }
    account
}

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(crate) enum Move {
    Ask,
    /// The pending call with this id.
    Approve(String),
    Retry,
}

impl Move {
    pub(crate) fn prepare(&self, replica: &Replica, caller: Caller, tag: Tag) -> Run {
        let run = match self {
            Self::Ask => replica.agent.run(caller, tag.question()),
            Self::Approve(id) => replica.agent.resume(caller, [Decision::approve(id)]),
            Self::Retry => replica.agent.retry(caller),
        };
        run.store(replica.memories.clone())
    }
}

/// `None` for a run that was dropped, or was in a process of its own.
type Ending = Option<Result<Outcome, RunError>>;

struct Turn<'a> {
    desk: &'a Desk,
    wave: &'a Wave,
    step: &'a Step,
    tag: Tag,
}

impl Turn<'_> {
    /// Whether the turn came to its answer.
    async fn finish(&self, account: &mut Account) -> bool {
        let (mut next, mut failures, mut wait) = (Move::Ask, 0, FIRST_WAIT_WHEN_BUSY);
        while failures < MOST_FAILURES {
            let endings = self.make(next).await;
            let mut is_busy = true;
            for ending in endings {
                is_busy &= matches!(&ending, Some(Err(failed)) if failed.error.is_conflict());
                match ending {
                    Some(Ok(outcome)) => self.accept(outcome, account),
                    Some(Err(failed)) => {
                        failures += usize::from(!failed.error.is_conflict());
                        self.accept_failure(failed, account);
                    }
                    None => {}
                }
            }
            if account.answered.contains(&self.tag) {
                return true;
            }
            if is_busy {
                tokio::time::sleep(wait).await;
                wait = (wait * 2).min(LONGEST_WAIT_WHEN_BUSY);
            }
            match self.next_move().await {
                Some(found) => next = found,
                None => return true,
            }
        }
        false
    }

    /// `None` if the store has the answer, as it may after a run that was stopped at its very end.
    async fn next_move(&self) -> Option<Move> {
        let history = self.desk.replica().memories.history(&self.tag.key()).await.unwrap();
        let has = |role, text: String| {
            history.iter().any(|it| it.role == role && it.text() == text && !it.cut)
        };
        match history.pending().pop() {
            Some(pending) => Some(Move::Approve(pending.id)),
            None if has(Role::Assistant, self.tag.answer()) => None,
            None if has(Role::User, self.tag.question()) => Some(Move::Retry),
            None => Some(Move::Ask),
        }
    }

    async fn make(&self, next: Move) -> Vec<Ending> {
        if let Move::Approve(_) = next {
            self.wave.ledger().approved.insert(self.tag);
        }
        let trouble = self.step.trouble.filter(|_| !self.step.cue.is_cancelled());
        if let Some(kill @ Trouble::StopDuring(_, Stop::Kill)) = trouble {
            let (site, streamed) = (self.desk.site.clone(), self.step.streamed);
            if (Job { site, tag: self.tag, next, streamed })
                .play_until(&self.step.cue)
                .await
                .unwrap()
            {
                self.wave.saw(Seen::Trouble(kill));
            }
            return vec![None];
        }
        let run =
            || self.run(next.prepare(self.desk.replica(), self.desk.caller(self.tag), self.tag));
        match next {
            Move::Ask => vec![run().await],
            Move::Retry => {
                let ending = run().await;
                if matches!(ending, Some(Ok(_))) {
                    self.wave.saw(Seen::FailedTurnRetried);
                }
                vec![ending]
            }
            Move::Approve(_) => {
                let endings = tokio::join!(run(), run());
                match &endings {
                    (Some(Ok(_)), Some(Ok(_))) => {
                        self.wave.wrong(self.tag, "both approvals went through")
                    }
                    (Some(Ok(_)), Some(Err(lost))) | (Some(Err(lost)), Some(Ok(_)))
                        if lost.error.is_conflict() =>
                    {
                        self.wave.saw(Seen::SecondApprovalRefused);
                    }
                    _ => {}
                }
                vec![endings.0, endings.1]
            }
        }
    }

    /// Plays the run, and stops it if the cue comes meanwhile.
    async fn run(&self, run: Run) -> Ending {
        let cue = &self.step.cue;
        {
            let mut ledger = self.wave.ledger();
            ledger.runs += 1;
            ledger.most_runs_at_once = ledger.most_runs_at_once.max(self.desk.runs_alive());
        }
        let trouble = self.step.trouble.filter(|_| !cue.is_cancelled());
        let ending = match trouble.and_then(Trouble::stop) {
            Some(Stop::Cancel) => Some(self.follow(run.cancel_on(cue)).await),
            Some(Stop::Drop) => cue.run_until_cancelled(self.follow(run)).await,
            Some(Stop::Kill) | None => Some(self.follow(run).await),
        };
        if let None | Some(Err(RunError { error: Error::Cancelled, .. })) = ending {
            match trouble.filter(|trouble| trouble.stop().is_some()) {
                Some(trouble) => self.wave.saw(Seen::Trouble(trouble)),
                None => self.wave.wrong(self.tag, "a run was cancelled, but not by its caller"),
            }
        }
        ending
    }

    async fn follow(&self, run: Run) -> Result<Outcome, RunError> {
        if !self.step.streamed {
            return run.await;
        }
        let mut stream = run.stream();
        let (mut said, mut count) = (HashMap::<_, String>::new(), 0);
        while let Some(event) = stream.next().await {
            self.wave.inspect(self.tag, "an event", &format!("{event:?}"));
            match event.kind {
                // A leak may be spread over several pieces.
                EventKind::Text { text } => {
                    let said = said.entry(event.turn).or_default();
                    said.push_str(&text);
                    self.wave.inspect(self.tag, "streamed text", said);
                }
                EventKind::Trimmed(_) => self.wave.saw(Seen::HistoryTrimmed),
                _ => {}
            }
            count += 1;
            if matches!(self.step.trouble, Some(Trouble::StopAtEvent(_)))
                && count == self.step.last_event
            {
                self.step.cue.cancel();
            }
        }
        stream.finish().await
    }

    fn accept(&self, outcome: Outcome, account: &mut Account) {
        self.wave.inspect(self.tag, "an outcome", &format!("{outcome:?}"));
        match outcome.output() {
            Some(output) if output.text == self.tag.answer() => account.answered.push(self.tag),
            Some(output) => self.wave.wrong(self.tag, format_args!("the answer is {output:?}")),
            None => {}
        }
        account.acknowledged.push(outcome.history.into_messages());
    }

    fn accept_failure(&self, failed: RunError, account: &mut Account) {
        let shown = format!("{} {failed:?} {:?}", error_chain(&failed), failed.history);
        self.wave.inspect(self.tag, "an error", &shown);
        match failed.error {
            Error::Model(_) | Error::Cancelled | Error::Busy | Error::NotPending => {}
            // A dropped run may still store its answer or its pause after the store was read.
            Error::Invalid(_) if self.step.trouble.and_then(Trouble::stop) == Some(Stop::Drop) => {}
            error => {
                return self.wave.wrong(self.tag, format_args!("no fault explains this: {error}"));
            }
        }
        // The errors that close a failed round last only until it is continued.
        let mut messages = failed.history.into_messages();
        let round = messages.iter().rposition(|it| it.role != Role::Tool).unwrap_or(0);
        let closing = messages.iter().skip(round).position(|it| it.is_error);
        messages.truncate(closing.map_or(usize::MAX, |closing| round + closing));
        account.acknowledged.push(messages);
    }
}
