//! How a history becomes what a model gets to see.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::window::LEFT_OUT;
use crate::{BoxError, History, Message, MessageRef, Model, Role, ToolDefinition};

/// Chooses what a model sees. It runs before every model call and never changes the messages.
///
/// Keep token counts in [`History::cache`], and anything that must be saved in [`History::notes`].
/// Each step then only has to look at the messages that are new.
#[async_trait]
pub trait ContextPolicy: Send + Sync + 'static {
    /// Returns all the messages of one request, including the prompt.
    async fn view<'a>(&self, request: ViewRequest<'a>) -> Result<View<'a>, BoxError>;

    /// Receives the provider's count of the input tokens in the view that was just sent.
    fn observe(&self, request: ViewRequest<'_>, view: &View<'_>, input_tokens: u64) {
        let _ = (request, view, input_tokens);
    }

    /// Whether the view could use messages from before those in the request's history.
    ///
    /// This is called only while the store [has earlier messages](History::has_earlier). More are
    /// loaded until it returns `false`. By default the policy gets the whole conversation.
    fn needs_earlier(&self, request: ViewRequest<'_>) -> bool {
        let _ = request;
        true
    }
}

#[async_trait]
impl<P: ContextPolicy + ?Sized> ContextPolicy for Arc<P> {
    async fn view<'a>(&self, request: ViewRequest<'a>) -> Result<View<'a>, BoxError> {
        (**self).view(request).await
    }

    fn observe(&self, request: ViewRequest<'_>, view: &View<'_>, input_tokens: u64) {
        (**self).observe(request, view, input_tokens);
    }

    fn needs_earlier(&self, request: ViewRequest<'_>) -> bool {
        (**self).needs_earlier(request)
    }
}

impl fmt::Debug for dyn ContextPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ContextPolicy")
    }
}

/// Everything that could go into one request to a model.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct ViewRequest<'a> {
    /// The key of the agent that is about to speak.
    pub agent: &'a str,
    /// The name of its model.
    pub model: &'a str,
    /// Its system prompt, which always stays.
    pub prompt: &'a Message,
    /// The conversation.
    pub history: &'a History,
    /// The indices, in order, of the user's earlier messages that were too long for the model. Show
    /// [`LEFT_OUT`] in place of each, so that the messages before them can still fit.
    pub too_long: &'a [usize],
    /// Recalled memories. You may leave out the weakest. Put them just before the newest user
    /// message, so that everything before them stays the same for the prompt cache.
    pub recalled: &'a Recalled,
    /// Messages that must end this request and are not stored, such as an invalid reply and its
    /// correction.
    pub trailing: &'a [Message],
    /// The tools on offer, which take room too.
    pub tools: &'a [Arc<ToolDefinition>],
    /// The most input tokens that the model accepts, if an overflow has revealed it. A policy that
    /// enforces this limit should set [`View::tokens`]. Otherwise its view is cut to fit
    /// afterwards.
    pub limit: Option<usize>,
    /// What the running agent can do for the policy.
    pub services: &'a dyn ViewServices,
}

impl<'a> ViewRequest<'a> {
    /// Creates a request with no memories, tools or services, for testing a policy by itself.
    pub fn new(agent: &'a str, prompt: &'a Message, history: &'a History) -> Self {
        static NOTHING: Recalled =
            Recalled { preamble: String::new(), items: Vec::new(), without_tool_results: None };
        Self {
            agent,
            model: "",
            prompt,
            recalled: &NOTHING,
            history,
            too_long: &[],
            trailing: &[],
            tools: &[],
            limit: None,
            services: &NoServices,
        }
    }

    /// The view that leaves out nothing but the messages that were [too long](Self::too_long).
    pub fn whole(&self) -> View<'a> {
        let memories = self.recalled.message(self.recalled.items.len()).map(MessageRef::from);
        let newest_user = self.history.iter().rposition(|message| message.role == Role::User);
        let (earlier, latest) = self.history.split_at(newest_user.unwrap_or(0));
        let earlier = std::iter::once(self.prompt).chain(earlier).map(MessageRef::from);
        let latest = latest.iter().chain(self.trailing).map(MessageRef::from);
        let mut view = View::new(earlier.chain(memories).chain(latest).collect());
        for index in self.too_long.iter().filter(|index| Some(**index) < newest_user) {
            view.messages[1 + index] = (&*LEFT_OUT).into();
        }
        view
    }
}

