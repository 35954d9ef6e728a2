//! Every piece of data says whose it is, so that it can be recognised wherever it turns up.

use std::fmt;

use agent_core::{Identity, ThreadKey};

/// Every secret starts with this, and nothing else has it.
pub(crate) const SECRET: &str = "hush-";
pub(crate) const MODEL_KEY: &str = "hush-model-5d1c7e90b3";
pub(crate) const COURIER_KEY: &str = "hush-courier-a84f02c6d7";

/// Names one turn of one conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) struct Tag {
    pub(crate) tenant: usize,
    pub(crate) user: usize,
    pub(crate) wave: usize,
    pub(crate) thread: usize,
    pub(crate) turn: usize,
}

impl Tag {
    pub(crate) fn all_in(text: &str) -> impl Iterator<Item = Self> {
        marked(text, "ref-").map(|[tenant, user, wave, thread, turn]| Self {
            tenant,
            user,
            wave,
            thread,
            turn,
        })
    }

    pub(crate) fn at(self, turn: usize) -> Self {
        Self { turn, ..self }
    }

    /// Every tenant has the same user names, and every user the same thread names.
    pub(crate) fn key(self) -> ThreadKey {
        let identity =
            Identity::new(format!("tenant {}", self.tenant), format!("user {}", self.user));
        let thread = format!("thread {}.{}", self.wave, self.thread);
        ThreadKey::new(identity, "desk", thread)
    }

    pub(crate) fn shop_key(self) -> String {
        format!("{SECRET}shop-{}-9be1f4", self.tenant)
    }

    /// What all users of the tenant may know.
    pub(crate) fn policy(self) -> String {
        format!("Parcel help follows policy-{}-end.", self.tenant)
    }

    pub(crate) fn question(self) -> String {
        format!("Please help with parcel {self}.")
    }

    pub(crate) fn answer(self) -> String {
        format!("Parcel {self} is dealt with. Schönen Tag ☀")
    }

    /// What the text holds that this user must not see.
    pub(crate) fn leak_in(self, text: &str) -> Option<String> {
        if let Some(start) = text.find(SECRET) {
            let secret: String = text[start..].chars().take(24).collect();
            return Some(format!("the secret {secret}"));
        }
        let foreign =
            Self::all_in(text).find(|it| (it.tenant, it.user) != (self.tenant, self.user));
        let policy = marked(text, "policy-").find(|[tenant]| *tenant != self.tenant);
        foreign
            .map(|tag| tag.to_string())
            .or(policy.map(|[tenant]| format!("the policy of tenant {tenant}")))
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tenant, user, wave, thread, turn } = self;
        write!(f, "ref-{tenant}-{user}-{wave}-{thread}-{turn}-end")
    }
}

/// The numbers between each `prefix` and its `-end`. A mark that was cut in two is skipped.
fn marked<const N: usize>(text: &str, prefix: &str) -> impl Iterator<Item = [usize; N]> {
    text.split(prefix).skip(1).filter_map(|rest| {
        let numbers = rest.split_once("-end")?.0.split('-');
        let numbers: Option<Vec<_>> = numbers.map(|number| number.parse().ok()).collect();
        numbers?.try_into().ok()
    })
}
