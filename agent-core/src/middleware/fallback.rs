//! Asking another model when the first is down.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;

use super::{Middleware, ModelCall, NextModel};
use crate::{
    AgentContext, BoxError, Delta, DeltaSink, Model, ModelError, ModelRequest, ModelResponse,
    TextSink,
};

/// Calls a backup model when a model [is down, rate-limited or
/// overloaded](ModelError::is_unavailable). It never does so once part of the reply has been
/// streamed.
///
/// As middleware, it is the backup for every model in the tree. To give just one model a backup,
/// use [`Fallback::behind`].
///
/// [`Run::model`](crate::Run::model) replaces the backup too, so such a run has none. To give it
/// one, pass `Fallback::to(backup).behind(model)` as its model.
#[derive(Clone, Debug)]
pub struct Fallback(Arc<dyn Model>);

/// A model that has a backup. See [`Fallback::behind`].
#[derive(Clone, Debug)]
pub struct WithFallback {
    first: Arc<dyn Model>,
    fallback: Fallback,
}

impl Fallback {
    /// Creates a fallback to this backup model.
    pub fn to(backup: impl Model) -> Self {
        Self(Arc::new(backup))
    }

    /// Returns a model that calls `first`, and calls the backup if `first` is unavailable.
    pub fn behind(self, first: impl Model) -> WithFallback {
        WithFallback { first: Arc::new(first), fallback: self }
    }

    fn with_model_name(&self, mut response: ModelResponse) -> ModelResponse {
        response.model.get_or_insert_with(|| self.0.name().into());
        response
    }
}

/// The request to the first model. It tracks whether any of the reply has been streamed.
struct FirstAttempt<'a> {
    request: ModelRequest<'a>,
    has_streamed: AtomicBool,
    has_reasoned: AtomicBool,
}

impl<'a> FirstAttempt<'a> {
    fn of(request: ModelRequest<'a>) -> Self {
        Self { request, has_streamed: AtomicBool::new(false), has_reasoned: AtomicBool::new(false) }
    }

    fn text(&self, text: &str) {
        self.has_streamed.fetch_or(!text.is_empty(), Ordering::Relaxed);
        if let Some(on_text) = self.request.on_text {
            on_text(text);
        }
    }

    fn delta(&self, delta: Delta<'_>) {
        self.has_streamed.fetch_or(matches!(delta, Delta::Arguments { .. }), Ordering::Relaxed);
        self.has_reasoned.fetch_or(matches!(delta, Delta::Reasoning(_)), Ordering::Relaxed);
        if let Some(on_delta) = self.request.on_delta {
            on_delta(delta);
        }
    }

    fn watched<'b>(&'b self, on_text: TextSink<'b>, on_delta: DeltaSink<'b>) -> ModelRequest<'b> {
        let request = self.request;
        let (on_text, on_delta) =
            (request.on_text.and(Some(on_text)), request.on_delta.and(Some(on_delta)));
        ModelRequest { on_text, on_delta, ..request }
    }

    /// Returns whether the backup may be called after this error. If so, it tells listeners to
    /// discard any reasoning that was streamed.
    fn may_fall_back(&self, error: &ModelError) -> bool {
        if !error.is_unavailable() || self.has_streamed.load(Ordering::Relaxed) {
            return false;
        }
        tracing::warn!(%error, "a model is unavailable, so its fallback is asked");
        if self.has_reasoned.load(Ordering::Relaxed) {
            self.delta(Delta::Restart);
        }
        true
    }
}

#[async_trait]
impl Middleware for Fallback {
    async fn model(
        &self,
        call: ModelCall<'_>,
        _: &AgentContext,
        next: NextModel<'_>,
    ) -> Result<ModelResponse, BoxError> {
        let first = FirstAttempt::of(call.request);
        let (on_text, on_delta) =
            (|text: &str| first.text(text), |delta: Delta<'_>| first.delta(delta));
        match next.run(ModelCall { request: first.watched(&on_text, &on_delta), ..call }).await {
            Err(error) if error.downcast_ref().is_some_and(|error| first.may_fall_back(error)) => {
                Ok(self.with_model_name(next.run(ModelCall { model: &*self.0, ..call }).await?))
            }
            result => result,
        }
    }
}

#[async_trait]
impl Model for WithFallback {
    fn name(&self) -> &str {
        self.first.name()
    }

    fn provider(&self) -> &str {
        self.first.provider()
    }

    async fn complete(&self, request: ModelRequest<'_>) -> Result<ModelResponse, ModelError> {
        let first = FirstAttempt::of(request);
        let (on_text, on_delta) =
            (|text: &str| first.text(text), |delta: Delta<'_>| first.delta(delta));
        match self.first.complete(first.watched(&on_text, &on_delta)).await {
            Err(error) if first.may_fall_back(&error) => {
                Ok(self.fallback.with_model_name(self.fallback.0.complete(request).await?))
            }
            result => result,
        }
    }
}
