use agent_core::{Caller, Context, Faults, Tool, ToolExt};
use serde_json::Value;
use wiremock::matchers::any;
use wiremock::{Mock, MockServer, Request, Respond};

/// Holds characters that JSON, URLs and forms each escape.
pub(crate) const SECRET: &str = "t0p+s3cret/k<ey";

/// A server that gives every request the same answer.
pub(crate) struct Api(pub(crate) MockServer);

impl Api {
    pub(crate) async fn answering(response: impl Respond + 'static) -> Self {
        let server = MockServer::builder().start().await;
        Mock::given(any()).respond_with(response).mount(&server).await;
        Self(server)
    }

    pub(crate) fn url(&self, rest: &str) -> String {
        self.0.uri() + rest
    }

    pub(crate) async fn requests(&self) -> Vec<Request> {
        self.0.received_requests().await.unwrap()
    }

    pub(crate) async fn last(&self) -> Request {
        self.requests().await.pop().expect("a request")
    }

    /// The path and query of the last request.
    pub(crate) async fn target(&self) -> String {
        self.last().await.url[url::Position::BeforePath..].to_owned()
    }

    pub(crate) async fn body(&self) -> Value {
        self.last().await.body_json().unwrap()
    }

    pub(crate) async fn header(&self, name: &str) -> Option<String> {
        let value = self.last().await.headers.get(name)?.clone();
        Some(String::from_utf8(value.as_bytes().into()).unwrap())
    }
}

/// A run with these variables, and [`SECRET`] as `token`.
pub(crate) fn context(variables: Value) -> Context {
    let variables = variables.as_object().cloned().unwrap_or_default();
    let caller = Caller::local().secret("token", SECRET);
    Context::new(
        variables.into_iter().fold(caller, |caller, (name, value)| caller.variable(name, value)),
    )
}

/// A run that passes on this `traceparent`, if any.
pub(crate) fn traced(parent: Option<&'static str>) -> Context {
    Context::new(match parent {
        Some(id) => Caller::local().trace_headers(move || vec![("traceparent".into(), id.into())]),
        None => Caller::local(),
    })
}

/// What the model would read.
pub(crate) async fn call_in(
    tool: &impl Tool,
    arguments: Value,
    context: &Context,
) -> Result<String, String> {
    match tool.invoke(arguments, context).await {
        Ok(output) => Ok(output.text().into_owned()),
        Err(error) => Err(error.to_string()),
    }
}

pub(crate) async fn call(tool: &impl Tool, arguments: Value) -> Result<String, String> {
    call_in(tool, arguments, &context(Value::Null)).await
}

/// The fields at fault, in alphabetical order.
pub(crate) fn fields(faults: Faults) -> Vec<String> {
    let mut fields: Vec<_> = faults.into_iter().map(|fault| fault.field).collect();
    fields.sort();
    fields
}

#[track_caller]
pub(crate) fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

/// Up to `most` of the pieces, at random.
pub(crate) fn jumble(random: &mut fastrand::Rng, pieces: &[&str], most: usize) -> String {
    (0..random.usize(..=most)).map(|_| *random.choice(pieces).unwrap()).collect()
}
