//! The inverted index of one namespace. It grows and shrinks in place, and always ranks as a
//! fresh index of the same documents would.

mod node;
mod postings;
mod vectors;
mod vocabulary;

use std::borrow::Cow;

use foldhash::HashMap;

pub(crate) use self::node::{Links, Node};
use self::postings::Lists;
pub(crate) use self::postings::{MAX_DOCUMENTS, Occurrences, Places, Posting, WINDOW_WORDS};
pub(crate) use self::vectors::Vector;
use self::vocabulary::Vocabulary;
use crate::text::forms::Edges;
use crate::text::{Kind, QUESTION_MARKS, Term, Tokenizer, digest};

/// A document's or thread's place in the index's arrays.
pub(crate) type Slot = u32;

/// Stands for "no neighbour" and "no thread". It is a real place that is never reported, so that
/// the ranking's inner loops need no branch.
pub(crate) const NOWHERE: Slot = 0;

/// The lists are swept when more than one in this many of their documents has been replaced.
const SWEEP_SHARE: u64 = 16;

/// Speakers that are roles, not names: "user manual" asks about no one.
const ROLES: [&str; 8] =
    ["user", "assistant", "system", "tool", "agent", "customer", "human", "bot"];

/// What the index is told about a text.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Document<'a> {
    /// Positive, and higher than every key added before.
    pub(crate) key: u64,
    /// A document takes the place of an earlier one with the same id.
    pub(crate) id: Option<Term>,
    pub(crate) text: &'a str,
    pub(crate) speaker: Option<&'a str>,
    pub(crate) thread: Option<Term>,
    /// Microseconds since 1970.
    pub(crate) at: i64,
    /// Days since 1970, on the speaker's calendar.
    pub(crate) day: Option<i32>,
}

/// What the ranking reads only for the best candidates.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Details {
    pub(crate) key: u64,
    pub(crate) at: i64,
    /// The digest of the whole text.
    pub(crate) text: Term,
    /// The first and last word of the speaker's name, or [`NO_NAME`].
    pub(crate) name: [Term; 2],
    pub(crate) by_assistant: bool,
    pub(crate) ends_in_question: bool,
}

const NO_NAME: [Term; 2] = [0; 2];

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Thread {
    pub(crate) length: u64,
    last: Slot,
}

/// The numbers that BM25 needs, of documents or of threads.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Totals {
    pub(crate) count: u64,
    pub(crate) length: u64,
}

#[derive(Debug)]
pub(crate) struct Index {
    pub(crate) nodes: Vec<Node>,
    pub(crate) links: Vec<Links>,
    /// In words, and 0 only once a document is removed. BM25 treats all very long texts alike.
    pub(crate) lengths: Vec<u16>,
    /// [`i32::MIN`] where there is no date.
    pub(crate) days: Vec<i32>,
    pub(crate) details: Vec<Details>,
    /// Empty, or as long as the last slot that has a vector requires.
    pub(crate) vectors: Vec<Vector>,
    pub(crate) threads: Vec<Thread>,
    pub(crate) document_totals: Totals,
    pub(crate) thread_totals: Totals,
    /// How many documents are in a thread.
    pub(crate) turns: u64,
    postings: Lists<Posting>,
    /// Only of documents that are longer than a window.
    places: Lists<Places>,
    vocabulary: Vocabulary,
    /// How many removed documents the lists still hold.
    unswept: u64,
    ids: HashMap<Term, Slot>,
    thread_slots: HashMap<Term, Slot>,
    /// How many documents have each word in their speaker's name.
    names: HashMap<Term, u32>,
    vector_bytes: usize,
}

impl Default for Index {
    fn default() -> Self {
        Self {
            nodes: vec![Node::default()],
            links: vec![Links::default()],
            lengths: vec![0],
            days: vec![i32::MIN],
            details: vec![Details::default()],
            vectors: Vec::new(),
            threads: vec![Thread::default()],
            document_totals: Totals::default(),
            thread_totals: Totals::default(),
            turns: 0,
            postings: Lists::default(),
            places: Lists::default(),
            vocabulary: Vocabulary::default(),
            unswept: 0,
            ids: HashMap::default(),
            thread_slots: HashMap::default(),
            names: HashMap::default(),
            vector_bytes: 0,
        }
    }
}

