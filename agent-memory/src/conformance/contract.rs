//! What the documentation of [`Store`](crate::store::Store) promises.

use jiff::Timestamp;

use super::{Fixture, Outcome, same};
use crate::store::{Filter, Head, IndexChange, Namespace, Page};
use crate::{Entry, Error, Scope};

const ALL: Filter = Filter::After { version: 0, limit: 100 };

fn entry(id: &str) -> Entry {
    Entry::new(id, "text", Timestamp::UNIX_EPOCH)
}

/// Commits entries with these ids to a new namespace, and gives their versions.
async fn filled<const N: usize>(
    fixture: &Fixture,
    scope: Scope,
    ids: [&str; N],
) -> Outcome<(Namespace, [u64; N])> {
    let namespace = Namespace::new(&fixture.alice(), scope)?;
    let versions = fixture.store.commit(&namespace, &[], &ids.map(entry)).await?;
    Ok((namespace, versions.try_into().map_err(|_| "a commit must give one version an entry")?))
}

pub(super) async fn entries_come_back_as_written(fixture: &Fixture) -> Outcome {
    let (store, awkward) = (&fixture.store, "'; -- \0 \\ % 咖啡 🙂");
    let namespace = Namespace::new(&fixture.key(awkward, awkward, awkward), Scope::Thread)?;
    let [speaker, thread, agent, user] =
        [awkward, "", "agent", "user"].map(|name| Some(name.to_owned()));
    let full = Entry {
        speaker,
        thread,
        agent,
        user,
        utc_offset: -28_800,
        ..Entry::new(awkward, awkward, Timestamp::from_microsecond(-1_234_567)?)
    };
    let mut entries = [entry("z"), full, entry("Z")];
    let versions = store.commit(&namespace, &[], &entries).await?;
    entries.iter_mut().zip(&versions).for_each(|(entry, version)| entry.version = *version);
    let [first, _, last] = entries.each_ref().map(|entry| entry.version);

    same(store.head(&namespace).await?, Head::new(3, last, 0))?;
    same(store.versions(&namespace).await?, versions)?;
    same(store.read(&namespace, ALL).await?, &entries)?;
    same(
        store.read(&namespace, Filter::After { version: first, limit: 1 }).await?,
        &entries[1..2],
    )?;
    let ends = [entries[0].clone(), entries[2].clone()];
    same(store.read(&namespace, Filter::Versions(vec![last, last + 1, first])).await?, &ends)?;
    same(
        store.read(&namespace, Filter::Ids(["Z", "missing", "z"].map(String::from).into())).await?,
        &ends,
    )?;
    same(store.read_with_head(&namespace, ALL).await?, (entries.to_vec(), Head::new(3, last, 0)))?;
    let [tenant, user, ..] = namespace.parts();
    same(store.namespaces(tenant, Some(user)).await?, [namespace.clone()])?;
    same(store.namespaces(tenant, None).await?, [namespace.clone()])?;
    same(store.namespaces(tenant, Some("")).await?, [])
}

pub(super) async fn a_conflict_changes_nothing(fixture: &Fixture) -> Outcome {
    let store = &fixture.store;
    let (namespace, [a, b]) = filled(fixture, Scope::Agent, ["a", "b"]).await?;
    // Not a version of the first namespace, even if each counts from 1.
    let (_, [.., foreign]) = filled(fixture, Scope::Thread, ["c", "d", "e"]).await?;
    let before = (store.head(&namespace).await?, store.read(&namespace, ALL).await?);
    for (remove, insert) in
        [(vec![a], ["new", "b"]), (vec![a, foreign], ["new", "newer"]), (vec![b], ["new", "new"])]
    {
        let result = store.commit(&namespace, &remove, &insert.map(entry)).await;
        same(matches!(result, Err(Error::Conflict)), true)?;
        same(&(store.head(&namespace).await?, store.read(&namespace, ALL).await?), &before)?;
    }
    same(store.read(&namespace, Filter::Versions(vec![foreign])).await?, [])
}

pub(super) async fn versions_are_never_reused(fixture: &Fixture) -> Outcome {
    let store = &fixture.store;
    let (namespace, [a, b]) = filled(fixture, Scope::Agent, ["a", "b"]).await?;
    store.commit(&namespace, &[b], &[]).await?;
    same(store.head(&namespace).await?, Head::new(1, b, 0))?;
    store.commit(&namespace, &[a], &[]).await?;
    same(store.head(&namespace).await?, Head::default())?;
    same(store.namespaces(&namespace.parts()[0], None).await?, [])?;
    let (_, [again]) = filled(fixture, Scope::Agent, ["a"]).await?;
    same(0 < a && a < b && b < again, true)
}

