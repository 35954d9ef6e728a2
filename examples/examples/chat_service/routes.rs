//! The HTTP API. No handler keeps anything, so any replica can serve any request.

use agent_core::threads::StoredMessage;
use agent_core::{
    Caller, Decision, Error, Identity, Pending, Run, RunError, Subagent, ThreadError, ThreadKey,
    error_chain,
};
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response, Sse, sse};
use axum::routing::{delete, get, post, put};
use axum::{Json, Router};
use futures_util::{TryStreamExt, stream};
use serde_json::{Value, json};

use crate::App;
use crate::agents::ROOT;
use crate::auth::{Staff, User};

pub(crate) fn router(app: App) -> Router {
    Router::new()
        .route("/threads", get(list))
        .route("/threads/{thread}", delete(erase))
        .route("/threads/{thread}/messages", get(page).post(send))
        .route("/threads/{thread}/messages/{id}", put(edit))
        .route("/threads/{thread}/messages/{id}/regenerate", post(regenerate))
        .route("/threads/{thread}/events", get(follow))
        .route("/threads/{thread}/cancel", post(cancel))
        .route("/staff/{user}/{thread}/pending", get(pending))
        .route("/staff/{user}/{thread}/pending/{id}/approve", post(approve))
        .with_state(app)
}

type Reply<T = Response> = Result<T, Failure>;

fn key(user: Identity, thread: &str) -> ThreadKey {
    ThreadKey::new(user, ROOT, thread)
}

fn caller(key: &ThreadKey) -> Caller {
    Caller::from(key.identity.clone()).thread(&key.thread)
}

async fn list(State(app): State<App>, User(user): User) -> Reply<Json<Value>> {
    let threads = app.threads.list(&user, ROOT, None, 50).await?.into_iter().map(|it| {
        json!({"thread": it.key.thread, "title": it.metadata["title"], "updated": it.updated, "status": it.status()})
    });
    Ok(Json(threads.collect()))
}

#[derive(serde::Deserialize)]
struct Page {
    /// The position of the first message that the client has.
    before: Option<usize>,
}

async fn page(
    State(app): State<App>,
    User(user): User,
    Path(thread): Path<String>,
    Query(page): Query<Page>,
) -> Reply<Json<Vec<StoredMessage>>> {
    Ok(Json(app.threads.messages(&key(user, &thread), page.before, 50).await?))
}

/// Starts a turn, or leaves the message for the one that is running.
async fn send(
    State(app): State<App>,
    User(user): User,
    Path(thread): Path<String>,
    text: String,
) -> Reply {
    let key = key(user, &thread);
    let run = || app.agent.run(caller(&key), text.clone());
    match run().enqueue().await {
        Err(Error::NotRunning) => {}
        left => return Ok(left.map(|()| StatusCode::ACCEPTED)?.into_response()),
    }
    let events = play(run()).await?;
    if app.threads.info(&key).await?.is_some_and(|thread| thread.metadata.is_null()) {
        let title: String = text.chars().take(40).collect();
        app.threads.set_metadata(&key, &json!({"title": title})).await?;
    }
    Ok(events)
}

async fn edit(
    State(app): State<App>,
    User(user): User,
    Path((thread, id)): Path<(String, u64)>,
    text: String,
) -> Reply {
    let key = key(user, &thread);
    app.threads.rewind(&key, id).await?;
    play(app.agent.run(caller(&key), text)).await
}

async fn regenerate(
    State(app): State<App>,
    User(user): User,
    Path((thread, id)): Path<(String, u64)>,
) -> Reply {
    let key = key(user, &thread);
    app.threads.rewind(&key, id).await?;
    play(app.agent.retry(caller(&key))).await
}

/// Streams a run's events. The run has a task of its own, so it goes on if the client hangs up.
async fn play(run: Run) -> Reply {
    let mut events = run.start().await?;
    let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel();
    tokio::spawn(async move {
        while let Some(event) = events.next().await {
            let id = event.seq.unwrap_or_default().to_string();
            drop(sender.send(sse::Event::default().id(id).json_data(event)));
        }
    });
    Ok(Sse::new(stream::poll_fn(move |task| receiver.poll_recv(task))).into_response())
}

/// Goes on from the last event that a browser got, with whole records, whichever replica has the run.
async fn follow(
    State(app): State<App>,
    User(user): User,
    Path(thread): Path<String>,
    headers: HeaderMap,
) -> impl IntoResponse {
    let after = headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok());
    let records =
        app.threads.follow(&key(user, &thread), after.unwrap_or(0)).map_err(axum::Error::new);
    Sse::new(
        records.and_then(async |it| sse::Event::default().id(it.seq.to_string()).json_data(it)),
    )
}

async fn cancel(
    State(app): State<App>,
    User(user): User,
    Path(thread): Path<String>,
) -> Reply<Json<bool>> {
    Ok(Json(app.threads.cancel(&key(user, &thread)).await?))
}

async fn erase(
    State(app): State<App>,
    User(user): User,
    Path(thread): Path<String>,
) -> Reply<Json<bool>> {
    Ok(Json(app.threads.delete(&key(user, &thread)).await?))
}

async fn pending(
    State(app): State<App>,
    staff: Staff,
    Path((user, thread)): Path<(String, String)>,
) -> Reply<Json<Vec<Pending>>> {
    Ok(Json(app.threads.pending(&key(Identity::new(staff.tenant, user), &thread)).await?))
}

/// The run acts as the customer, and the log says which member of staff decided.
async fn approve(
    State(app): State<App>,
    staff: Staff,
    Path((user, thread, id)): Path<(String, String, String)>,
) -> Reply {
    let key = key(Identity::new(staff.tenant, user), &thread);
    play(app.agent.resume(caller(&key), [Decision::approve(id).by(staff.name)])).await
}

/// An error as a status. Its causes go to the operator alone.
struct Failure(StatusCode);

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        self.0.into_response()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(match error {
            _ if error.is_conflict() => StatusCode::CONFLICT,
            Error::Invalid(_) => StatusCode::BAD_REQUEST,
            _ => {
                eprintln!("{}", error_chain(&error));
                StatusCode::INTERNAL_SERVER_ERROR
            }
        })
    }
}

impl From<RunError> for Failure {
    fn from(failed: RunError) -> Self {
        failed.error.into()
    }
}

impl From<ThreadError> for Failure {
    fn from(error: ThreadError) -> Self {
        match error {
            ThreadError::NotFound => Self(StatusCode::NOT_FOUND),
            other => Error::from(other).into(),
        }
    }
}
