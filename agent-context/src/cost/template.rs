//! What providers add to a request's text. The figures come from recorded requests and their bills.

use super::Costs;

/// What is known about a model's chat template.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ChatTemplate {
    /// Only the [`Costs`] are charged, whether they are OpenAI's published ones or the user's.
    Plain,
    /// One of OpenAI's hosted models.
    OpenAi,
    /// gpt-oss, whose format opens with a system message of its own.
    Harmony,
    /// A model with open weights, whose tokenizer we have.
    #[cfg(feature = "tokenizer")]
    Open,
    Unknown,
}

impl ChatTemplate {
    /// The default costs. For an unknown template they are the highest that are usual.
    pub(super) fn costs(self) -> Costs {
        match self.tool_use() {
            Some(_) => Costs { request: 70, message: 6, name: 2, call: 40, media: 2_000, tool: 10 },
            None => Costs::default(),
        }
    }

    /// The allowance for the template's instructions on tool use, if the template is not OpenAI's.
    pub(super) fn tool_use(self) -> Option<usize> {
        match self {
            // Claude's take up to 660 tokens.
            Self::Unknown => Some(700),
            #[cfg(feature = "tokenizer")]
            Self::Open => Some(300),
            Self::Plain | Self::OpenAi | Self::Harmony => None,
        }
    }

    /// What OpenAI's models charge for each of a reply's `calls`, beyond the published cost. Each result has
    /// a header with the tool's name, and parallel calls are wrapped in an extra call.
    pub(super) fn call_header(self, calls: usize) -> Option<usize> {
        matches!(self, Self::OpenAi | Self::Harmony).then_some(if calls > 1 { 14 } else { 5 })
    }

    /// What a document of a page or two may cost.
    pub(super) fn file(self) -> Option<usize> {
        match self {
            Self::Plain => None,
            Self::OpenAi | Self::Harmony => Some(1_500),
            _ => Some(3_300),
        }
    }

    /// The longest prompt that a provider is known to add by itself.
    pub(super) fn hidden_prompt(self, has_tools: bool) -> usize {
        let on_tools = if has_tools { 220 } else { 0 };
        match self {
            Self::OpenAi => on_tools,
            Self::Harmony => 100 + on_tools,
            // Venice's takes 1,570 tokens, and xAI's 190.
            Self::Unknown => 1_600,
            _ => 0,
        }
    }
}
