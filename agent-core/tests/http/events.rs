use std::iter;
use std::time::Duration;

use agent_core::http::{Error, ErrorKind, Request};

use crate::servers::{chunked, raw, send};

const PATIENT: Duration = Duration::from_secs(30);

async fn read(request: Request, cap: usize, idle: Duration) -> (Vec<String>, Option<Error>) {
    let mut events = send(request).await.unwrap().events(cap, idle);
    let mut data = Vec::new();
    while let Some(event) = events.next().await {
        match event {
            Ok(event) => data.push(event.data),
            Err(error) => {
                assert!(events.next().await.is_none());
                return (data, Some(error));
            }
        }
    }
    (data, None)
}

#[tokio::test]
async fn any_line_ending_and_any_split_give_the_same_events() {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..60 {
        // Far more in all than the cap, which is for one event.
        let stream = "data: é\ndata: 世界\n\n: ping\n\nevent: empty\n\n".repeat(200);
        let stream = format!("\u{feff}{stream}").replace('\n', ["\n", "\r\n", "\r"][round % 3]);
        let mut rest = stream.as_bytes();
        let longest = [1, 40, 400, 4000, 40_000][if round < 3 { 0 } else { 1 + round % 4 }];
        let chunks = iter::from_fn(|| {
            let size = random.usize(1..=longest).min(rest.len());
            Some(rest.split_off(..size)?.to_vec()).filter(|chunk| !chunk.is_empty())
        });
        let request = chunked(chunks.collect::<Vec<_>>(), Duration::ZERO).await;
        let (data, error) = read(request, 9, PATIENT).await;
        assert!(error.is_none(), "round {round}: {error:?}");
        assert_eq!(data, ["é\n世界"; 200], "round {round}");
    }
}

#[tokio::test]
async fn an_endless_event_is_refused_after_the_events_before_it() {
    for filler in ["xxxxxxxx", "data: x\n", "data: x\r\n"] {
        let start = b"data: first\n\ndata: ".to_vec();
        let chunks = iter::once(start).chain(iter::repeat(filler.repeat(100).into_bytes()));
        let (data, error) = read(chunked(chunks, Duration::ZERO).await, 1000, PATIENT).await;
        assert_eq!(data, ["first"]);
        let error = error.unwrap();
        assert!(matches!(error.kind(), ErrorKind::TooLarge { limit: 1000 }));
    }
}

#[tokio::test]
async fn the_cap_is_exact_for_an_event_that_arrives_whole() {
    let request = chunked([b"data: 1234\n\ndata: 12345\n\n".to_vec()], Duration::ZERO).await;
    let (data, error) = read(request, 4, PATIENT).await;
    assert_eq!(data, ["1234"]);
    assert!(matches!(error.unwrap().kind(), ErrorKind::TooLarge { .. }));
}

#[tokio::test]
async fn keep_alives_outlast_the_timeout_and_silence_does_not() {
    let limit = Duration::from_secs(1);
    let stream = || iter::repeat_n(": ping\n\n", 30).chain(["data: late\n\n"]).map(Vec::from);

    let talkative = chunked(stream(), limit / 20).await.timeout(limit);
    assert_eq!(read(talkative, 100, limit).await.0, ["late"]);

    let (data, error) = read(chunked(stream(), PATIENT).await, 100, limit / 20).await;
    assert!(data.is_empty());
    assert!(matches!(error.unwrap().kind(), ErrorKind::Timeout(_)));
}

#[tokio::test]
async fn a_broken_connection_is_an_error() {
    let cut = "HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\ndata: one\n\ndata: tw";
    let request = Request::get(raw([cut.into()], Duration::ZERO).await);
    let (data, error) = read(request, 100, PATIENT).await;
    assert_eq!(data, ["one"]);
    assert!(matches!(error.unwrap().kind(), ErrorKind::Interrupted(_)));
}

#[tokio::test]
async fn an_event_of_tiny_json_values_is_refused_before_anyone_parses_it() {
    let event = |item: &str| format!("data: [{}1]\n\n", item.repeat(300_000)).into_bytes();
    let request = chunked([event(r#""{\"a\"}","#), event(r#"{"a":1},"#)], Duration::ZERO).await;
    let (data, error) = read(request, 16 << 20, PATIENT).await;
    assert_eq!(data.len(), 1);
    assert!(error.unwrap().to_string().contains("so many small values"));
}
