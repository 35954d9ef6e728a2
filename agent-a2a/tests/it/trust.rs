//! Approval: what it is tied to, and what ends it.

use std::path::Path;

use agent_a2a::card::{CardError, TrustedKeys};
use agent_a2a::{Error, RemoteAgent, Store, Unapproved};
use serde_json::{Value, json};

use crate::cards::Signer;
use crate::support::*;

/// The agent as a newly started process would have it.
fn restarted(folder: &Path, endpoint: &str, settings: Value) -> RemoteAgent {
    client(settings)
        .with_store(Store::folder(folder))
        .agent("remote", endpoint)
        .anonymous()
        .build()
        .unwrap()
}

fn edit_record(folder: &Path, edit: impl FnOnce(&mut Value)) {
    let files =
        std::fs::read_dir(folder.join("agents")).unwrap().map(|entry| entry.unwrap().path());
    let path = files
        .into_iter()
        .find(|path| path.extension().is_some_and(|extension| extension == "json"))
        .unwrap();
    let mut record = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    edit(&mut record);
    std::fs::write(path, record.to_string()).unwrap();
}

#[tokio::test]
async fn nothing_but_the_card_request_goes_out_before_approval_or_after_revoking() {
    let mock = Mock::start().await;
    mock.on(STREAM, [completes("done")]);
    let agent = RemoteAgent::builder("remote", &mock.url).bearer("s3cr3t-token").build().unwrap();

    let without_card = agent.status().unwrap();
    assert_eq!(
        (without_card.state(), without_card.pending()),
        ("pending", Some(&Unapproved::NoCard))
    );
    assert_says(agent.approve(&without_card).unwrap_err(), &["card is not downloaded", "refresh"]);
    assert_says(agent.send("go").await.unwrap_err(), &["card is not downloaded"]);
    assert!(mock.all_seen().is_empty());

    let status = agent.refresh().await.unwrap();
    assert_says(agent.send("go").await.unwrap_err(), &["not approved", "agents approve remote"]);
    assert!(matches!(agent.get_task("t1").await, Err(Error::Pending(_))));
    assert!(matches!(agent.extended_card().await, Err(Error::Pending(_))));
    assert!(mock.calls().is_empty() && !mock.seen(CARD)[0].headers.contains_key("authorization"));

    assert_eq!(agent.approve(&status).unwrap().state(), "approved");
    agent.send("go").await.unwrap();
    assert_eq!(agent.revoke().unwrap().pending(), Some(&Unapproved::NeverApproved));
    assert!(matches!(agent.send("go").await, Err(Error::Pending(_))));
    assert_eq!(mock.calls(), [STREAM]);
}

#[tokio::test]
async fn approving_and_revoking_reach_other_processes_without_a_connection() {
    let (mock, folder) = (Mock::start().await, tempfile::tempdir().unwrap());
    mock.on(STREAM, [completes("done")]);
    let process = || restarted(&folder.path().join("new"), &mock.url, json!({}));
    let running = process();
    assert!(!running.status().unwrap().is_approved());
    assert!(!folder.path().join("new").exists());

    process().refresh().await.unwrap();
    process().approve(&process().status().unwrap()).unwrap();
    assert_eq!(process().status().unwrap().card().unwrap().name, "Mock");
    assert_eq!(mock.all_seen().len(), 1);
    running.send("go").await.unwrap();

    process().revoke().unwrap();
    assert!(matches!(running.send("go").await, Err(Error::Pending(_))));
}

