//! `#{name}` and where its value comes from.

use agent_core::template::{JsonTemplate, Template};
use agent_core::*;
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn lookup_goes_from_the_run_to_outputs_to_the_project() {
    let agent = assistant("a", &script()).build().unwrap();
    let registry = ["run", "output", "project"]
        .into_iter()
        .fold(Registry::builder().agent(agent), |registry, name| {
            registry.variable(name, "project")
        });
    let context = Context::for_agent(
        registry.build().unwrap().get("a").unwrap(),
        Caller::local().variable("run", "#{project}"),
    )
    .unwrap();
    context.save_variable("run", "output".into());
    context.save_variable("output", json!({"list": ["output"]}));

    assert_eq!(
        context.render("#{run} #{ output.list.0 } #{project} ##{run}").unwrap(),
        "#{project} output project #{run}"
    );
    assert!(matches!(context.variable("output"), Ok(Variable::Derived(_))));
    let missing = context.render("#{nothing}").unwrap_err().to_string();
    assert!(
        missing.contains("`nothing`")
            && missing.contains("set it")
            && missing.contains("`parameters`")
    );
}

#[tokio::test]
async fn a_missing_variable_fails_before_the_model_is_called() {
    let model = script();
    let failed = assistant("a", &model)
        .prompt("#{shop}")
        .build()
        .unwrap()
        .run(local(), "Go.")
        .await
        .unwrap_err();
    assert!(matches!(failed.error, Error::Variable(VariableError::Missing(_))));
    model.finish().unwrap();
}

#[test]
fn a_broken_placeholder_is_refused_with_its_position() {
    for (source, position) in [("#{", 1), ("é #{a b}", 3), ("#{a}#{}", 5), ("#{a..b}", 1)] {
        assert_eq!(Template::parse(source).unwrap_err().position, position, "{source}");
    }
}

#[test]
fn a_whole_placeholder_keeps_its_json_type() {
    let template = JsonTemplate::parse(&json!({"#{v}": ["#{v}", "v=#{v}", 1]})).unwrap();
    let filled = template.render(&mut |_: &str| Ok::<_, ()>(json!([false]))).unwrap();
    assert_eq!(filled, json!({"#{v}": [[false], "v=[false]", 1]}));
}

#[test]
fn random_text_survives_escaping_and_unknown_placeholders_stay_as_typed() {
    let mut random = fastrand::Rng::with_seed(1);
    let unreachable = |_: &str| Err::<Value, _>(());
    for _ in 0..20_000 {
        let text: String = (0..random.usize(..10))
            .map(|_| random.choice(["#", "{", "}", "#{", "a", ".", " ", "é"]).unwrap())
            .collect();
        assert_eq!(
            Template::parse(&text.replace("#{", "##{")).unwrap().render(unreachable),
            Ok(text.clone())
        );
        assert_eq!(Template::parse_known(&text, |_| false).render(unreachable), Ok(text.clone()));
        if let Err(error) = Template::parse(&text) {
            assert!(text.chars().skip(error.position - 1).take(2).eq(['#', '{']), "{text}");
        }
    }
}
