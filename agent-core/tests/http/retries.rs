use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use agent_core::http::{Error, Request, Response, Retry, Retryable};
use wiremock::{MockServer, ResponseTemplate};

use crate::servers::{answering, at, received, send, status};

async fn attempt(server: &MockServer) -> Result<Response, Error> {
    let response = send(Request::get(at(server, "/"))).await?;
    response.error_for_status().await
}

async fn failure(response: ResponseTemplate) -> Error {
    attempt(&answering(response).await).await.unwrap_err()
}

#[tokio::test]
async fn five_retries_make_six_requests_and_a_lasting_fault_makes_one() {
    let retry = Retry::new(5).backoff(Duration::from_millis(1), Duration::from_millis(2));
    for (response, requests) in [
        (status(503), 6),
        (status(429), 6),
        (status(400).insert_header("x-should-retry", "true"), 6),
        (status(503).insert_header("x-should-retry", "false"), 1),
        (status(429).insert_header("retry-after", "121"), 1),
        (status(429).insert_header("retry-after", "1e99"), 1),
        (status(404), 1),
        (status(501), 1),
    ] {
        let server = answering(response).await;
        let error = retry.run(|| attempt(&server)).await.unwrap_err();
        assert_eq!(received(&server).await.len(), requests, "{error}");
    }
}

#[tokio::test]
async fn the_servers_wait_is_read_in_each_form() {
    let asking = |wait: &str| status(429).insert_header("retry-after", wait);
    let millis = async |response| failure(response).await.retry_after().map(|w| w.as_millis());
    assert_eq!(millis(asking("1.5")).await, Some(1500));
    let both = asking("9").insert_header("retry-after-ms", "250");
    assert_eq!(millis(both).await, Some(250));
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(60));
    assert!(matches!(millis(asking(&date)).await, Some(50_000..=60_000)));
    for nonsense in ["soon", "-1", "NaN"] {
        assert_eq!(millis(asking(nonsense)).await, None);
    }
}

#[tokio::test]
async fn waits_are_spread_out_and_never_shorter_than_asked() {
    let throttled = failure(status(429).insert_header("retry-after", "2")).await;
    let unavailable = failure(status(503)).await;
    for (error, retried, range) in [
        (&throttled, 0, 2000..=2500),
        (&unavailable, 0, 250..=500),
        (&unavailable, 1, 500..=1000),
        (&unavailable, 99, 4000..=8000),
    ] {
        let wait = |_| Retry::new(100).wait_after(error, retried).unwrap().as_millis();
        let waits: HashSet<_> = (0..50).map(wait).collect();
        assert!(waits.len() > 10 && waits.iter().all(|wait| range.contains(wait)));
    }
}
