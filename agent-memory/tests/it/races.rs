//! Another writer comes between two steps, at each point in turn.

use agent_core::Identity;
use agent_core::store::{Batch, ThreadStore};
use agent_memory::{Memories, NewMemory, Scope, Selection};
use futures_util::FutureExt;

use crate::support::{Watched, add, ana, found, lease};

fn plan(text: &str) -> [NewMemory; 1] {
    [NewMemory::new(text).id("plan")]
}

#[tokio::test]
async fn a_memory_that_is_replaced_during_a_search_is_still_found() {
    for step in 0.. {
        let store = Watched::default();
        let elsewhere = Memories::new(store.inner.clone());
        add(&elsewhere, plan("the basic plan")).await;
        store.intrude(step, async move {
            add(&elsewhere, plan("the premium plan")).await;
        });
        let hits = found(&Memories::new(store.clone()), "plan").await;
        assert_eq!(hits.len(), 1, "step {step}");
        if !store.has_intruded() {
            assert!(step >= 2);
            break;
        }
    }
}

#[tokio::test]
async fn a_run_that_still_has_its_thread_stores_nothing_that_an_erasure_misses() {
    for step in 0.. {
        let (store, lease) = (Watched::default(), lease());
        let run = Memories::new(store.inner.clone());
        add(&run, ["tea"]).await;
        run.claim(&ana(), &lease).await.unwrap();
        store.intrude(step, async move {
            if run.append(&ana(), &lease, &Batch::default()).await.is_ok() {
                for scope in Scope::ALL {
                    run.add(&ana(), scope, ["more tea"]).await.unwrap();
                }
            }
        });
        let memories = Memories::new(store.clone());
        memories.erase(&Selection::user(&ana().identity)).await.unwrap();
        let intruded = store.has_intruded();
        assert!(found(&memories, "tea").await.is_empty(), "step {step}");
        if !intruded {
            assert!(step >= 2);
            break;
        }
    }
}

#[tokio::test]
async fn an_erasure_waits_for_the_writes_of_its_own_tenant_alone() {
    let (store, (release, released)) = (Watched::default(), tokio::sync::oneshot::channel::<()>());
    let memories = Memories::new(store.clone());
    // The write's first step reads, and its second commits.
    store.intrude(1, async move { released.await.unwrap() });
    let mut write = Box::pin(add(&memories, ["tea"]));
    assert!(write.as_mut().now_or_never().is_none() && store.has_intruded());

    memories.erase(&Selection::tenant(&Identity::for_tenant("other"))).await.unwrap();
    let selection = Selection::user(&ana().identity);
    let mut erasure = Box::pin(memories.erase(&selection));
    assert!(erasure.as_mut().now_or_never().is_none());
    drop(write);
    release.send(()).unwrap();
    assert_eq!(erasure.await.unwrap().memories, 1);
}