impl Index {
    /// Adds a document. The caller keeps their number under [`MAX_DOCUMENTS`].
    pub(crate) fn add(&mut self, document: Document<'_>, tokenizer: &mut Tokenizer) {
        let slot = self.slots() as Slot;
        let replaced = document.id.and_then(|id| self.ids.insert(id, slot));
        if let Some(old) = replaced.map(|old| old as usize).filter(|old| self.is_live(*old)) {
            self.remove(old);
            if self.unswept > self.document_totals.count / SWEEP_SHARE {
                self.sweep();
            }
        }
        let length = self.add_words(document.text, slot, tokenizer);
        let name = document.speaker.and_then(|speaker| name(speaker, tokenizer));
        for word in name.into_iter().flatten() {
            *self.names.entry(word).or_default() += 1;
        }
        let (asks, ends_in_question) = questions(document.text);
        self.lengths.push(length);
        self.nodes.push(Node::new(NOWHERE, asks));
        self.links.push(Links::default());
        self.days.push(document.day.unwrap_or(i32::MIN));
        self.details.push(Details {
            key: document.key,
            at: document.at,
            text: digest(document.text),
            name: name.unwrap_or(NO_NAME),
            by_assistant: document
                .speaker
                .is_some_and(|role| role.eq_ignore_ascii_case("assistant")),
            ends_in_question,
        });
        self.document_totals.count += 1;
        self.document_totals.length += u64::from(length);
        if let Some(thread) = document.thread {
            self.join_thread(slot, thread);
        }
    }

    /// Gives the text's length.
    fn add_words(&mut self, text: &str, slot: Slot, tokenizer: &mut Tokenizer) -> u16 {
        let tokens = tokenizer.tokens(text);
        for &token in tokens.all {
            if self.postings.add(token.term, Posting::new(slot)) {
                self.vocabulary.add(tokens.stem(token));
            }
        }
        let length = tokens.words().count();
        if length > WINDOW_WORDS {
            let mut position = 0;
            for token in tokens.all {
                position += usize::from(token.kind == Kind::Word);
                self.places.add(token.term, Places::new(slot, position.saturating_sub(1)));
            }
        }
        u16::try_from(length.max(1)).unwrap_or(u16::MAX)
    }

    /// Removes every document whose key is not in `keys`, which is sorted. No word of theirs stays.
    pub(crate) fn retain(&mut self, keys: &[u64]) {
        let mut keys = keys.iter().peekable();
        for slot in 1..self.slots() {
            let key = self.details[slot].key;
            while keys.next_if(|kept| **kept < key).is_some() {}
            if self.is_live(slot) && keys.peek() != Some(&&key) {
                self.remove(slot);
            }
        }
        self.sweep();
    }

    /// Takes removed documents out of the lists, which costs a pass over all of them.
    fn sweep(&mut self) {
        if std::mem::take(&mut self.unswept) == 0 {
            return;
        }
        let is_live = |slot: usize| self.lengths[slot] > 0;
        self.places.retain(is_live);
        if self.postings.retain(is_live) {
            self.vocabulary.retain(|stem| !self.postings.get(digest(stem)).is_empty());
        }
    }

    pub(crate) fn set_vector(&mut self, key: u64, vector: Vector) {
        let found = self.details.binary_search_by_key(&key, |details| details.key);
        let Some(slot) = found.ok().filter(|slot| self.is_live(*slot)) else {
            return;
        };
        if self.vectors.len() <= slot {
            self.vectors.resize_with(slot + 1, Vector::default);
        }
        self.vector_bytes =
            self.vector_bytes + vector.dimensions() - self.vectors[slot].dimensions();
        self.vectors[slot] = vector;
    }

    /// The keys of the documents that have no vector of this many dimensions.
    pub(crate) fn keys_without_vector(&self, dimensions: usize) -> Vec<u64> {
        let embedded = |slot| {
            self.vectors.get(slot).is_some_and(|vector: &Vector| vector.dimensions() == dimensions)
        };
        let missing = self
            .details
            .iter()
            .enumerate()
            .filter(|(slot, _)| self.is_live(*slot) && !embedded(*slot));
        missing.map(|(_, details)| details.key).collect()
    }

