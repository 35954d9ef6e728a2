use serde::{Deserialize, Serialize};

use super::{Task, TaskState, count, non_empty, nullable};

/// Which tasks to list. The default is the first page of them all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct TaskQuery {
    /// Only tasks of this conversation.
    #[serde(alias = "context_id", deserialize_with = "non_empty")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_id: Option<String>,
    /// Only tasks in this state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<TaskState>,
    /// Only tasks updated at or after this RFC 3339 time.
    #[serde(alias = "status_timestamp_after", deserialize_with = "non_empty")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status_timestamp_after: Option<String>,
    /// Whether tasks come with their artifacts.
    #[serde(alias = "include_artifacts", deserialize_with = "nullable")]
    pub include_artifacts: bool,
    /// The most messages to include with each task.
    #[serde(alias = "history_length", deserialize_with = "count")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history_length: Option<usize>,
    /// The number of tasks on a page, from 1 to 100. The default is 50.
    #[serde(alias = "page_size", deserialize_with = "count")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page_size: Option<usize>,
    /// The previous page's [`TaskPage::next_page_token`].
    #[serde(alias = "page_token", deserialize_with = "non_empty")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page_token: Option<String>,
}

impl TaskQuery {
    /// Lists only tasks of this conversation.
    #[must_use]
    pub fn context_id(mut self, id: impl Into<String>) -> Self {
        self.context_id = Some(id.into());
        self
    }

    /// Lists only tasks in this state.
    #[must_use]
    pub fn status(mut self, state: TaskState) -> Self {
        self.status = Some(state);
        self
    }

    /// Lists only tasks updated at or after this RFC 3339 time.
    #[must_use]
    pub fn status_timestamp_after(mut self, time: impl Into<String>) -> Self {
        self.status_timestamp_after = Some(time.into());
        self
    }

    /// Sets whether tasks come with their artifacts.
    #[must_use]
    pub fn include_artifacts(mut self, include: bool) -> Self {
        self.include_artifacts = include;
        self
    }

    /// Gives at most this many messages of each task.
    #[must_use]
    pub fn history_length(mut self, messages: usize) -> Self {
        self.history_length = Some(messages);
        self
    }

    /// Sets the number of tasks on a page, from 1 to 100.
    #[must_use]
    pub fn page_size(mut self, tasks: usize) -> Self {
        self.page_size = Some(tasks);
        self
    }

    /// Continues after the page that had this [`TaskPage::next_page_token`].
    #[must_use]
    pub fn page_token(mut self, token: impl Into<String>) -> Self {
        self.page_token = Some(token.into()).filter(|token| !token.is_empty());
        self
    }
}

/// One page of tasks, most recently updated first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct TaskPage {
    /// The tasks.
    #[serde(deserialize_with = "nullable")]
    pub tasks: Vec<Task>,
    /// The token for the next page. It is empty on the last page.
    #[serde(deserialize_with = "nullable")]
    pub next_page_token: String,
    /// The page size that the agent used.
    #[serde(deserialize_with = "nullable")]
    pub page_size: usize,
    /// How many tasks match, on all pages.
    #[serde(deserialize_with = "nullable")]
    pub total_size: usize,
}
