//! The ways in which servers say that a request is too long.

use agent_core::{ModelError, ModelErrorKind as Kind};
use serde_json::json;

use crate::support::*;

async fn error(status: u16, message: &str) -> ModelError {
    let server =
        Server::replying([json_reply(status, json!({"error": {"message": message}}))]).await;
    hello().plain(server.openai().retries(0)).await.unwrap_err()
}

#[tokio::test]
async fn each_wording_is_recognised_with_the_figures_that_it_gives() {
    // A 0 stands for a figure that the message does not give.
    #[rustfmt::skip]
    let cases = [
        ("OpenAI", 400, "This model's maximum context length is 8192 tokens. However, your messages resulted in 9000 tokens.", 8192, 9000),
        ("OpenAI", 400, "This model's maximum context length is 8192 tokens. However, you requested 9100 tokens (9000 in the messages, 100 in the completion).", 8092, 9000),
        ("OpenAI", 400, "This model's maximum context length is 8192 tokens. However, you requested 9100 tokens (8500 in the messages, 500 in the functions, and 100 in the completion).", 8092, 9000),
        ("OpenAI", 400, "Your input exceeds the context window of this model. Please adjust your input and try again.", 0, 0),
        ("OpenAI", 400, "Input tokens exceed the configured limit of 272000 tokens. Your messages resulted in 300000 tokens.", 272_000, 300_000),
        ("Anthropic", 400, "prompt is too long: 213462 tokens > 200000 maximum", 200_000, 213_462),
        ("Anthropic", 400, "input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000, decrease input length", 178_667, 188_240),
        ("Anthropic", 413, "Request exceeds the maximum size", 0, 0),
        ("Gemini", 400, "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).", 1_048_575, 1_196_265),
        ("Vertex", 400, "Unable to submit request because the input token count is 106244 but model only supports up to 65536.", 65_536, 106_244),
        ("Mistral", 400, "Prompt contains 140000 tokens and 0 draft tokens, too large for model with 131072 maximum context length", 131_072, 140_000),
        ("OpenRouter", 400, "This endpoint's maximum context length is 128000 tokens. However, you requested about 140000 tokens (130000 of text input, 2000 of tool input, 8000 in the output).", 120_000, 132_000),
        ("Groq", 400, "Please reduce the length of the messages or completion.", 0, 0),
        ("xAI", 400, "This model's maximum prompt length is 131,072 but the request contains 537,812 tokens.", 131_072, 537_812),
        ("Bedrock", 400, "Input is too long for requested model.", 0, 0),
        ("Kimi", 400, "Invalid request: Your request exceeded model token limit: 262144 (requested: 270000)", 262_144, 270_000),
        ("Qwen", 400, "<400> InternalError.Algo.InvalidParameter: Range of input length should be [1, 98304]", 98_304, 0),
        ("TGI", 422, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096. Given: 5000 `inputs` tokens and 96 `max_new_tokens`", 4000, 5000),
        ("Together", 400, "The input (300000 tokens) is longer than the model's context length (262144 tokens).", 262_144, 300_000),
        ("vLLM", 400, "This model's maximum context length is 4096 tokens. However, your request has 5000 input tokens.", 4096, 5000),
        ("vLLM", 400, "'max_tokens' is too large: 1000. This model's maximum context length is 4096 tokens and your request has 3500 input tokens (1000 > 4096 - 3500).", 3096, 3500),
        ("vLLM", 400, "The decoder prompt (length 5000) is longer than the maximum model length of 4096.", 4096, 5000),
        ("Cerebras", 400, "Please reduce the length of the messages or completion. Current length is 9000 while limit is 8192", 8192, 9000),
        ("Copilot", 400, "prompt token count of 70000 exceeds the limit of 64000", 64_000, 70_000),
        ("llama.cpp", 400, "request (2009 tokens) exceeds the available context size (512 tokens), try increasing it", 512, 2009),
    ];
    for (provider, status, message, limit, input) in cases {
        let error = error(status, message).await;
        let figures = (error.context_limit().unwrap_or(0), error.input_tokens().unwrap_or(0));
        assert_eq!(
            (error.kind(), figures),
            (Kind::ContextOverflow, (limit, input)),
            "{provider}: {message}"
        );
        assert!(!error.is_per_minute() && !error.is_unavailable());
    }
}

#[tokio::test]
async fn a_request_over_the_tokens_a_minute_is_an_overflow_and_a_busy_minute_is_not() {
    for (status, message) in [
        (
            413,
            "Request too large for model `llama` on tokens per minute (TPM): Limit 6000, Requested 9000, please reduce your message size",
        ),
        (
            429,
            "Request too large for gpt-5 in organization org-1 on tokens per min (TPM): Limit 6000, Requested 9000.",
        ),
    ] {
        let error = error(status, message).await;
        assert!(error.kind() == Kind::ContextOverflow && error.is_per_minute());
        assert_eq!((error.context_limit(), error.input_tokens()), (Some(6000), Some(9000)));
    }
    let busy = "Rate limit reached on tokens per min (TPM): Limit 6000, Used 5000, Requested 2000.";
    let busy = error(429, busy).await;
    assert!(busy.kind() == Kind::RateLimited && busy.is_unavailable());
}

#[tokio::test]
async fn what_no_cut_can_mend_is_not_an_overflow() {
    let no_room = "This model's maximum context length is 4096 tokens. However, you requested 5010 tokens (10 in the messages, 5000 in the completion).";
    let error = error(400, no_room).await;
    assert!(error.kind() == Kind::Rejected && error.to_string().contains("`max_tokens`"));

    let quoting = json!({"error": {"message": "Bad role", "input": "What is a context window?"}});
    let server = Server::replying([json_reply(400, quoting)]).await;
    assert_eq!(hello().plain(server.openai()).await.unwrap_err().kind(), Kind::Rejected);
}
