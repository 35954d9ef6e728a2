//! The API behind the webhooks. Each tenant has its own key to it.

use serde_json::json;

use super::wire::{Request, Response};
use super::{act, admit};
use crate::marks::Tag;
use crate::plan::Service;
use crate::wave::Wave;

pub(super) fn respond(wave: &Wave, request: &Request) -> Response {
    let tag = Tag::all_in(&request.head).next().unwrap();
    admit(wave, tag, request, &tag.shop_key());
    if request.header("x-customer") != tag.to_string() {
        wave.wrong(tag, format_args!("another run's variable: {}", request.head));
    }
    let service = match request.head.split('/').take(2).collect::<Vec<_>>()[..] {
        ["GET ", "lookup"] => Service::Lookup,
        ["POST ", "order"] => Service::Order,
        ["POST ", "refund"] => Service::Refund,
        _ => panic!("the shop has no such route: {}", request.head),
    };
    if service == Service::Refund && !wave.ledger().approved.contains(&tag) {
        wave.wrong(tag, "a refund was made before it was approved");
    }
    // Long enough that a conversation outgrows its context window.
    let scans = (service == Service::Lookup).then(|| "Scanned at the depot. ".repeat(40));
    act(wave, tag, service, request, |echo| {
        Response::json(&json!({"parcel": tag.to_string(), "scans": scans, "note": echo}))
    })
}
