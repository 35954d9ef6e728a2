//! Builders and the registry.

use agent_core::*;

use crate::support::*;

fn fields(faults: &Faults) -> Vec<&str> {
    faults.iter().map(|fault| fault.field.as_str()).collect()
}

#[test]
fn building_reports_every_invalid_field_at_once() {
    let counter = Counter::default();
    let faults = Assistant::builder("no spaces")
        .role("Analyst")
        .instruction("Use #{a b}.")
        .temperature(f64::NAN)
        .budget(Budget::default().steps(0))
        .tools([counter.tool("twice"), counter.tool("twice"), counter.tool("bad name")])
        .tool(tool("bare", "", |text: String| async { Ok(text) }))
        .delegate(assistant("twice", &script()).build().unwrap())
        .build()
        .unwrap_err();
    let expected = [
        "key",
        "budget.steps",
        "model",
        "temperature",
        "scope",
        "instructions.0",
        "tools.twice",
        "tools.bad name.name",
        "tools.bare.parameters",
        "delegates",
    ];
    assert_eq!(fields(&faults), expected);
}

#[tokio::test]
async fn the_prompt_has_role_scope_text_and_ordered_instructions() {
    let model = script().say("Done.");
    let agent = assistant("a", &model)
        .role("Analyst")
        .scope("Q#{quarter}")
        .instruction("First.")
        .instruction("Second.")
        .build()
        .unwrap();
    agent.run(Caller::local().variable("quarter", 3), "Go.").await.unwrap();
    assert_eq!(
        last_seen(&model)[0].text(),
        "Role: Analyst\nScope: Q3\n\nHelp.\n\nInstructions:\n1. First.\n2. Second."
    );
}

#[tokio::test]
async fn a_copy_changes_without_touching_the_original() {
    let model = script().say("Done.").say("Done.");
    let original = assistant("one", &model).tool(Counter::default().tool("t")).build().unwrap();
    let copy = original.copy_as("two").prompt("Other.").without_tool("t").build().unwrap();
    copy.run(local(), "Go.").await.unwrap();
    original.run(local(), "Go.").await.unwrap();

    let seen: Vec<_> = model
        .requests()
        .iter()
        .map(|request| (request.messages[0].text().into_owned(), request.tools.len()))
        .collect();
    assert_eq!(seen, [("Other.".into(), 0), ("Help.".into(), 1)]);
    assert_eq!((&*copy.profile().name, &*original.profile().key), ("two", "one"));
}

#[test]
fn a_registry_refuses_duplicates_unknown_references_and_cycles() {
    let agent = |key| assistant(key, &script());
    let shared = agent("shared").build().unwrap();
    let proxy = Proxy::builder("proxy").tool(Counter::default().tool("t")).build().unwrap();
    let builders = [
        agent("twin").delegate(shared.clone()),
        agent("twin").delegate(shared.clone()),
        agent("lost").parent("x").delegate("y").handoff("z"),
        agent("hen").parent("egg"),
        agent("egg").parent("hen"),
        agent("clash").tool(Counter::default().tool("t")).delegate("proxy"),
        Assistant::builder("orphan").prompt("Hm.").parent(proxy),
    ];
    let registry =
        builders.into_iter().fold(Registry::builder().agent(shared), |registry, agent| {
            registry.agent(agent.build().unwrap())
        });
    let expected = [
        "twin.key",
        "clash.delegates",
        "egg.parent",
        "hen.parent",
        "lost.parent",
        "lost.delegates",
        "lost.handoffs",
        "orphan.model",
    ];
    assert_eq!(fields(&registry.build().unwrap_err()), expected);
}

#[tokio::test]
async fn a_key_outside_any_registry_is_a_clear_error() {
    let failed = assistant("a", &script())
        .delegate("ghost")
        .build()
        .unwrap()
        .run(local(), "Go.")
        .await
        .unwrap_err();
    assert!(failed.to_string().contains("`ghost`") && failed.to_string().contains("Registry"));
}

#[test]
fn a_registry_searches_and_draws_its_agents() {
    let billing = assistant("billing", &script())
        .name("Bills \"&\" <more>")
        .description("Settles Invoices")
        .parent("end")
        .build()
        .unwrap();
    let desk = assistant("end", &script()).delegate(billing).handoff("human").build().unwrap();
    let registry = Registry::builder()
        .agent(desk)
        .agent(assistant("human", &script()).global(true).build().unwrap())
        .build()
        .unwrap();

    assert_eq!(
        registry.search("invoice BILL").iter().map(|profile| &*profile.key).collect::<Vec<_>>(),
        ["billing"]
    );
    assert_eq!(registry.root_of("billing"), Some("end"));
    let expected = r#"flowchart LR
  subgraph g1["end"]
    a0["billing: Bills #34;#38;#34; #60;more#62;"]
    a1["end"]
  end
  a2["human (global)"]
  a1 -->|delegates| a0
  a1 ==>|hands off| a2
"#;
    assert_eq!(registry.to_mermaid(), expected);
}
