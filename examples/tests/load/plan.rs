//! What each turn of a wave does, and what goes wrong in it.

use std::collections::HashMap;
use std::iter;
use std::time::Duration;

use agent_core::CancellationToken;
use fastrand::Rng;

use crate::marks::Tag;

pub(crate) const TURNS: usize = 3;
const THREADS_PER_USER: usize = 2;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Size {
    pub(crate) tenants: usize,
    pub(crate) users_per_tenant: usize,
    pub(crate) waves: usize,
    /// For one request, and so how long a stall lasts.
    pub(crate) timeout: Duration,
    /// A wave that takes this long is taken to hang.
    pub(crate) hang: Duration,
}

impl Size {
    /// Just large enough for every trouble to come up in every wave.
    pub(crate) const SHORT: Self = Self {
        tenants: 6,
        users_per_tenant: 3,
        waves: 3,
        timeout: Duration::from_secs(1),
        hang: Duration::from_secs(120),
    };

    pub(crate) const FULL: Self = Self {
        tenants: 100,
        users_per_tenant: 5,
        waves: 3,
        timeout: Duration::from_secs(15),
        hang: Duration::from_secs(900),
    };

    /// The first turn of each conversation.
    pub(crate) fn conversations(self, wave: usize) -> impl Iterator<Item = Tag> {
        let count = self.tenants * self.users_per_tenant * THREADS_PER_USER;
        (0..count).map(move |index| Tag {
            tenant: index % self.tenants,
            user: index / self.tenants % self.users_per_tenant,
            thread: index / self.tenants / self.users_per_tenant,
            wave,
            turn: 0,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Service {
    PlainModel,
    StreamedModel,
    /// A GET, which its webhook may repeat.
    Lookup,
    /// A POST.
    Order,
    /// A POST that needs approval.
    Refund,
    /// The remote agent.
    Courier,
}

impl Service {
    const MODELS: [Self; 2] = [Self::PlainModel, Self::StreamedModel];
    const TOOLS: [Self; 4] = [Self::Lookup, Self::Order, Self::Refund, Self::Courier];
    pub(crate) const WITH_EFFECT: [Self; 3] = [Self::Order, Self::Refund, Self::Courier];

    /// What the agent calls it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::PlainModel | Self::StreamedModel => "model",
            Self::Lookup => "lookup",
            Self::Order => "order",
            Self::Refund => "refund",
            Self::Courier => "courier",
        }
    }
}

/// What a server does once it has acted on a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fault {
    Stall,
    StallMidway,
    Cut,
    CutMidway,
    TooManyRequests,
    InternalError,
    GarbageBody,
    NotHttp,
    EchoSecret,
}

impl Fault {
    const ALL: [Self; 9] = [
        Self::Stall,
        Self::StallMidway,
        Self::Cut,
        Self::CutMidway,
        Self::TooManyRequests,
        Self::InternalError,
        Self::GarbageBody,
        Self::NotHttp,
        Self::EchoSecret,
    ];
}

/// How the application stops a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stop {
    Cancel,
    Drop,
    /// Its process gets SIGKILL.
    Kill,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Trouble {
    Fault(Service, Fault),
    /// The run is stopped while it waits for this service.
    StopDuring(Service, Stop),
    /// The run is stopped at one of its events, whatever it is doing then.
    StopAtEvent(Stop),
}

impl Trouble {
    /// A stop at an event is in it several times, since it may come too late to have an effect.
    pub(crate) fn all() -> impl Iterator<Item = Self> + Clone {
        let services = Service::MODELS.into_iter().chain(Service::TOOLS);
        let faults = services
            .clone()
            .flat_map(|service| Fault::ALL.map(|fault| Self::Fault(service, fault)));
        let kills = services.clone().map(|service| Self::StopDuring(service, Stop::Kill));
        let stops = [Stop::Cancel, Stop::Drop].into_iter().flat_map(move |stop| {
            let during = services.clone().map(move |it| Self::StopDuring(it, stop));
            during.chain([Self::StopAtEvent(stop); 7])
        });
        faults.chain(kills).chain(stops)
    }

    pub(crate) fn service(self) -> Option<Service> {
        match self {
            Self::Fault(service, _) | Self::StopDuring(service, _) => Some(service),
            Self::StopAtEvent(..) => None,
        }
    }

    pub(crate) fn stop(self) -> Option<Stop> {
        match self {
            Self::StopDuring(_, stop) | Self::StopAtEvent(stop) => Some(stop),
            Self::Fault(..) => None,
        }
    }
}

/// One turn: the model makes its calls all at once, and then answers.
#[derive(Debug)]
pub(crate) struct Step {
    pub(crate) calls: Vec<Service>,
    pub(crate) streamed: bool,
    pub(crate) trouble: Option<Trouble>,
    /// Which of the turn's requests to the troubled service go wrong, counted from 0.
    pub(crate) strikes: Vec<usize>,
    /// The event that a `StopAtEvent` waits for, counted from 1.
    pub(crate) last_event: usize,
    /// Fires when it is time to stop the run.
    pub(crate) cue: CancellationToken,
    pub(crate) seed: u64,
}

impl Step {
    fn new(trouble: Option<Trouble>, random: &mut Rng) -> Self {
        let troubled = trouble.and_then(Trouble::service);
        let mut calls = Service::TOOLS.to_vec();
        calls.retain(|tool| Some(*tool) == troubled || random.u8(..3) == 0);
        random.shuffle(&mut calls);

        let streamed = match (trouble, troubled) {
            (_, Some(Service::PlainModel)) => false,
            (_, Some(Service::StreamedModel)) | (Some(Trouble::StopAtEvent(..)), _) => true,
            _ => random.bool(),
        };
        // A model fails before the calls or after them, and sometimes again when it is retried.
        let first =
            usize::from(troubled.is_some_and(|it| Service::MODELS.contains(&it)) && random.bool());
        let strikes = match trouble {
            Some(Trouble::Fault(_, Fault::Stall | Fault::StallMidway)) => vec![first],
            Some(Trouble::Fault(..)) if random.bool() => vec![first, first + 1],
            _ => vec![first],
        };
        Self {
            calls,
            streamed,
            trouble,
            strikes,
            last_event: random.usize(1..=12),
            cue: CancellationToken::new(),
            seed: random.u64(..),
        }
    }
}

pub(crate) struct Plan {
    steps: HashMap<Tag, Step>,
    /// How long the courier stalls before it hangs up. A remote agent may take all the time of a run
    /// for its first answer, so no request timeout ends that wait.
    pub(crate) stall: Duration,
}

impl Plan {
    /// Deals from a deck that holds every trouble, so no seed can leave one out.
    pub(crate) fn deal(size: Size, wave: usize, random: &mut Rng) -> Self {
        let mut turns: Vec<_> = size
            .conversations(wave)
            .flat_map(|first| (0..TURNS).map(move |turn| first.at(turn)))
            .collect();
        random.shuffle(&mut turns);
        let calm = iter::repeat_n(None, Trouble::all().count() / 2);
        let deck = Trouble::all().map(Some).chain(calm).cycle();
        let steps = deck.map(|trouble| Step::new(trouble, random));
        Self { steps: turns.into_iter().zip(steps).collect(), stall: size.timeout * 3 }
    }

    pub(crate) fn step(&self, tag: Tag) -> &Step {
        &self.steps[&tag]
    }
}
