//! Seeded trees of delegates, pipelines, parallel calls and approvals, stopped everywhere.

use std::sync::{Arc, Mutex};

use agent_core::*;
use fastrand::Rng;
use serde_json::json;
use tokio::time::sleep;

use crate::support::*;

/// Makes the round of calls that its place in the conversation gives, and then answers.
struct Plan(Vec<Vec<ToolCall>>);

#[async_trait]
impl Model for Plan {
    fn name(&self) -> &str {
        "plan"
    }
    async fn complete(&self, request: ModelRequest<'_>) -> Result<ModelResponse, ModelError> {
        sleep(ms(1)).await;
        let step = request.messages.iter().filter(|it| it.role == Role::Assistant).count();
        Ok(ModelResponse::new(match self.0.get(step) {
            Some(calls) => Message::assistant(Content::None).with_calls(calls.clone()),
            None => Message::assistant("Done."),
        }))
    }
}

/// The store in use, and each effect with the number of writes before it.
type World = Arc<Mutex<(Store, Vec<(u64, usize)>)>>;

fn tree(random: &mut Rng, depth: u32, name: &str, world: &World) -> Arc<dyn Subagent> {
    if depth < 2 && random.u64(..4) == 0 {
        let [one, two] = ["p", "q"]
            .map(|it| AgentRef::Agent(tree(random, depth + 1, &format!("{name}{it}"), world)));
        return Arc::new(Pipeline::builder(name).step(one).step(two).build().unwrap());
    }
    let effect = |name: &str| {
        let world = world.clone();
        tool(name, "", move |it: Amount| {
            let (store, effects) = &mut *world.lock().unwrap();
            effects.push((it.amount, store.state().writes.len()));
            async move {
                sleep(ms(it.amount % 5)).await;
                Ok(())
            }
        })
    };
    let mut agent = Assistant::builder(name).prompt("Help.").tool(effect("pay"));
    agent = agent.tool(effect("refund").require_approval());
    let mut rounds = Vec::new();
    for round in 0..=random.u64(..2) {
        let mut calls = Vec::new();
        for call in 0..=random.u64(..3) {
            let (id, amount) =
                (format!("{name}{round}{call}"), json!({"amount": random.u64(..1 << 30)}));
            calls.push(match random.u64(..3) {
                0 if depth < 2 => {
                    agent = agent.delegate(AgentRef::Agent(tree(random, depth + 1, &id, world)));
                    ToolCall::new(&id, &id, task().to_string())
                }
                1 => ToolCall::new(id, "refund", amount.to_string()),
                _ => ToolCall::new(id, "pay", amount.to_string()),
            });
        }
        rounds.push(calls);
    }
    Arc::new(agent.model(Plan(rounds)).build().unwrap())
}

async fn finish(agent: &Arc<dyn Subagent>, mut run: Run, store: &Store) -> Outcome {
    for _ in 0..200 {
        let outcome = run.store(store.clone()).await.map_err(|it| it.error).unwrap();
        let Some(first) = outcome.pending().first() else { return outcome };
        run = Run::resume(agent.clone(), ana(), [first.approve()]);
    }
    panic!("it never ends")
}

#[tokio::test(start_paused = true)]
async fn no_crash_in_a_seeded_tree_repeats_an_effect() {
    let mut cuts = 0;
    for seed in 0..8 {
        let (world, store) = (World::default(), Store::default());
        world.lock().unwrap().0 = store.clone();
        let agent = tree(&mut Rng::with_seed(seed), 0, "a", &world);
        finish(&agent, Run::new(agent.clone(), ana(), "Go."), &store).await;
        let (all, writes) =
            (std::mem::take(&mut world.lock().unwrap().1), store.state().writes.len());
        for cut in 1..writes {
            let crashed = store.after_writes(cut).await;
            sleep(ms(31_000)).await;
            let done = finish(&agent, Run::retry(agent.clone(), ana()), &crashed).await;
            assert_valid(&done.history);
            assert_eq!(done.text(), "Done.");
            let again = std::mem::take(&mut world.lock().unwrap().1);
            let is_unknown = format!("{:?}", crashed.state().writes).contains("outcome unknown");
            for (effect, after) in &all {
                let count =
                    again.iter().filter(|it| it.0 == *effect).count() + usize::from(*after <= cut);
                assert!(count <= 1, "seed {seed}, cut {cut}");
                assert!(count == 1 || is_unknown, "seed {seed}, cut {cut}");
            }
            cuts += 1;
        }
    }
    assert!(cuts > 100, "{cuts} cuts");
}

#[tokio::test(start_paused = true)]
async fn no_cancel_suspend_or_drop_in_a_seeded_tree_repeats_an_effect() {
    let mut stops = 0;
    for (seed, how) in (0..8).flat_map(|seed| [0, 1, 2].map(|how| (seed, how))) {
        let (world, store) = (World::default(), Store::default());
        store.state().write_delay = ms(1);
        let (agent, mut dice) =
            (tree(&mut Rng::with_seed(seed), 0, "a", &world), Rng::with_seed(seed + how));
        let mut run = Run::new(agent.clone(), ana(), "Go.");
        for round in 0.. {
            assert!(round < 999, "seed {seed} never ends");
            let (token, limit) = (CancellationToken::new(), ms(1 + dice.u64(..14)));
            let later = token.clone();
            tokio::spawn(async move { (sleep(limit).await, later.cancel()) });
            let stored = run.store(store.clone());
            let result = match how {
                0 => stored.cancel_on(&token).await.ok(),
                1 => stored.suspend_on(&token).await.ok(),
                _ => tokio::time::timeout(limit, stored.into_future())
                    .await
                    .ok()
                    .map(|it| it.map_err(|it| it.error).unwrap()),
            };
            stops += usize::from(result.is_none());
            sleep(ms(50)).await;
            let history = store.history(&key("a")).await.unwrap();
            if history.last().is_some_and(|it| it.text() == "Done." && it.role == Role::Assistant) {
                assert_valid(&history);
                break;
            }
            run = match history.pending().first() {
                Some(first) => Run::resume(agent.clone(), ana(), [first.approve()]),
                None => Run::retry(agent.clone(), ana()),
            };
        }
        let mut effects: Vec<_> = world.lock().unwrap().1.iter().map(|it| it.0).collect();
        effects.sort();
        assert!(effects.windows(2).all(|it| it[0] != it[1]), "seed {seed}, way {how}");
    }
    assert!(stops > 20, "{stops} stops");
}
