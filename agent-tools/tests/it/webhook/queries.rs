use std::path::Path;

use super::*;

async fn search(query: &str, given: &Value) -> Result<String, String> {
    let tool = Webhook::get("hook", "https://shop.example/")
        .jmespath_query(query)
        .mock_response(given.clone());
    call(&tool.build().map_err(|faults| faults.to_string())?, json!({})).await
}

#[tokio::test]
async fn dates_order_and_long_ids_compare_exactly() {
    let (low, high) = (1_700_000_000_000_000_001_u64, 1_700_000_000_000_000_100_u64);
    let given = json!([{ "id": high, "t": "2026-07-01", "x": 0.5 }, { "id": low, "t": "2026-01-01", "x": 1.5 }]);
    for (query, expected) in [
        ("[?t > '2026-06-01'].id", json!([high])),
        ("[?id == `1700000000000000001`].id", json!([low])),
        ("[?id > `1700000000000000001`].id", json!([high])),
        ("[?[id] != `[1700000000000000001]`].id", json!([high])),
        ("[?x > `0.75`].x", json!([1.5])),
        ("contains([].id, `1700000000000000002`)", json!(false)),
        ("sort([].id)", json!([low, high])),
        ("sort_by(@, &id)[].id", json!([low, high])),
        ("[min([].id), min_by(@, &id).id, max_by(reverse(@), &id).id]", json!([low, low, high])),
        ("[sum([].id), sum([].x), abs([1].id), ceil([0].x)]", json!([low + high, 2, low, 1])),
        (
            "[avg(`[]`), to_number('true'), to_number('1700000000000000001')]",
            json!([null, null, low]),
        ),
        ("[1::2147483647].id", json!([low])),
    ] {
        assert_eq!(search(query, &given).await.unwrap(), expected.to_string(), "{query}");
    }
}

#[test]
fn mistakes_are_found_when_the_tool_is_built() {
    for (query, remedy) in [
        ("[?price > 10]", "backticks"),
        ("lenght(a)", "no function `lenght`"),
        ("length(a, b)", "takes 1"),
        ("a[::0]", "step"),
        ("&a", "sort_by"),
    ] {
        assert_has(
            try_hook(json!({ "url": "https://h.example", "jmespath_query": query })).unwrap_err(),
            remedy,
        );
    }
}

#[tokio::test]
async fn no_query_overflows_the_stack() {
    for (open, close) in [
        ("(", ")"),
        ("[", "]"),
        ("!", ""),
        ("*.", ""),
        ("a.", ""),
        ("{a:", "}"),
        ("[?", "]"),
        ("& ", ""),
        ("a||", ""),
    ] {
        for depth in [7, 20, 31, 63, 99, 800, 1000, 2000, 4000, 100_000] {
            let nested = format!("{}a{}", open.repeat(depth), close.repeat(depth));
            let result = search(&nested, &json!({ "a": 1 })).await;
            assert!(depth < 800 || open == "(" || result.is_err(), "{open} {depth}");
            assert!(search(&open.repeat(depth), &json!(1)).await.is_err());
        }
    }
}

#[tokio::test]
async fn no_query_exhausts_memory() {
    let wide = format!("`[{}1]`", "1,".repeat(300));
    let deep = format!("({}@{})", "[".repeat(80), "]".repeat(80));
    for query in [
        format!("@{}", "|[@,@]".repeat(60)),
        format!("@{}", "|{a:@,b:@}".repeat(60)),
        format!("@{}", "|[@,@][]".repeat(40)),
        format!("@{}", "|to_string([@])".repeat(60)),
        format!("'ab'{}", "|join(@,[@,@])".repeat(60)),
        format!("{wide}{}", format!("|map(&{wide},@)[]").repeat(4)),
        format!("@{}", format!("|{deep}").repeat(15)),
    ] {
        assert_has(search(&query, &json!([1])).await.unwrap_err(), "it builds");
    }
}

#[tokio::test]
async fn no_query_panics() {
    let pieces = [
        "a",
        "b",
        "@",
        ".",
        "*",
        "[",
        "]",
        "[]",
        "[?",
        "(",
        ")",
        "{a:",
        "}",
        ",",
        ":",
        "|",
        "||",
        "&",
        "!",
        "==",
        "<",
        "-1",
        "2147483647",
        "-٣",
        "`1e308`",
        "'é'",
        "`",
        "sort_by(a,&",
        "sum(",
        "avg(",
        "max(",
        "join(",
        "map(&",
        "merge(",
        "abs(",
        "to_number(",
    ];
    let given = json!({ "a": [1e308, 1e308, -3, u64::MAX], "b": [{ "a": "x" }, { "a": 1 }, null] });
    let mut random = fastrand::Rng::with_seed(11);
    let mut answered = 0;
    for _ in 0..5000 {
        let query = jumble(&mut random, &pieces, 6);
        match search(&query, &given).await {
            Ok(_) => answered += 1,
            Err(error) => assert!(!error.contains("panic"), "{query}: {error}"),
        }
    }
    assert!(answered > 100);
}

/// Numbers as floats, since the suite counts `6.0` and `6` as one.
fn by_value(value: &Value) -> Value {
    match value {
        Value::Number(number) => json!(number.as_f64()),
        Value::Array(items) => items.iter().map(by_value).collect(),
        Value::Object(fields) => fields.iter().map(|(key, field)| (key, by_value(field))).collect(),
        other => other.clone(),
    }
}

#[tokio::test]
#[ignore = "needs the JMESPath compliance suite under SHARED_DATA"]
async fn the_compliance_suite_passes() {
    let folder = Path::new(&std::env::var("SHARED_DATA").expect("SHARED_DATA")).join("jmespath");
    let files = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let (mut cases, mut failed) = (0, Vec::new());
    for file in files.filter(|path| path.extension().is_some_and(|kind| kind == "json")) {
        let suites: Vec<Value> = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        for suite in &suites {
            for case in suite["cases"].as_array().unwrap() {
                cases += 1;
                let found = search(case["expression"].as_str().unwrap(), &suite["given"]).await;
                let passed = match (case.get("result"), &found) {
                    (Some(Value::String(expected)), Ok(text)) if !expected.is_empty() => {
                        expected == text
                    }
                    (Some(expected), Ok(text)) => serde_json::from_str(text)
                        .is_ok_and(|found| by_value(&found) == by_value(expected)),
                    (expected, found) => expected.is_none() && found.is_err(),
                };
                failed.extend((!passed).then(|| format!("{case}: {found:?}")));
            }
        }
    }
    assert_eq!((cases, failed), (892, vec![]));
}
