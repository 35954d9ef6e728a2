//! Runs the trimmer before every model call of an agent, with visibility, compression, compaction and
//! memories.

mod compose;
mod step;

use agent_core::{BoxError, ContextPolicy, Faults, View, ViewRequest, async_trait, error_chain};

use crate::compression::SummaryWriter;
use crate::{Compression, Counter, Trimmer};
use step::{Progress, Step};

/// A [`Trimmer`] that may also compress. [`ContextSettings`](crate::ContextSettings) builds one from a file.
///
/// ```
/// use agent_context::{Compression, Limit, Policy, Trimmer};
///
/// let policy = Policy::new(Trimmer::new(Limit::Tokens(8_000))).compression(Compression::default());
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Policy {
    trimmer: Trimmer,
    compression: Option<Compression>,
}

impl Policy {
    /// A policy that only trims.
    pub fn new(trimmer: Trimmer) -> Self {
        Self { trimmer, compression: None }
    }

    /// Summarises long tool responses and other agents' messages before trimming.
    pub fn compression(mut self, compression: Compression) -> Self {
        self.compression = Some(compression);
        self
    }

    /// Sets how tokens are counted, such as with the model's tokenizer, unless the trimmer has a counter of
    /// its own.
    pub fn default_counter(mut self, counter: Counter) -> Self {
        self.trimmer.counter.get_or_insert(counter);
        self
    }

    /// Checks the settings. Every view does this first.
    ///
    /// # Errors
    ///
    /// Returns every fault of the trimmer's and the compression's settings.
    pub fn validate(&self) -> Result<(), Faults> {
        let mut faults = Faults::default();
        self.trimmer.find_faults(&mut faults);
        if let Some(compression) = &self.compression {
            compression.find_faults(&mut faults);
        }
        faults.finish()
    }
}

#[async_trait]
impl ContextPolicy for Trimmer {
    async fn view<'a>(&self, request: ViewRequest<'a>) -> Result<View<'a>, BoxError> {
        self.validate()?;
        view(self, None, request).await
    }

    fn needs_earlier(&self, request: ViewRequest<'_>) -> bool {
        Step::new(self, None, request).needs_earlier()
    }

    fn observe(&self, request: ViewRequest<'_>, view: &View<'_>, input_tokens: u64) {
        step::observe(request, view, input_tokens);
    }
}

#[async_trait]
impl ContextPolicy for Policy {
    async fn view<'a>(&self, request: ViewRequest<'a>) -> Result<View<'a>, BoxError> {
        self.validate()?;
        view(&self.trimmer, self.compression.as_ref(), request).await
    }

    fn needs_earlier(&self, request: ViewRequest<'_>) -> bool {
        Step::new(&self.trimmer, self.compression.as_ref(), request).needs_earlier()
    }

    fn observe(&self, request: ViewRequest<'_>, view: &View<'_>, input_tokens: u64) {
        step::observe(request, view, input_tokens);
    }
}

async fn view<'a>(
    trimmer: &Trimmer,
    compression: Option<&Compression>,
    request: ViewRequest<'a>,
) -> Result<View<'a>, BoxError> {
    let mut step = Step::new(trimmer, compression, request);
    let mut warnings = Vec::new();
    // Summaries make room for older messages, which may need summaries too. Each is tried once, so the loop
    // ends.
    loop {
        match (step.advance()?, compression, &trimmer.compaction) {
            (Progress::Done(mut view), ..) => {
                view.report.warnings.extend(warnings);
                return Ok(view);
            }
            (Progress::Compress(due), Some(compression), _) => {
                warnings.extend(compression.summarise(request, &due).await);
            }
            (Progress::Compact(task), _, Some(crate::Compaction(SummaryWriter::Model(model)))) => {
                let reply = request.services.complete(model.as_deref(), &task.messages).await;
                warnings.extend(step.finish(*task, reply).err().map(|error| error_chain(&error)));
            }
            _ => return Err("a summary was due that the settings do not ask for".into()),
        }
    }
}
