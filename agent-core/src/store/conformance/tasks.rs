//! The index of tasks.

use jiff::{SignedDuration, Timestamp};

use super::{Fixture, Outcome, adding, lapsed, lasting, removing, row, same, tick};
use crate::ThreadKey;
use crate::store::{Batch, TaskFilter, TaskInfo, TaskListing, TaskOwner, TaskRow, TaskState};

impl Fixture<'_> {
    fn owner(&self, caller: &str, end_user: Option<&str>) -> TaskOwner {
        let (caller, end_user) = (caller.into(), end_user.map(Into::into));
        TaskOwner { agent: self.tenant.as_str().into(), caller, end_user }
    }

    /// A task whose one record has this number, which is also its time in microseconds.
    fn task(&self, name: &str, state: TaskState, seq: u64) -> TaskRow {
        let updated = Timestamp::UNIX_EPOCH + SignedDuration::from_micros(seq.cast_signed());
        let id = format!("{}{name}", self.tenant);
        TaskRow { id, owner: self.owner("shop", None), state, updated, records: vec![seq] }
    }

    async fn names(&self, listing: TaskListing) -> Outcome<Vec<String>> {
        let is_ordered = matches!(listing, TaskListing::Page { .. });
        let found = self.store.tasks(&listing).await?.into_iter();
        let mut names: Vec<_> = found.map(|it| it.task.id.replace(&self.tenant, "")).collect();
        if !is_ordered {
            names.sort_unstable();
        }
        Ok(names)
    }
}

fn with(tasks: impl IntoIterator<Item = TaskRow>, seq: u64) -> Batch {
    Batch { tasks: tasks.into_iter().collect(), ..adding([row(seq)]) }
}

pub(super) async fn a_task_is_replaced_and_goes_with_its_last_row(
    fixture: &Fixture<'_>,
) -> Outcome {
    let (store, key) = (fixture.store, fixture.key("t"));
    let find = async |task: &TaskRow| store.tasks(&TaskListing::One(task.id.clone())).await;
    let info = |task: &TaskRow| [TaskInfo { key: key.clone(), task: task.clone() }];
    let owner = fixture.owner("sh\0öp", Some(""));
    let begun = TaskRow { owner, ..fixture.task("a", TaskState::Working, 1) };
    let updated = Timestamp::from_second(9)?;
    let ended = TaskRow { state: TaskState::Failed, updated, records: vec![1, 2], ..begun.clone() };
    let other = fixture.task("b", TaskState::Waiting, 3);

    fixture.write(&key, with([begun.clone()], 1)).await?;
    same(find(&begun).await?, info(&begun))?;
    fixture.write(&key, with([ended.clone()], 2)).await?;
    // A batch that is sent again changes nothing.
    fixture.write(&key, with([begun.clone()], 1)).await?;
    same(find(&begun).await?, info(&ended))?;

    fixture.write(&key, with([other.clone()], 3)).await?;
    fixture.write(&key, removing([1..2, 3..4], adding([row(4)]))).await?;
    same(find(&ended).await?, info(&ended))?;
    same(find(&other).await?, [])?;
    store.delete(&key).await?;
    same(find(&ended).await?, [])?;
    let filter = TaskFilter { owner: ended.owner, thread: None, state: None, since: None };
    same(store.count_tasks(&filter).await?, 0)
}

pub(super) async fn a_callers_tasks_come_in_pages(fixture: &Fixture<'_>) -> Outcome {
    let of = |owner, task| TaskRow { owner, ..task };
    let first = [
        fixture.task("a", TaskState::Completed, 1),
        of(fixture.owner("shop", Some("ana")), fixture.task("b", TaskState::Waiting, 2)),
        of(fixture.owner("shop2", None), fixture.task("x", TaskState::Completed, 2)),
    ];
    let agent = format!("{}2", fixture.tenant);
    let second = [
        fixture.task("c", TaskState::Completed, 2),
        fixture.task("d", TaskState::Cancelled, 3),
        of(
            TaskOwner { agent: agent.into(), ..fixture.owner("shop", None) },
            fixture.task("y", TaskState::Failed, 3),
        ),
    ];
    let (since, cursor) = (second[0].updated, (second[0].updated, second[0].id.clone()));
    fixture.write(&fixture.key("first"), with(first, 3)).await?;
    fixture.write(&fixture.key("second"), with(second, 3)).await?;

    let all =
        TaskFilter { owner: fixture.owner("shop", None), thread: None, state: None, since: None };
    let filters = [
        (all.clone(), vec!["d", "c", "b", "a"]),
        (TaskFilter { owner: fixture.owner("shop", Some("ana")), ..all.clone() }, vec!["b"]),
        (TaskFilter { owner: fixture.owner("shop", Some("")), ..all.clone() }, vec![]),
        (TaskFilter { thread: Some("first".into()), ..all.clone() }, vec!["b", "a"]),
        (TaskFilter { state: Some(TaskState::Completed), ..all.clone() }, vec!["c", "a"]),
        (TaskFilter { since: Some(since), ..all.clone() }, vec!["d", "c", "b"]),
    ];
    for (filter, names) in filters {
        same(fixture.store.count_tasks(&filter).await?, names.len() as u64)?;
        same(fixture.names(TaskListing::Page { filter, before: None, limit: 9 }).await?, names)?;
    }
    let page = |before| TaskListing::Page { filter: all.clone(), before, limit: 2 };
    same(fixture.names(page(None)).await?, ["d", "c"])?;
    same(fixture.names(page(Some(cursor))).await?, ["b", "a"])
}

pub(super) async fn active_and_stale_tasks_are_found(fixture: &Fixture<'_>) -> Outcome {
    let write = async |name: &str, lease| -> Outcome<ThreadKey> {
        let states = [TaskState::Submitted, TaskState::Working, TaskState::Waiting];
        let tasks =
            (1..).zip(states).map(|(n, state)| fixture.task(&format!("{name}{n}"), state, 1));
        let key = fixture.key(name);
        fixture.store.claim(&key, &lease).await?;
        fixture.store.append(&key, &lease, &with(tasks, 1)).await?;
        tick().await;
        Ok(key)
    };
    let held = write("held", lasting("run")).await?;
    write("old", lapsed("run")).await?;
    let before = fixture.info(&write("new", lapsed("run")).await?).await?.updated;

    let agent = || fixture.tenant.clone();
    same(fixture.names(TaskListing::Active(held)).await?, ["held1", "held2"])?;
    let unattended = fixture.names(TaskListing::Unattended { agent: agent() }).await?;
    same(unattended, ["new1", "new2", "old1", "old2"])?;
    let stale = |limit| fixture.names(TaskListing::Stale { agent: agent(), before, limit });
    same(stale(9).await?, ["old1", "old2", "old3"])?;
    same(stale(2).await?.len(), 2)
}
