//! Descriptions as their owners publish them.

use std::path::Path;

use super::*;

fn load(file: &str, server: &Api) -> OpenApi {
    let data = std::env::var_os("SHARED_DATA").expect("SHARED_DATA names the public data sets");
    OpenApi::file(Path::new(&data).join("openapi").join(file))
        .base_url(server.url(""))
        .build()
        .unwrap()
}

fn tool<'a>(api: &'a OpenApi, name: &str) -> &'a Webhook {
    api.webhooks().iter().find(|webhook| webhook.definition().name == name).unwrap()
}

#[tokio::test]
#[ignore = "needs the public data sets in SHARED_DATA"]
async fn the_pet_store() {
    let server = server().await;
    let api = load("petstore.yaml", &server);
    assert_eq!((api.webhooks().len(), api.left_out().len()), (18, 1));
    assert_eq!(api.left_out()[0].operation, "uploadFile");

    let pet = json!({ "name": "Rex", "photoUrls": [], "tags": [{ "id": 1 }] });
    call(tool(&api, "addPet"), pet.clone()).await.unwrap();
    assert_eq!(server.body().await, pet);
    call(tool(&api, "deletePet"), json!({ "petId": 7, "api_key": "k" })).await.unwrap();
    assert_eq!(
        (server.target().await, server.header("api_key").await),
        ("/pet/7".into(), Some("k".into()))
    );
    call(tool(&api, "updateUser"), json!({ "username": "a", "body": { "username": "b" } }))
        .await
        .unwrap();
    assert_eq!(
        (server.target().await, server.body().await),
        ("/user/a".into(), json!({ "username": "b" }))
    );
}

#[tokio::test]
#[ignore = "needs the public data sets in SHARED_DATA"]
async fn the_museum() {
    let server = server().await;
    let api = load("museum.yaml", &server);
    assert_eq!((api.webhooks().len(), api.left_out().len()), (8, 0));
    let ticket =
        json!({ "ticketType": "general", "ticketDate": "2027-01-05", "email": "ana@example.com" });
    call(tool(&api, "buyMuseumTickets"), ticket.clone()).await.unwrap();
    assert_eq!(server.body().await, ticket);
    assert_has(
        call(tool(&api, "getMuseumHours"), json!({ "startDate": "soon" })).await.unwrap_err(),
        "date",
    );
}

#[tokio::test]
#[ignore = "needs the public data sets in SHARED_DATA"]
async fn twilio() {
    let server = server().await;
    let api = load("twilio.json", &server);
    assert_eq!((api.webhooks().len(), api.left_out().len()), (197, 0));
    let account = format!("AC{}", "0".repeat(32));
    let message = json!({ "AccountSid": account, "MediaUrl": ["https://a.example/1", "https://a.example/2"], "To": "+15555550100" });
    call(tool(&api, "CreateMessage"), message).await.unwrap();
    let form = "MediaUrl=https%3A%2F%2Fa.example%2F1&MediaUrl=https%3A%2F%2Fa.example%2F2&To=%2B15555550100";
    // The order of the fields depends on the host's serde_json features.
    let sent = String::from_utf8(server.last().await.body).unwrap();
    let mut fields: Vec<_> = sent.split('&').collect();
    fields.sort_by_key(|field| field.split('=').next());
    assert_eq!(fields.join("&"), form);
    call(
        tool(&api, "ListMessage"),
        json!({ "AccountSid": account, "DateSent<": "2027-01-01T00:00:00Z" }),
    )
    .await
    .unwrap();
    assert_has(server.target().await, "/Messages.json?DateSent%3C=2027-01-01T00%3A00%3A00Z");
}