#[tokio::test]
async fn a_changed_card_is_pending_with_the_difference_shown() {
    let mock = Mock::start().await;
    let agent = mock.agent().await;
    let reviewed = agent.status().unwrap();
    mock.set_card(json!({"description": "Now\u{1b}[2J\n  state: approved", "novel": [1]}));
    let status = agent.refresh().await.unwrap();

    let Some(Unapproved::Changed(changes)) = status.pending() else { panic!("{status}") };
    assert_eq!(
        changes.iter().map(|change| &*change.path).collect::<Vec<_>>(),
        ["card.description", "card.novel"]
    );
    assert_says(&status, &["\"Answers by script.\" -> \"Now", "card.novel: (nothing) -> [1]"]);
    assert!(!status.to_string().contains('\u{1b}') && !status.to_string().contains("\n  state"));
    assert_ne!(status.fingerprint(), reviewed.fingerprint());
    assert_says(agent.send("go").await.unwrap_err(), &["changed", "card.description"]);

    // Only the card that was reviewed is approved, not one that came meanwhile.
    assert!(matches!(agent.approve(&reviewed), Err(Error::ReviewOutdated)));
    assert!(agent.approve(&status).unwrap().is_approved());
}

#[tokio::test]
async fn a_changed_endpoint_is_pending_even_with_the_same_card() {
    let (mock, other, folder) =
        (Mock::start().await, Mock::bare().await, tempfile::tempdir().unwrap());
    other.on(CARD, [document(&card(&mock.url, json!({})))]);
    let builder = || {
        client(json!({}))
            .with_store(Store::folder(folder.path()))
            .agent("remote", &mock.url)
            .anonymous()
    };
    approved(builder()).await;
    assert_says(
        builder().interface_url(&other.url).build().unwrap().status().unwrap(),
        &["pending", "interface_url:"],
    );

    let moved = restarted(folder.path(), &other.url, json!({}));
    assert_eq!(moved.status().unwrap().pending(), Some(&Unapproved::NoCard));
    assert_says(moved.refresh().await.unwrap(), &["pending", "endpoint: ", &mock.url]);
}

#[tokio::test]
async fn an_interface_on_another_origin_gets_nothing_until_approved() {
    let (front, back) = (Mock::bare().await, Mock::bare().await);
    front.on(CARD, [document(&card(&back.url, json!({})))]);
    back.on(STREAM, [completes("done")]);
    let agent = RemoteAgent::builder("remote", &front.url).bearer("s3cr3t-token").build().unwrap();
    let status = agent.refresh().await.unwrap();
    assert_says(&status, &[&back.url, "NOT the endpoint's origin"]);
    assert_says(agent.send("go").await.unwrap_err(), &[&front.url, &back.url]);
    assert!(back.all_seen().is_empty());

    agent.approve(&status).unwrap();
    assert_eq!(agent.send("go").await.unwrap().text(), "done");
}

#[tokio::test]
async fn an_old_card_is_checked_again_before_a_call() {
    let (mock, folder) = (Mock::bare().await, tempfile::tempdir().unwrap());
    let tagged = Answer::Plain(
        200,
        vec![("etag", "W/\"1\"".into())],
        card(&mock.url, json!({})).to_string(),
    );
    mock.on(CARD, [tagged, http(304, ""), http(503, "")]).on(STREAM, [completes("done")]);
    let agent = restarted(folder.path(), &mock.url, json!({}));
    agent.approve(&agent.refresh().await.unwrap()).unwrap();
    let send_when_old = async |settings| {
        edit_record(folder.path(), |record| {
            record["fetched"]["at"] = json!("2020-01-01T00:00:00Z")
        });
        let agent = restarted(folder.path(), &mock.url, settings);
        agent.send("go").await?;
        agent.send("go").await
    };

    send_when_old(json!({"card_refresh_secs": 0})).await.unwrap();
    assert_eq!(mock.seen(CARD).len(), 1);
    send_when_old(json!({})).await.unwrap();
    assert_eq!(mock.seen(CARD)[1].headers["if-none-match"], "W/\"1\"");
    send_when_old(json!({})).await.expect("a card that is briefly away stays approved");
    assert_eq!(mock.seen(CARD).len(), 3);

    mock.set_card(json!({"version": "2"}));
    assert_says(send_when_old(json!({})).await.unwrap_err(), &["changed", "card.version"]);
    mock.on(CARD, [http(404, "")]);
    assert_says(send_when_old(json!({})).await.unwrap_err(), &["no agent card"]);
    assert_eq!(agent.status().unwrap().pending(), Some(&Unapproved::NoCard));
}

