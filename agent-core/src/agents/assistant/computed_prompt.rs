//! A system prompt that a function writes.

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use crate::{BoxError, Context};

type Compute = dyn Fn(Context) -> BoxFuture<'static, Result<String, BoxError>> + Send + Sync;

#[derive(Clone)]
pub(super) struct ComputedPrompt(Arc<Compute>);

impl ComputedPrompt {
    pub(super) fn new<F>(compute: impl Fn(Context) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<String, BoxError>> + Send + 'static,
    {
        Self(Arc::new(move |context| Box::pin(compute(context))))
    }

    pub(super) async fn compute(&self, context: &Context) -> Result<String, BoxError> {
        self.0(context.clone()).await
    }
}

impl fmt::Debug for ComputedPrompt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ComputedPrompt")
    }
}
