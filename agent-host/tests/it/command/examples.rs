//! The example projects, run as their READMEs say, and with their mocks switched off.

use std::path::Path;

use serde_json::json;
use wiremock::{Mock, MockServer, ResponseTemplate, matchers};

use super::finish;
use crate::folder::Folder;

/// A copy of the example, with `edit` applied to each file.
fn example(name: &str, edit: &dyn Fn(String) -> String) -> Folder {
    let (folder, root) = (
        Folder::empty(),
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/projects").join(name),
    );
    let mut unvisited = vec![root.clone()];
    while let Some(path) = unvisited.pop() {
        match path.read_dir() {
            // Someone has run the example where it lies.
            _ if path.ends_with(".agents/data") => {}
            Ok(entries) => unvisited.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => drop(folder.write(
                path.strip_prefix(&root).unwrap().to_str().unwrap(),
                edit(std::fs::read_to_string(&path).unwrap()),
            )),
        }
    }
    folder.assert_faults(&[]);
    folder
}

fn live(name: &str, server: &MockServer) -> Folder {
    example(name, &|text| {
        let text = text.replace("mock_response_enabled: true", "mock_response_enabled: false");
        text.replace("mock: true", &format!("base_url: {}", server.uri()))
            .replace("https://shop.example", &server.uri())
            .replace("https://clinic.example", &server.uri())
    })
}

#[tokio::test]
async fn the_support_desk_runs_offline() {
    let desk = example("support-desk", &|text| text);
    let say = async |text| {
        desk.agents(&[
            "run",
            "support",
            text,
            "--thread",
            "t1",
            "--var",
            "whatsapp_to=+15550100100",
        ])
        .await
    };
    let order = say("Where is my order?").await;
    assert!(
        order.exits(0).contains("2027-01-05") && !order.out.contains("cost_price"),
        "{order:?}"
    );
    say("How many litres does the kettle hold?").await.prints("1.7 litres");
    say("Is it in stock?").await.prints("14");
    say("When do I get my refund?").await.prints("five working days");
    say("Please confirm").await.prints("nothing was sent");
    say("I want to send back the kettle").await.exits(3);
    desk.agents(&["run", "support", "--thread", "t1", "--allow"]).await.prints("R-77");
    say("Send me the instructions").await.prints("nothing was sent");
}

#[tokio::test]
async fn the_support_desk_begins_a_return_and_sends_its_id_over_whatsapp() {
    let server = MockServer::start().await;
    let expect = |path, token, body, reply| {
        Mock::given(matchers::path(path))
            .and(matchers::bearer_token(token))
            .and(matchers::body_partial_json(body))
            .respond_with(ResponseTemplate::new(200).set_body_json(reply))
            .expect(1)
            .mount(&server)
    };
    expect(
        "/api/orders/A-1001/returns",
        "shop-key",
        json!({"sku": "KT-200", "channel": "support-agent"}),
        json!({"id": "R-9"}),
    )
    .await;
    let template = json!({"name": "return_instructions", "components": [{"type": "body", "parameters": [{"type": "text", "text": "R-9"}]}]});
    let message = json!({"to": "+15550100100", "template": template});
    expect(
        "/v25.0/100000000000001/messages",
        "wa-key",
        message,
        json!({"messages": [{"id": "wamid.1"}]}),
    )
    .await;

    let desk = live("support-desk", &server);
    for (text, code) in
        [("I want to send back the kettle", 3), ("--allow", 0), ("Send me the instructions", 0)]
    {
        let mut command = desk.command(&[
            "run",
            "support",
            text,
            "--thread",
            "t1",
            "--var",
            "whatsapp_to=+15550100100",
        ]);
        finish(
            command.envs([
                ("AGENTS_TRUST", "1"),
                ("SHOP_TOKEN", "shop-key"),
                ("WHATSAPP_TOKEN", "wa-key"),
            ]),
            "",
        )
        .await
        .exits(code);
    }
}

#[tokio::test]
async fn the_clinic_runs_offline() {
    let clinic = example("clinic", &|text| text);
    let say = async |text| {
        clinic
            .agents(&[
                "run",
                "scheduler",
                text,
                "--thread",
                "t1",
                "--var",
                "patient_id=P-7",
                "--var",
                "whatsapp_to=+15550100100",
            ])
            .await
    };
    let slots = say("What is free on Monday?").await;
    assert!(slots.exits(0).contains("09:30") && !slots.out.contains("09:00"), "{slots:?}");
    say("Book 9:30").await.prints("AP-31");
    say("Confirm it").await.prints("nothing was sent");
    say("Who treats allergies?").await.prints("derm-1");
    say("Cancel it").await.exits(3);
}

#[tokio::test]
async fn the_clinic_puts_the_models_values_in_the_query() {
    let server = MockServer::start().await;
    let slots = ResponseTemplate::new(200)
        .set_body_json(json!({"slots": [{"start": "noon", "free": true}]}));
    Mock::given(matchers::header("x-api-key", "clinic-key"))
        .respond_with(slots)
        .mount(&server)
        .await;
    let clinic = live("clinic", &server);
    let mut command = clinic.command(&[
        "tool",
        "scheduler",
        "available-slots",
        "--args",
        r#"{"date": "2027-02-01", "doctor_id": "a&b"}"#,
    ]);
    finish(command.envs([("AGENTS_TRUST", "1"), ("CLINIC_API_KEY", "clinic-key")]), "")
        .await
        .prints("noon");
    assert_eq!(
        server.received_requests().await.unwrap()[0].url.query(),
        Some("date=2027-02-01&doctor=a%26b")
    );
}

#[tokio::test]
async fn an_invoices_fields_feed_the_second_agent() {
    let invoices = example("invoices", &|text| text);
    let invoice = std::fs::read(invoices.project().join("invoice.txt")).unwrap();
    let extracted =
        finish(&mut invoices.command(&["run", "extract", "-", "--json"]), &invoice).await.json(0);
    assert_eq!(
        (&extracted["output"]["total"], &extracted["output"]["currency"]),
        (&json!(412.5), &json!("EUR"))
    );
    let reviewed = finish(&mut invoices.command(&["run", "invoices", "-"]), &invoice).await;
    reviewed.prints("Review invoice INV-2027-014 from Example Paper Ltd, for 412.5 EUR.");
    reviewed.prints("362.5");
    for agent in ["invoices", "inbox"] {
        invoices
            .agents(&["run", agent, "--file", "invoice.pdf"])
            .await
            .prints("Review invoice INV-2027-014");
    }
}