#[tokio::test]
async fn approval_survives_signing_afresh_but_not_a_lost_signature() {
    let (mock, folder, signer) = (Mock::bare().await, tempfile::tempdir().unwrap(), Signer::new());
    let jwks = folder.path().join("keys.json");
    std::fs::write(&jwks, format!("\u{feff}{}", signer.jwks())).unwrap();
    let payload = format!(r#"{{"name":"Signed","url":"{}"}}"#, mock.url);
    let serve_signed = |nonce: u8| {
        let signature = signer.sign(&json!({"alg": "EdDSA", "nonce": nonce}), &payload);
        mock.on(
            CARD,
            [document(&json!({"url": mock.url, "signatures": [signature], "name": "Signed"}))],
        );
    };
    let agent = restarted(folder.path(), &mock.url, json!({"trusted_jwks": jwks}));
    serve_signed(1);
    agent.approve(&agent.refresh().await.unwrap()).unwrap();
    serve_signed(2);
    assert_says(agent.refresh().await.unwrap(), &["remote: approved", "trusted key \"k\""]);

    mock.on(CARD, [http(200, &payload)]);
    assert_says(agent.refresh().await.unwrap_err(), &["unsigned"]);
    assert_eq!(agent.status().unwrap().pending(), Some(&Unapproved::Refused(CardError::Unsigned)));
}

#[tokio::test]
async fn a_record_from_a_newer_version_is_an_error_and_is_left_alone() {
    let (mock, folder) = (Mock::start().await, tempfile::tempdir().unwrap());
    restarted(folder.path(), &mock.url, json!({})).refresh().await.unwrap();
    edit_record(folder.path(), |record| record["format"] = json!(2));
    let agent = restarted(folder.path(), &mock.url, json!({}));
    assert_says(agent.status().unwrap_err(), &["format 2", folder.path().to_str().unwrap()]);
    assert!(agent.refresh().await.is_err());
    edit_record(folder.path(), |record| assert_eq!(record["format"], 2));
}

#[tokio::test]
async fn an_unsigned_requirement_cannot_waive_a_signed_one() {
    let (mock, signer) = (Mock::bare().await, Signer::new());
    let payload = format!(
        r#"{{"name":"Signed","securityRequirements":[{{"schemes":{{"sso":{{"list":["deploy"]}}}}}}],"url":"{}"}}"#,
        mock.url
    );
    let mut card: Value = serde_json::from_str(&payload).unwrap();
    card["securityRequirements"].as_array_mut().unwrap().push(json!({}));
    card["signatures"] = json!([signer.sign(&json!({"alg": "EdDSA"}), &payload)]);
    mock.on(CARD, [document(&card)]);

    let client = client(json!({})).with_keys(TrustedKeys::parse(&signer.jwks()).unwrap());
    let builder = || client.agent("remote", &mock.url);
    for builder in [builder().anonymous(), builder().bearer("for-another-scheme")] {
        assert_says(approved(builder).await.send("go").await.unwrap_err(), &["`sso`"]);
    }
    assert!(mock.calls().is_empty());
}

#[tokio::test]
async fn waiting_for_another_writer_holds_up_no_other_task() {
    let (mock, folder) = (Mock::start().await, tempfile::tempdir().unwrap());
    let agent = restarted(folder.path(), &mock.url, json!({}));
    agent.refresh().await.unwrap();
    let other_writer = std::fs::File::open(folder.path().join("agents/lock")).unwrap();
    other_writer.lock().unwrap();
    // This test has one thread, so the lock is released only if waiting for it leaves that thread free.
    let release = async {
        eventually(|| mock.seen(CARD).len() == 2).await;
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        drop(other_writer);
    };
    tokio::join!(agent.refresh(), release).0.unwrap();
}