impl fmt::Debug for ViewRequest<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ViewRequest")
            .field("agent", &self.agent)
            .field("model", &self.model)
            .finish_non_exhaustive()
    }
}

/// What a running agent does for its [`ContextPolicy`].
#[async_trait]
pub trait ViewServices: Send + Sync {
    /// Asks `model`, or the agent's own, for text. Its tokens count toward the run's usage and
    /// budget.
    async fn complete(
        &self,
        model: Option<&dyn Model>,
        messages: &[Message],
    ) -> Result<String, BoxError>;

    /// Stores a message's full text in the agent's memory, and returns a sentence that tells the
    /// model how to fetch it. Returns `None` if the agent has no memory tools.
    async fn archive(&self, message: &Message) -> Result<Option<String>, BoxError>;
}

struct NoServices;

#[async_trait]
impl ViewServices for NoServices {
    async fn complete(&self, _: Option<&dyn Model>, _: &[Message]) -> Result<String, BoxError> {
        Err("outside a run, no model can be called".into())
    }

    async fn archive(&self, _: &Message) -> Result<Option<String>, BoxError> {
        Ok(None)
    }
}

/// Memories found for a turn.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recalled {
    /// The text that introduces the memories, and marks them as data rather than instructions.
    pub preamble: String,
    /// One line each, the best first.
    pub items: Vec<String>,
    without_tool_results: Option<Box<Recalled>>,
}

impl Recalled {
    /// Memories, the best first, under a preamble.
    pub fn new(preamble: impl Into<String>, items: Vec<String>) -> Self {
        Self { preamble: preamble.into(), items, without_tool_results: None }
    }

    /// Sets the memories to show if the agent's policy hides tool results.
    #[must_use]
    pub fn or_without_tool_results(self, items: Vec<String>) -> Self {
        let without_tool_results = Some(Box::new(Self::new(&self.preamble, items)));
        Self { without_tool_results, ..self }
    }

    /// The memories to show if the agent's policy hides tool results.
    pub fn without_tool_results(&self) -> &Self {
        self.without_tool_results.as_deref().unwrap_or(self)
    }

    /// Returns the best `count` memories as one message, or `None` if there are none. The message
    /// has the user's role, because providers move system messages to the top.
    pub fn message(&self, count: usize) -> Option<Message> {
        let items = &self.items[..count.min(self.items.len())];
        (!items.is_empty())
            .then(|| Message::user(format!("{}\n{}", self.preamble, items.join("\n"))))
    }
}

/// What a model is shown, and how that differs from the history.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct View<'a> {
    /// The request's messages, the prompt included.
    pub messages: Vec<MessageRef<'a>>,
    /// What was left out or changed.
    pub report: ViewReport,
    /// The request's size in tokens, if the policy counted it and cut what it could to keep to
    /// [`ViewRequest::limit`].
    pub tokens: Option<usize>,
}

impl<'a> View<'a> {
    /// Creates a view of these messages, with an empty report.
    pub fn new(messages: Vec<MessageRef<'a>>) -> Self {
        Self { messages, report: ViewReport::default(), tokens: None }
    }
}

/// How a [`View`] differs from the history.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ViewReport {
    /// The stretches of the history that were cut to fit the limit.
    pub dropped: Vec<Range<usize>>,
    /// How many messages are shown as a summary.
    pub summarised: usize,
    /// How many tool results and calls are shown shortened.
    pub shortened: usize,
    /// Whether a note stands in for what was cut.
    pub compacted: bool,
    /// How many broken calls and results were mended or left out.
    pub repaired: usize,
    /// How many memories there was no room for.
    pub memories_dropped: usize,
    /// The view's size in the unit of its limit, when there is one.
    pub cost: Option<usize>,
    /// What went wrong without ending the step, such as a failed summary.
    pub warnings: Vec<String>,
}

impl ViewReport {
    /// Whether there is nothing to report but the cost.
    pub fn is_empty(&self) -> bool {
        *self == Self { cost: self.cost, ..Self::default() }
    }
}
