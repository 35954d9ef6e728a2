//! An async function as a tool.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Tool, ToolOutput, ToolResult};
use crate::schema::schema_of;
use crate::{Content, Context, Media, ToolDefinition};

/// Makes a tool of an async function or closure. Its argument type gives the schema, doc comments
/// included.
///
/// The function takes its arguments, and optionally the run's [`Context`] after them. For a tool
/// with no arguments, take an empty struct.
///
/// An `async move |..|` closure that captures a value does not implement `Fn`. Write
/// `move |arguments: Args| { let db = db.clone(); async move { .. } }` instead.
///
/// ```
/// use agent_core::{Caller, Context, ToolExt, ToolResult, tool};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Greeting {
///     /// Whom to greet.
///     name: String,
/// }
///
/// async fn greet(greeting: Greeting, context: Context) -> ToolResult<String> {
///     Ok(context.render("Welcome to #{shop}, ")? + &greeting.name)
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> ToolResult<()> {
/// let greet = tool("greet", "Greets a customer.", greet);
/// let context = Context::new(Caller::local().variable("shop", "Berlin"));
/// let output = greet.invoke(serde_json::json!({"name": "Ana"}), &context).await?;
/// assert_eq!(output.text(), "Welcome to Berlin, Ana");
/// # Ok(()) }
/// ```
pub fn tool<F, Shape>(
    name: impl Into<String>,
    description: impl Into<String>,
    function: F,
) -> FunctionTool
where
    F: ToolFunction<Shape>,
{
    let mut parameters = schema_of::<F::Arguments>();
    // Providers want an object with properties, which an enum or an empty struct does not spell
    // out.
    if let Some(schema) = parameters.as_object_mut() {
        schema.entry("type").or_insert("object".into());
        schema.entry("properties").or_insert(json!({}));
    }
    FunctionTool {
        definition: Arc::new(ToolDefinition::new(name, description, parameters)),
        call: Arc::new(move |arguments, context| {
            let arguments = serde_json::from_value(arguments)
                .map_err(|error| format!("invalid arguments: {error}"))?;
            let running = function.start(arguments, context);
            Ok(Box::pin(async move { to_output(running.await?) }))
        }),
    }
}

/// Converts a function's return value to a tool's output. Content and media are passed on as they
/// are, so that an image reaches the model as an image. Anything else becomes JSON.
fn to_output<T: Serialize + 'static>(value: T) -> ToolResult {
    fn take<U: 'static>(slot: &mut dyn Any) -> Option<U> {
        slot.downcast_mut::<Option<U>>()?.take()
    }
    let mut slot = Some(value);
    let content =
        take(&mut slot).or_else(|| take::<Media>(&mut slot).map(|it| Content::from([it.into()])));
    match (content.map(ToolOutput::from).or_else(|| take(&mut slot)), slot) {
        (_, Some(value)) => Ok(ToolOutput::json(&value)?),
        (output, None) => Ok(output.unwrap_or_default()),
    }
}

type Call = dyn Fn(Value, &Context) -> ToolResult<BoxFuture<'static, ToolResult>> + Send + Sync;

/// The tool that [`tool`] makes. Cheap to clone.
#[derive(Clone)]
pub struct FunctionTool {
    definition: Arc<ToolDefinition>,
    call: Arc<Call>,
}

#[async_trait]
impl Tool for FunctionTool {
    fn definition(&self) -> &ToolDefinition {
        &self.definition
    }

    async fn call(&self, arguments: Value, context: &Context) -> ToolResult {
        let running = (self.call)(arguments, context)?;
        running.await
    }
}

impl fmt::Debug for FunctionTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FunctionTool").field(&self.definition.name).finish()
    }
}

/// The functions that [`tool`] accepts. `Shape` only tells the two signatures apart.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be used as a tool",
    note = "a tool is `async fn(Args) -> ToolResult<T>` or `async fn(Args, Context) -> ToolResult<T>`",
    note = "`Args` must derive `Deserialize` and `JsonSchema`, `T` must be `Serialize`, and the future must be `Send`"
)]
pub trait ToolFunction<Shape>: Send + Sync + 'static {
    /// What the model supplies.
    type Arguments: DeserializeOwned + JsonSchema;
    /// What the model gets back.
    type Output: Serialize + 'static;
    /// The call in progress.
    type Future: Future<Output = ToolResult<Self::Output>> + Send + 'static;

    /// Calls the function.
    fn start(&self, arguments: Self::Arguments, context: &Context) -> Self::Future;
}

impl<F, A, T, Fut> ToolFunction<(A,)> for F
where
    F: Fn(A) -> Fut + Send + Sync + 'static,
    A: DeserializeOwned + JsonSchema,
    T: Serialize + 'static,
    Fut: Future<Output = ToolResult<T>> + Send + 'static,
{
    type Arguments = A;
    type Output = T;
    type Future = Fut;

    fn start(&self, arguments: A, _context: &Context) -> Fut {
        self(arguments)
    }
}

impl<F, A, T, Fut> ToolFunction<(A, Context)> for F
where
    F: Fn(A, Context) -> Fut + Send + Sync + 'static,
    A: DeserializeOwned + JsonSchema,
    T: Serialize + 'static,
    Fut: Future<Output = ToolResult<T>> + Send + 'static,
{
    type Arguments = A;
    type Output = T;
    type Future = Fut;

    fn start(&self, arguments: A, context: &Context) -> Fut {
        self(arguments, context.clone())
    }
}