pub(super) async fn pages_change_with_their_entries(fixture: &Fixture) -> Outcome {
    let (store, Some(pages)) = (&fixture.store, fixture.store.pages()) else { return Ok(()) };
    let (namespace, [a, b, c, d]) = filled(fixture, Scope::Agent, ["a", "b", "c", "d"]).await?;
    let (other, _) = filled(fixture, Scope::Thread, ["a"]).await?;
    let (namespace, top) = (&namespace, i64::MAX.cast_unsigned());
    let page = |key, data: &[u8]| Page::new(key, data.to_vec());
    let change = |base, revision, added: &[u64], pages: &[Page]| IndexChange {
        base,
        revision,
        added: added.to_vec(),
        pages: pages.to_vec(),
    };
    let state = async || {
        let revision = store.head(namespace).await?.revision;
        Outcome::Ok((revision, pages.read_pages(namespace, vec![0..=top]).await?))
    };
    let written = [page(0, b"\0"), page(1, b"one"), page(2, b"two"), page(top, &[0xff; 9_000])];
    pages.commit_indexed(namespace, &[], &[], change(0, top, &[a, b, c], &written)).await?;
    same(pages.read_pages(namespace, vec![1..=1, 2..=5]).await?, &written[1..3])?;
    same(pages.read_pages(&other, vec![0..=top]).await?, [])?;
    store.commit(namespace, &[], &[entry("e")]).await?;
    same(state().await?, (top, written.to_vec()))?;

    let edited = [page(1, b""), page(2, b"new"), page(top, b"")];
    pages.commit_indexed(namespace, &[b], &[], change(top, 7, &[], &edited)).await?;
    for (remove, base, added) in [(a, 6, vec![]), (a, 7, vec![a, b, c]), (b, 7, vec![])] {
        let result = pages
            .commit_indexed(namespace, &[remove], &[], change(base, 8, &added, &written))
            .await;
        same(matches!(result, Err(Error::Conflict)), true)?;
        same(state().await?, (7, vec![page(0, b"\0"), page(2, b"new")]))?;
    }
    store.commit(namespace, &[d], &[]).await?;
    same(state().await?, (0, vec![]))?;

    pages.commit_indexed(namespace, &[], &[], change(0, 9, &[], &written)).await?;
    let all = store.versions(namespace).await?;
    pages.commit_indexed(namespace, &all, &[], change(9, 10, &[], &edited)).await?;
    filled(fixture, Scope::Agent, ["a"]).await?;
    same(state().await?, (0, vec![]))
}

pub(super) async fn vectors_follow_their_entries(fixture: &Fixture) -> Outcome {
    let store = &fixture.store;
    let (namespace, [a, b, c]) = filled(fixture, Scope::Agent, ["a", "b", "c"]).await?;
    let namespace = &namespace;
    let read = |model, after| async move {
        let vectors = store.vectors(namespace, model, after, 10).await?;
        Outcome::Ok(
            vectors.into_iter().map(|vector| (vector.version, vector.values)).collect::<Vec<_>>(),
        )
    };
    store.set_vectors(namespace, "old", vec![(a, vec![0.1, -2.0]), (c + 1, vec![1.0])]).await?;
    let seen = store.head(namespace).await?.latest_vector;
    store.set_vectors(namespace, "old", vec![(b, vec![3.0])]).await?;
    same(read("old", 0).await?, [(a, vec![0.1, -2.0]), (b, vec![3.0])])?;
    same(read("old", seen).await?, [(b, vec![3.0])])?;
    same(store.vectors(namespace, "old", 0, 1).await?.len(), 1)?;

    store.set_vectors(namespace, "new", vec![(a, vec![4.0])]).await?;
    store.commit(namespace, &[b], &[]).await?;
    same(read("old", 0).await?, [])?;
    same(read("new", seen).await?, [(a, vec![4.0])])?;
    let last = store.vectors(namespace, "new", 0, 10).await?.pop().map(|vector| vector.sequence);
    same(Some(store.head(namespace).await?.latest_vector), last)
}
