//! Work that is not repeated when its turn goes on after a pause, a crash or a failure.

use std::error::Error;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::scope::Paused;
use crate::log::{Entry, Phase, Safety};
use crate::{BoxError, Context, PublicError};

/// Work that happens once.
impl Context {
    /// Runs `work` at most once, even if the turn is continued after a pause, a crash or a failure.
    ///
    /// The first time, this awaits `work` and records its result. When the turn is continued, it
    /// returns the recorded result. Work that itself paused is awaited again.
    ///
    /// `name` identifies the work within the turn or the tool call. If you use one name several
    /// times, as in a loop, the uses are matched in order. The result is saved, so secrets and
    /// whatever a [text filter](crate::Middleware::text_filter) matches are masked in it, the first
    /// time too. Look up such a value outside `once`.
    ///
    /// # Errors
    ///
    /// Returns the error of `work`, which is recorded too. If a crash or a stop cut the work off,
    /// it is not run again, and the error says that its outcome is unknown. If a mask does not fit
    /// the result's type, as with a number, the result is returned unmasked the first time, and a
    /// continued turn gets an error that says that the work has taken effect.
    pub async fn once<T>(
        &self,
        name: &str,
        work: impl Future<Output = Result<T, BoxError>>,
    ) -> Result<T, BoxError>
    where
        T: Serialize + DeserializeOwned,
    {
        self.recorded(name, Safety::default(), work).await
    }

    /// Like [`Context::once`], for work that is safe to repeat. The work is awaited again if it was
    /// cut off, or if its error was what failed the turn.
    ///
    /// # Errors
    ///
    /// Returns the error of `work`.
    pub async fn once_idempotent<T>(
        &self,
        name: &str,
        work: impl Future<Output = Result<T, BoxError>>,
    ) -> Result<T, BoxError>
    where
        T: Serialize + DeserializeOwned,
    {
        self.recorded(name, Safety { idempotent: true, ..Safety::default() }, work).await
    }

    async fn recorded<T>(
        &self,
        name: &str,
        safety: Safety,
        work: impl Future<Output = Result<T, BoxError>>,
    ) -> Result<T, BoxError>
    where
        T: Serialize + DeserializeOwned,
    {
        if self.scope.frame == 0 {
            return work.await;
        }
        let key = format!("once {}", self.masked(name));
        let frame = match self.scope.claim(&key) {
            Some(earlier) if self.may_repeat(earlier, safety) => earlier,
            Some(earlier) => return self.replay(earlier, name),
            None if self.is_pausing() => return Err(self.scope.pause()),
            None => self.record(Entry::Once { parent: self.scope.frame, key, safety }),
        };
        self.save().await?;
        match work.await {
            Err(error) if is_pause(&*error) => {
                self.record(Entry::Withdrawn { frame });
                Err(error)
            }
            result => self.finish(frame, result).await,
        }
    }

    pub(super) fn phase(&self, frame: u64) -> Option<Phase> {
        self.tree.journal.lock().state.frame(frame).map(|frame| frame.phase.clone())
    }

    /// Whether unfinished work can be run again. Work that was cut off must have been idempotent
    /// when it began and must still be, since a deploy may have changed the tool in between.
    pub(super) fn may_repeat(&self, id: u64, now: Safety) -> bool {
        let state = &self.tree.journal.lock().state;
        let Some(frame) = state.frame(id).filter(|it| !it.has_ended() && !it.is_undone) else {
            return false;
        };
        let was_idempotent = frame.as_work().is_some_and(|work| work.safety.idempotent);
        frame.phase == Phase::Paused
            || (was_idempotent && now.idempotent)
            || state.is_unapproved(id)
    }

    /// Returns the recorded result of this work.
    pub(super) fn replay<T: DeserializeOwned>(
        &self,
        frame: u64,
        name: &str,
    ) -> Result<T, BoxError> {
        match self.phase(frame) {
            Some(Phase::Finished(json)) => serde_json::from_str(&json).map_err(|error| {
                format!("`{name}` has taken effect, but its saved result cannot be read: {error}")
                    .into()
            }),
            Some(Phase::Failed { error, .. }) => Err(error.into()),
            _ => Err(PublicError::new(format!(
                "`{name}` was interrupted, outcome unknown: it may or may not have taken effect"
            ))
            .into()),
        }
    }

    /// Records the result of some work, and returns what a replay of it would.
    pub(super) async fn finish<T>(
        &self,
        frame: u64,
        result: Result<T, BoxError>,
    ) -> Result<T, BoxError>
    where
        T: Serialize + DeserializeOwned,
    {
        let result = match result {
            Ok(value) => {
                let json = serde_json::to_string(&value)?;
                let mut masked = json.clone();
                self.mask().json(&mut masked);
                // The work is done, so it does not fail here if a mask does not fit its type.
                let replayed = (masked != json).then(|| serde_json::from_str(&masked).ok());
                self.record(Entry::Finished { frame, value: masked });
                Ok(replayed.flatten().unwrap_or(value))
            }
            Err(error) => {
                // If the whole run is stopping, the work was interrupted and did not fail.
                self.tree.check_running()?;
                self.record(Entry::Failed { frame, error: self.masked(&error.to_string()) });
                Err(error)
            }
        };
        self.save().await?;
        result
    }
}

fn is_pause(error: &(dyn Error + 'static)) -> bool {
    std::iter::successors(Some(error), |error| (*error).source()).any(|error| error.is::<Paused>())
}
