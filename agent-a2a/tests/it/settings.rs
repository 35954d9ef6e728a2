//! What files may say, and what is made of their mistakes.

use agent_a2a::{Client, Error, RemoteSettings, Role, Settings};
use serde_json::{Value, json};

use crate::support::*;

fn remote(settings: Value) -> Result<RemoteSettings, String> {
    let settings: RemoteSettings =
        serde_json::from_value(settings).map_err(|error| error.to_string())?;
    settings.validate().map_err(|faults| format!("{faults} {settings:?}")).map(|()| settings)
}

#[test]
fn the_defaults_are_the_documented_ones() {
    let settings: Settings = serde_json::from_value(json!({})).unwrap();
    assert_eq!(
        (settings.role, settings.request_timeout_secs, settings.card_refresh_secs),
        (Role::Off, 30.0, 3600.0)
    );
    assert_eq!((settings.max_card_bytes, settings.max_result_bytes), (65536, 262144));
    assert!(settings.server.host.is_loopback() && !settings.server.allow_anonymous);
    assert!(serde_json::from_value::<Settings>(json!({"rol": "consume"})).is_err());
}

#[test]
fn every_fault_is_reported_at_once() {
    let server = json!({"expire_after_secs": 0, "callers": {"ann": "sk-live-123"}, "public_url": "http://agents.invalid"});
    let wrong = json!({"request_timeout_secs": 0, "card_refresh_secs": 59, "ca_file": "ca.pem", "trusted_jwks": "keys.json", "server": server});
    let folder = tempfile::tempdir().unwrap();
    let settings = serde_json::from_value::<Settings>(wrong).unwrap().relative_to(folder.path());
    assert!(!format!("{settings:?}").contains("sk-live"));

    let faults = Client::new(settings).unwrap_err();
    let fields: Vec<_> = faults.iter().map(|fault| fault.field.as_str()).collect();
    let server = ["server.expire_after_secs", "server.public_url", "server.callers.ann"];
    assert_eq!(
        fields,
        [&["request_timeout_secs", "card_refresh_secs"], &server[..], &["ca_file", "trusted_jwks"]]
            .concat()
    );
    assert_says(&faults, &[folder.path().join("keys.json").to_str().unwrap()]);
    assert!(!faults.to_string().contains("sk-live"));
}

#[test]
fn an_endpoint_is_https_or_on_loopback() {
    for good in [
        "https://agents.invalid/x",
        "http://localhost:1",
        "http://127.0.0.2",
        "http://[::1]:1",
        " https://agents.invalid ",
    ] {
        remote(json!({"endpoint": good})).unwrap();
    }
    let bad = [
        ("http://agents.invalid", "HTTPS"),
        ("http://localhost.agents.invalid", "HTTPS"),
        ("http://0.0.0.0:8000", "HTTPS"),
        ("agents.invalid", "must be a URL"),
        ("https://ann:pw@agents.invalid", "password"),
    ];
    for (endpoint, fault) in bad {
        assert_says(remote(json!({"endpoint": endpoint})).unwrap_err(), &["endpoint: ", fault]);
    }
}

#[test]
fn a_secret_in_place_of_a_variable_is_refused_without_being_shown() {
    let pasted = [
        json!({"apiKey": "sk-4242424242"}),
        json!({"apiKey": "AKIA4242424242XYZ7Q"}),
        json!({"apiKey": 4242424242u64}),
        json!({"apiKey": {"bearer_env": "Bearer 4242424242"}}),
        json!({"apiKey": {"value": "4242424242"}}),
        json!("4242424242"),
        json!(["4242424242"]),
    ];
    for credentials in pasted {
        let error =
            remote(json!({"endpoint": "https://agents.invalid", "credentials": credentials}))
                .unwrap_err();
        assert!(error.contains("environment variable") && !error.contains("4242"), "{error}");
    }
}

#[tokio::test]
async fn the_role_gates_agents_from_files_and_no_others() {
    let mock = Mock::start().await;
    for role in ["off", "expose"] {
        let agent = client(json!({"role": role}))
            .load("remote", remote(json!({"endpoint": mock.url})).unwrap())
            .build()
            .unwrap();
        assert_eq!(agent.status().unwrap().state(), "pending");
        assert_says(
            agent.refresh().await.unwrap_err(),
            &["Remote agents are not enabled", "consume"],
        );
        assert!(matches!(agent.send("go").await, Err(Error::NotEnabled)));
    }
    assert!(mock.all_seen().is_empty());
    mock.agent_with(json!({"role": "off"})).await;
}

#[test]
fn a_time_may_be_a_fraction_and_must_be_a_real_one() {
    for (secs, faults) in [(0.25, 1), (-1.0, 3), (f64::NAN, 3), (f64::INFINITY, 3), (1e30, 3)] {
        let mut settings = Settings::default();
        settings.request_timeout_secs = secs;
        settings.task_timeout_secs = secs;
        settings.card_refresh_secs = secs;
        assert_eq!(Client::new(settings).unwrap_err().iter().count(), faults, "{secs}");
    }
}
