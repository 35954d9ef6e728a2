//! The outside world: a model, a shop and a courier's agent, which check all that they are sent.

mod courier;
mod model;
mod shop;
mod wire;

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use tokio::io::BufReader;
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::watch;

use crate::marks::Tag;
use crate::plan::{Fault, Service, Trouble};
use crate::wave::{Seen, Wave};
use wire::{Request, Response};

type Handler = fn(&Wave, &Request) -> Response;

#[derive(Clone)]
enum Phase {
    Setup,
    Open(Arc<Wave>),
    /// Idle connections are closed. A stalled one stays until the client gives it up.
    Closed,
}

pub(crate) struct Servers {
    pub(crate) model: String,
    pub(crate) shop: String,
    pub(crate) courier: String,
    phase: watch::Sender<Phase>,
}

impl Servers {
    pub(crate) async fn start() -> io::Result<Self> {
        let phase = watch::Sender::new(Phase::Setup);
        Ok(Self {
            model: listen(model::respond, &phase)?,
            shop: listen(shop::respond, &phase)?,
            courier: listen(courier::respond, &phase)?,
            phase,
        })
    }

    pub(crate) fn open(&self, wave: &Arc<Wave>) {
        self.phase.send_replace(Phase::Open(Arc::clone(wave)));
    }

    pub(crate) fn close(&self) {
        self.phase.send_replace(Phase::Closed);
    }

    pub(crate) fn connections(&self) -> usize {
        self.phase.receiver_count()
    }
}

fn listen(handler: Handler, phase: &watch::Sender<Phase>) -> io::Result<String> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    let listener = socket.listen(4096)?;
    let (url, phase) = (format!("http://{}", listener.local_addr()?), phase.clone());
    tokio::spawn(async move {
        loop {
            let (stream, _) = listener.accept().await.expect("raise `ulimit -n`");
            tokio::spawn(serve(stream, handler, phase.subscribe()));
        }
    });
    Ok(url)
}

/// Keeps the connection alive, since a client is most tempted to resend on one that it reused.
async fn serve(
    stream: TcpStream,
    handler: Handler,
    mut phase: watch::Receiver<Phase>,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut stream = BufReader::new(stream);
    loop {
        let request = tokio::select! {
            request = Request::read(&mut stream) => request?,
            _ = phase.wait_for(|phase| matches!(phase, Phase::Closed)) => return Ok(()),
        };
        let now = phase.borrow().clone();
        let response = match now {
            Phase::Setup => courier::card(&request),
            Phase::Open(wave) => handler(&wave, &request),
            Phase::Closed => return Ok(()),
        };
        response.write(&mut stream).await?;
    }
}

/// Checks that a request has the right key where it belongs, and nothing else that it should not.
fn admit(wave: &Wave, tag: Tag, request: &Request, key: &str) {
    let credential = format!("authorization: Bearer {key}\r\n");
    if !request.head.contains(&credential) {
        wave.wrong(tag, format_args!("the wrong key: {}", request.head));
    }
    let rest = request.head.replacen(&credential, "", 1) + &request.body;
    wave.inspect(tag, "a request", &rest);
}

/// Counts the request as acted on, and gives `respond`'s response as the plan would have it go wrong.
///
/// `respond` is given a text to include when the secret is to be echoed.
fn act(
    wave: &Wave,
    tag: Tag,
    service: Service,
    request: &Request,
    respond: impl FnOnce(Option<&str>) -> Response,
) -> Response {
    let step = wave.plan.step(tag);
    let earlier = {
        let mut ledger = wave.ledger();
        let count = ledger.requests.entry((tag, service)).or_default();
        std::mem::replace(count, *count + 1)
    };
    let trouble = step
        .trouble
        .filter(|trouble| trouble.service() == Some(service) && step.strikes.contains(&earlier));
    let echo = format!("You sent {} just now.", request.header("authorization"));
    match trouble {
        None => respond(None),
        Some(trouble @ Trouble::Fault(_, fault)) => {
            wave.saw(Seen::Trouble(trouble));
            let echoed = (fault == Fault::EchoSecret).then_some(&*echo);
            let response = respond(echoed).spoil(fault, &echo, step.seed);
            if service == Service::Courier {
                response.stall_at_most(wave.plan.stall)
            } else {
                response
            }
        }
        Some(_) => respond(None).stall_and_cue(step.cue.clone()),
    }
}
