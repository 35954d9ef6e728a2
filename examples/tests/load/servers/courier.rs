//! A remote agent that speaks A2A 1.0. Each message starts a task, whose id is the turn's tag.

use serde_json::{Value, json};

use super::wire::{Request, Response, pieces};
use super::{act, admit};
use crate::marks::{COURIER_KEY, Tag};
use crate::plan::Service;
use crate::wave::{Seen, Wave};

pub(super) fn card(request: &Request) -> Response {
    let url = format!("http://{}/", request.header("host"));
    let interface = json!({"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"});
    Response::json(
        &json!({"name": "Courier", "supportedInterfaces": [interface], "capabilities": {"streaming": true}}),
    )
}

pub(super) fn respond(wave: &Wave, request: &Request) -> Response {
    let call = request.json();
    let (parameters, message) = (&call["params"], &call["params"]["message"]);
    let subject = parameters.get("id").unwrap_or(&message["parts"]);
    let tag = Tag::all_in(&subject.to_string()).next().unwrap();
    admit(wave, tag, request, COURIER_KEY);
    if Tag::all_in(&request.body).any(|other| other != tag && other != tag.at(0)) {
        wave.wrong(tag, format_args!("the courier got more than its task: {call}"));
    }
    if message["contextId"].is_string() {
        wave.saw(Seen::RemoteContextReused);
    }

    let reply = |result: Value| json!({"jsonrpc": "2.0", "id": call["id"], "result": result});
    let events =
        |results: Vec<Value>| Response::events(results.into_iter().map(|it| reply(it).to_string()));
    let report = format!("Parcel {tag} is on its way.");
    let mut done = task(tag, "COMPLETED");
    done["artifacts"] = json!([artifact(&report)]);
    match call["method"].as_str().unwrap() {
        "SendStreamingMessage" => act(wave, tag, Service::Courier, request, |echo| {
            events(updates(tag, &format!("{report}{}", echo.unwrap_or_default())))
        }),
        "SubscribeToTask" => events(vec![json!({"task": done})]),
        "GetTask" => Response::json(&reply(done)),
        "CancelTask" => {
            wave.saw(Seen::RemoteTaskCanceled);
            Response::json(&reply(task(tag, "CANCELED")))
        }
        method => panic!("the courier has no method {method}"),
    }
}

fn updates(tag: Tag, report: &str) -> Vec<Value> {
    let done = task(tag, "COMPLETED");
    let (id, context) = (&done["id"], &done["contextId"]);
    let mut updates = vec![json!({"task": task(tag, "WORKING")})];
    updates.extend(pieces(report).iter().enumerate().map(|(index, piece)| {
        json!({"artifactUpdate": {"taskId": id, "contextId": context, "artifact": artifact(piece), "append": index > 0}})
    }));
    updates.push(
        json!({"statusUpdate": {"taskId": id, "contextId": context, "status": done["status"]}}),
    );
    updates
}

fn task(tag: Tag, state: &str) -> Value {
    let status = json!({"state": format!("TASK_STATE_{state}")});
    json!({"id": tag.to_string(), "contextId": tag.at(0).to_string(), "status": status})
}

fn artifact(text: &str) -> Value {
    json!({"artifactId": "report", "parts": [{"text": text}]})
}
