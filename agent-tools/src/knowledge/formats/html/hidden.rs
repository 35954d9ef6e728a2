//! Tells hidden text from text that is only collapsed, such as a tab or an answer in an FAQ.

use std::collections::HashSet;

use html5gum::emitters::callback::CallbackEvent;

use super::tag::{Tag, is_block, is_unshown};
use super::{EVENT_COST, tokenize};
use crate::knowledge::formats::Budget;

const PANEL_ROLES: [&str; 4] = ["tabpanel", "region", "dialog", "tooltip"];
const MAX_ID_BYTES: usize = 128;
/// What keeping an id costs of the budget, beside its bytes.
const ID_COST: usize = 48;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Visibility {
    #[default]
    Shown,
    /// It takes up its place, and a child may be shown.
    Blank,
    Absent,
}

pub(super) struct Hidden<'a> {
    html: &'a str,
    /// The ids that the page's controls and scripts name. Most pages never need them.
    targets: Option<HashSet<Vec<u8>>>,
    /// Whether the last text was a question or a control, which may open the block after it.
    follows_opener: bool,
}

impl<'a> Hidden<'a> {
    pub(super) fn new(html: &'a str) -> Self {
        Self { html, targets: None, follows_opener: false }
    }

    pub(super) fn note_text(&mut self, words: &str, in_control: bool) {
        // An icon such as "+" may stand between a question and its answer.
        self.follows_opener = in_control
            || words.ends_with(['?', '？', '؟'])
            || self.follows_opener && !words.contains(char::is_alphanumeric);
    }

    pub(super) fn visibility(
        &mut self,
        tag: &Tag,
        outer: Visibility,
        budget: &mut Budget,
    ) -> Result<Visibility, String> {
        if outer == Visibility::Absent || is_unshown(&tag.name) {
            return Ok(Visibility::Absent);
        }
        let is_absent = match tag.style("display") {
            Some(display) => display == "none",
            None => tag.get("hidden").is_some_and(|value| value != "until-found"),
        };
        let own = match tag.style("visibility") {
            _ if is_absent => Visibility::Absent,
            Some("hidden" | "collapse") => Visibility::Blank,
            Some("visible") => return Ok(Visibility::Shown),
            _ => return Ok(outer),
        };
        Ok(if self.can_be_opened(tag, budget)? { outer } else { own })
    }

    fn can_be_opened(&mut self, tag: &Tag, budget: &mut Budget) -> Result<bool, String> {
        // A page may hide all of itself until it has loaded.
        if matches!(&*tag.name, b"html" | b"body" | b"main")
            || tag.get("role").is_some_and(|role| PANEL_ROLES.contains(&role))
            || tag.has("aria-labelledby")
            || self.follows_opener && (is_block(&tag.name) || tag.name == b"tr")
        {
            return Ok(true);
        }
        let Some(id) = tag.get("id").filter(|id| !id.is_empty()) else {
            return Ok(false);
        };
        let targets = match &self.targets {
            Some(targets) => targets,
            None => self.targets.insert(targets(self.html, budget)?),
        };
        Ok(targets.contains(id.as_bytes()))
    }
}

/// Whether a click on the element may open what follows it.
pub(super) fn is_control(tag: &Tag) -> bool {
    tag.name == b"dt" || tag.has("aria-expanded") || tag.has("onclick")
}

/// A control may come after what it opens, so this is a pass of its own.
fn targets(html: &str, budget: &mut Budget) -> Result<HashSet<Vec<u8>>, String> {
    let (mut targets, mut in_script, mut in_reference) = (HashSet::new(), false, false);
    tokenize(html, &mut |event| {
        budget.spend(EVENT_COST)?;
        let (text, edges): (&[u8], &[u8]) = match event {
            CallbackEvent::AttributeValue { value } if in_reference => (value, b"\"'#, \t\n"),
            CallbackEvent::String { value } if in_script => (value, b"\"'#"),
            CallbackEvent::AttributeName { name } => {
                in_reference = matches!(name, b"aria-controls" | b"href")
                    || name.starts_with(b"data-")
                    || name.starts_with(b"on");
                return Ok(());
            }
            CallbackEvent::OpenStartTag { name } => {
                in_script = name == b"script";
                return Ok(());
            }
            CallbackEvent::EndTag { .. } => {
                in_script = false;
                return Ok(());
            }
            _ => return Ok(()),
        };
        budget.spend(text.len())?;
        for id in text.split(|byte| edges.contains(byte)) {
            if (1..=MAX_ID_BYTES).contains(&id.len()) && !targets.contains(id) {
                budget.spend(ID_COST + id.len())?;
                targets.insert(id.to_vec());
            }
        }
        Ok(())
    })?;
    Ok(targets)
}