    pub(crate) fn postings(&self, term: Term) -> Cow<'_, [Posting]> {
        self.live(self.postings.get(term))
    }

    pub(crate) fn places(&self, term: Term) -> Cow<'_, [Places]> {
        self.live(self.places.get(term))
    }

    /// At least the length of [`Self::postings`], at no cost.
    pub(crate) fn most_postings(&self, term: Term) -> usize {
        self.postings.get(term).len()
    }

    /// Visits each stem that shares an edge with one of `wanted`, with the place of that one.
    pub(crate) fn stems<'a>(&'a self, wanted: &[Option<Edges>], visit: impl FnMut(usize, &'a str)) {
        self.vocabulary.find(wanted, visit);
    }

    fn live<'a, T: Occurrences>(&self, list: &'a [T]) -> Cow<'a, [T]> {
        let is_live = |item: &T| self.is_live(item.slot());
        match self.unswept == 0 || list.iter().all(is_live) {
            true => list.into(),
            false => list.iter().copied().filter(is_live).collect(),
        }
    }

    fn is_live(&self, slot: usize) -> bool {
        self.lengths[slot] > 0
    }

    pub(crate) fn is_name(&self, term: Term) -> bool {
        self.names.contains_key(&term)
    }

    /// The length of the arrays, which counts removed documents and [`NOWHERE`].
    pub(crate) fn slots(&self) -> usize {
        self.details.len()
    }

    /// The memory held, apart from the allocator's own.
    pub(crate) fn bytes(&self) -> usize {
        let documents = vec_bytes(&self.nodes)
            + vec_bytes(&self.links)
            + vec_bytes(&self.lengths)
            + vec_bytes(&self.days)
            + vec_bytes(&self.details)
            + table_bytes(&self.ids);
        let threads = vec_bytes(&self.threads) + table_bytes(&self.thread_slots);
        let words = self.postings.bytes() + self.places.bytes() + self.vocabulary.bytes();
        let vectors = vec_bytes(&self.vectors) + self.vector_bytes;
        size_of::<Self>() + documents + threads + words + table_bytes(&self.names) + vectors
    }

    fn join_thread(&mut self, slot: Slot, thread: Term) {
        let thread_slot = *self.thread_slots.entry(thread).or_insert_with(|| {
            self.threads.push(Thread::default());
            self.threads.len() as Slot - 1
        });
        let length = u64::from(self.lengths[slot as usize]);
        let thread = &mut self.threads[thread_slot as usize];
        let previous = std::mem::replace(&mut thread.last, slot);
        thread.length += length;
        self.thread_totals.count += u64::from(previous == NOWHERE);
        self.thread_totals.length += length;
        self.turns += 1;
        let node = &mut self.nodes[slot as usize];
        *node = Node::new(thread_slot, node.asks());
        self.link(previous, slot);
    }

    fn link(&mut self, previous: Slot, next: Slot) {
        let (previous, next) = (previous as usize, next as usize);
        self.links[previous].next = next as Slot;
        self.links[next].previous = previous as Slot;
        self.links[NOWHERE as usize] = Links::default();
        let (before, after) = (self.links[previous].previous, self.links[next].next);
        for slot in [before as usize, previous, next, after as usize] {
            if slot != NOWHERE as usize {
                self.nodes[slot].measure(&self.links, slot);
            }
        }
    }

    fn remove(&mut self, slot: usize) {
        let Links { previous, next } = std::mem::take(&mut self.links[slot]);
        let thread = std::mem::take(&mut self.nodes[slot]).thread();
        let length = u64::from(std::mem::take(&mut self.lengths[slot]));
        self.document_totals.count -= 1;
        self.document_totals.length -= length;
        if thread != NOWHERE {
            self.link(previous, next);
            let thread = &mut self.threads[thread as usize];
            if next == NOWHERE {
                thread.last = previous;
            }
            thread.length -= length;
            self.thread_totals.count -= u64::from(thread.last == NOWHERE);
            self.thread_totals.length -= length;
            self.turns -= 1;
        }
        for word in
            Some(self.details[slot].name).filter(|name| *name != NO_NAME).into_iter().flatten()
        {
            match self.names.get_mut(&word) {
                Some(count @ 2..) => *count -= 1,
                _ => drop(self.names.remove(&word)),
            }
        }
        if let Some(vector) = self.vectors.get_mut(slot) {
            self.vector_bytes -= std::mem::take(vector).dimensions();
        }
        self.days[slot] = i32::MIN;
        self.unswept += 1;
    }
}

fn name(speaker: &str, tokenizer: &mut Tokenizer) -> Option<[Term; 2]> {
    if ROLES.iter().any(|role| role.eq_ignore_ascii_case(speaker)) {
        return None;
    }
    let tokens = tokenizer.tokens(speaker);
    Some([tokens.words().next()?, tokens.words().next_back()?])
}

/// Whether the text holds a question, and whether it ends in one.
fn questions(text: &str) -> (bool, bool) {
    let asks = if text.is_ascii() { text.contains('?') } else { text.contains(QUESTION_MARKS) };
    (asks, asks && text.trim_end().ends_with(QUESTION_MARKS))
}

fn vec_bytes<T>(items: &Vec<T>) -> usize {
    items.capacity() * size_of::<T>()
}

/// A hash table keeps one control byte a bucket, and an eighth of its buckets empty.
fn table_bytes<K, V>(table: &HashMap<K, V>) -> usize {
    table.capacity() * (size_of::<(K, V)>() + 1) * 8 / 7
}
