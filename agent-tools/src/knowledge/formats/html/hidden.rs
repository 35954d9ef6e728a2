//! Tells hidden text from text that is only collapsed, such as a tab or an answer in an FAQ.

use std::collections::HashSet;

use html5gum::emitters::callback::CallbackEvent;

use super::stack::Stack;
use super::tag::{Tag, is_block, is_code, is_unshown, is_void};
use super::{EVENT_COST, tokenize};
use crate::knowledge::formats::Budget;

const PANEL_ROLES: [&str; 4] = ["tabpanel", "region", "dialog", "tooltip"];
const MAX_ID_BYTES: usize = 128;
/// What keeping an id costs of the budget, beside its bytes.
const ID_COST: usize = 48;
/// With less text, an element is a notice on an empty page, and not the page itself.
const MIN_WRAPPED_BYTES: usize = 100;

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
    /// The places, among the start tags, of the elements that hold most of the page's text.
    wrappers: Option<HashSet<usize>>,
    /// How many start tags have been read.
    tags: usize,
    /// Whether the last text was a question or a control, which may open the block after it.
    follows_opener: bool,
}

impl<'a> Hidden<'a> {
    pub(super) fn new(html: &'a str) -> Self {
        Self { html, targets: None, wrappers: None, tags: 0, follows_opener: false }
    }

    pub(super) fn note_text(&mut self, words: &str, in_control: bool) {
        // An icon such as "+" may stand between a question and its answer.
        self.follows_opener = in_control
            || words.ends_with(['?', '？', '؟'])
            || self.follows_opener && !words.contains(char::is_alphanumeric);
    }

    /// It is asked once for each start tag.
    pub(super) fn visibility(
        &mut self,
        tag: &Tag,
        outer: Visibility,
        budget: &mut Budget,
    ) -> Result<Visibility, String> {
        self.tags += 1;
        if outer == Visibility::Absent || is_unshown(&tag.name) {
            return Ok(Visibility::Absent);
        }
        let is_absent = match tag.style("display") {
            Some(display) => display == "none",
            None => tag.get("hidden").is_some_and(|value| value != "until-found"),
        };
        let own = match tag.style("visibility") {
            _ if is_absent => Visibility::Absent,
            Some("hidden" | "collapse") if !is_animated(tag) => Visibility::Blank,
            Some("visible") => return Ok(Visibility::Shown),
            _ => return Ok(outer),
        };
        Ok(if self.can_be_opened(tag, budget)? || self.is_page(tag, *budget)? {
            outer
        } else {
            own
        })
    }

    /// A page may hide all of itself until it has loaded.
    fn is_page(&mut self, tag: &Tag, budget: Budget) -> Result<bool, String> {
        if matches!(&*tag.name, b"html" | b"body" | b"main") {
            return Ok(true);
        }
        let wrappers = match &self.wrappers {
            Some(wrappers) => wrappers,
            None => self.wrappers.insert(wrappers(self.html, budget)?),
        };
        Ok(wrappers.contains(&self.tags))
    }

    fn can_be_opened(&mut self, tag: &Tag, budget: &mut Budget) -> Result<bool, String> {
        if tag.get("role").is_some_and(|role| PANEL_ROLES.contains(&role))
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

/// Whether it waits to fade in, as the parts of a page do that have not been scrolled to.
fn is_animated(tag: &Tag) -> bool {
    ["animation", "animation-name", "transform", "transition"]
        .iter()
        .any(|property| tag.style(property).is_some())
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

/// How much an element holds is known only at its end, so this too is a pass of its own. It has a
/// copy of the budget, since it keeps next to nothing and should not make a large page too large.
fn wrappers(html: &str, mut budget: Budget) -> Result<HashSet<usize>, String> {
    /// An element's place among the start tags, and the bytes of text before it.
    #[derive(Clone, Copy)]
    struct Start {
        place: usize,
        text_before: usize,
        is_unshown: bool,
    }
    let (mut open, mut name) = (Stack::<Start>::new(), Vec::new());
    let (mut place, mut text, mut sizes) = (0, 0, Vec::new());
    let mut close = |open: &mut Stack<Start>, depth: Option<usize>, text: usize| {
        while let Some(start) = depth.and_then(|depth| open.pop_from(depth)) {
            let size = text - start.text_before;
            sizes.extend((size >= MIN_WRAPPED_BYTES).then_some((start.place, size)));
        }
    };
    tokenize(html, &mut |event| {
        budget.spend(EVENT_COST)?;
        let in_unshown = open.top().is_some_and(|start| start.is_unshown);
        match event {
            CallbackEvent::OpenStartTag { name: own } => own.clone_into(&mut name),
            CallbackEvent::CloseStartTag { self_closing } => {
                place += 1;
                let depth = open.closed_by_start(&name);
                close(&mut open, depth, text);
                if !(is_void(&name) || self_closing && !is_code(&name)) {
                    let is_unshown =
                        is_unshown(&name) || open.top().is_some_and(|outer| outer.is_unshown);
                    let bytes = open.bytes();
                    open.push(&name, Start { place, text_before: text, is_unshown });
                    budget.spend(open.bytes() - bytes)?;
                }
            }
            CallbackEvent::EndTag { name } => {
                let depth = open.closed_by_end(name);
                close(&mut open, depth, text);
            }
            CallbackEvent::String { value } if !in_unshown => text += value.trim_ascii().len(),
            _ => {}
        }
        Ok(())
    })?;
    close(&mut open, Some(1), text);
    Ok(sizes.into_iter().filter(|(_, size)| 2 * size > text).map(|(place, _)| place).collect())
}
