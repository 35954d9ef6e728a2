//! The providers that are known by name, and the APIs and dialects that servers speak.

use agent_core::http::Url;
use schemars::JsonSchema;
use serde::Deserialize;

/// Who serves a model. The name gives the base URL, the key's variable and the dialect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Provider {
    /// OpenAI. With a `base_url`, any OpenAI-compatible server.
    OpenAi,
    /// Anthropic. With a `base_url`, any server of its Messages API.
    Anthropic,
    /// Google's Gemini API, through its OpenAI-compatible route.
    Gemini,
    /// Mistral.
    Mistral,
    /// DeepSeek.
    DeepSeek,
    /// Groq.
    Groq,
    /// OpenRouter.
    OpenRouter,
    /// xAI.
    XAi,
    /// Ollama, on this machine unless there is a `base_url`.
    Ollama,
}

/// Which of OpenAI's two APIs to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Api {
    /// Chat completions, which every compatible server speaks.
    Chat,
    /// The Responses API, which OpenAI's current models need in order to call tools.
    Responses,
}

/// The ways in which OpenAI-compatible servers differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Dialect {
    /// OpenAI itself, and Azure.
    OpenAi,
    /// Gemini's compatible route.
    Gemini,
    /// Mistral.
    Mistral,
    /// DeepSeek.
    DeepSeek,
    /// Groq.
    Groq,
    /// OpenRouter.
    OpenRouter,
    /// xAI.
    XAi,
    /// Ollama.
    Ollama,
    /// vLLM, llama.cpp and any other.
    Generic,
}

/// The defaults that a provider's name gives.
pub(super) struct Service {
    pub(super) name: &'static str,
    pub(super) base_url: &'static str,
    pub(super) key_variable: Option<&'static str>,
    pub(super) dialect: Dialect,
}

impl Provider {
    #[rustfmt::skip]
    pub(super) const fn service(self) -> Service {
        let (name, base_url, key_variable, dialect) = match self {
            Self::OpenAi => ("openai", "https://api.openai.com/v1", Some("OPENAI_API_KEY"), Dialect::OpenAi),
            Self::Anthropic => ("anthropic", "https://api.anthropic.com/v1", Some("ANTHROPIC_API_KEY"), Dialect::Generic),
            Self::Gemini => ("gemini", "https://generativelanguage.googleapis.com/v1beta/openai", Some("GEMINI_API_KEY"), Dialect::Gemini),
            Self::Mistral => ("mistral", "https://api.mistral.ai/v1", Some("MISTRAL_API_KEY"), Dialect::Mistral),
            Self::DeepSeek => ("deepseek", "https://api.deepseek.com/v1", Some("DEEPSEEK_API_KEY"), Dialect::DeepSeek),
            Self::Groq => ("groq", "https://api.groq.com/openai/v1", Some("GROQ_API_KEY"), Dialect::Groq),
            Self::OpenRouter => ("openrouter", "https://openrouter.ai/api/v1", Some("OPENROUTER_API_KEY"), Dialect::OpenRouter),
            Self::XAi => ("xai", "https://api.x.ai/v1", Some("XAI_API_KEY"), Dialect::XAi),
            Self::Ollama => ("ollama", "http://127.0.0.1:11434/v1", None, Dialect::Ollama),
        };
        Service { name, base_url, key_variable, dialect }
    }
}

/// The suffixes of well-known hosts. Vertex's has no dot, because it puts its region before a hyphen.
const HOSTS: [(&str, Dialect); 11] = [
    (".api.openai.com", Dialect::OpenAi),
    (".openai.azure.com", Dialect::OpenAi),
    (".cognitiveservices.azure.com", Dialect::OpenAi),
    (".services.ai.azure.com", Dialect::OpenAi),
    (".generativelanguage.googleapis.com", Dialect::Gemini),
    ("aiplatform.googleapis.com", Dialect::Gemini),
    (".mistral.ai", Dialect::Mistral),
    (".deepseek.com", Dialect::DeepSeek),
    (".groq.com", Dialect::Groq),
    (".openrouter.ai", Dialect::OpenRouter),
    (".x.ai", Dialect::XAi),
];

impl Dialect {
    pub(super) fn of_host(base: &Url) -> Self {
        let host = format!(".{}", base.host_str().unwrap_or_default());
        let known = HOSTS.iter().find(|(suffix, _)| host.ends_with(suffix));
        known.map_or(Self::Generic, |(_, dialect)| *dialect)
    }
}

impl Api {
    /// The API that a URL's path names. Otherwise it is Responses on OpenAI's and Azure's hosts, and chat
    /// completions elsewhere.
    pub(super) fn default_at(base: &Url) -> Self {
        let path = base.path().trim_end_matches('/');
        // Azure's older routes have no Responses API below them.
        let is_chat_only = path.contains("/deployments/")
            || path.ends_with("/models")
            || path.ends_with("/chat/completions");
        let is_openai = Dialect::of_host(base) == Dialect::OpenAi;
        if path.ends_with("/responses") || (is_openai && !is_chat_only) {
            Self::Responses
        } else {
            Self::Chat
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_dialect_and_the_api_follow_from_the_url() {
        use Api::{Chat, Responses};
        for (url, dialect, api) in [
            ("api.openai.com/v1", Dialect::OpenAi, Responses),
            ("eu.api.openai.com/v1/", Dialect::OpenAi, Responses),
            ("api.openai.com/v1/chat/completions", Dialect::OpenAi, Chat),
            ("shop.openai.azure.com/openai/v1", Dialect::OpenAi, Responses),
            ("shop.openai.azure.com/openai/deployments/gpt?api-version=1", Dialect::OpenAi, Chat),
            ("shop.services.ai.azure.com/openai/v1", Dialect::OpenAi, Responses),
            ("shop.services.ai.azure.com/models", Dialect::OpenAi, Chat),
            ("generativelanguage.googleapis.com/v1beta/openai", Dialect::Gemini, Chat),
            ("europe-west4-aiplatform.googleapis.com/v1", Dialect::Gemini, Chat),
            ("api.mistral.ai/v1", Dialect::Mistral, Chat),
            ("api.deepseek.com", Dialect::DeepSeek, Chat),
            ("api.groq.com/openai/v1", Dialect::Groq, Chat),
            ("openrouter.ai/api/v1", Dialect::OpenRouter, Chat),
            ("api.x.ai/v1", Dialect::XAi, Chat),
            ("api.minimax.ai/v1", Dialect::Generic, Chat),
            ("api.openai.com.example/v1", Dialect::Generic, Chat),
            ("127.0.0.1:8080/v1/responses", Dialect::Generic, Responses),
        ] {
            let base = format!("https://{url}").parse().unwrap();
            assert_eq!((Dialect::of_host(&base), Api::default_at(&base)), (dialect, api), "{url}");
        }
    }

    #[test]
    fn a_providers_own_url_gives_its_dialect() {
        use Provider::*;
        for provider in [OpenAi, Gemini, Mistral, DeepSeek, Groq, OpenRouter, XAi] {
            let service = provider.service();
            assert_eq!(Dialect::of_host(&service.base_url.parse().unwrap()), service.dialect);
            assert_eq!(serde_json::from_value::<Provider>(service.name.into()).unwrap(), provider);
        }
    }
}
