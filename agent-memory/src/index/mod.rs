//! The inverted index of one namespace. It grows and shrinks in place, and always ranks as a
//! fresh index of the same documents would.

mod node;
mod postings;
mod vectors;

use foldhash::HashMap;

pub(crate) use self::node::{Links, Node};
use self::postings::Postings;
pub(crate) use self::postings::{MAX_DOCUMENTS, Posting};
pub(crate) use self::vectors::Vector;
use crate::text::{Term, Tokenizer};

/// A document's or thread's place in the index's arrays.
pub(crate) type Slot = u32;

/// Stands for "no neighbour" and "no thread". It is a real place that is never reported, so that
/// the ranking's inner loops need no branch.
pub(crate) const NOWHERE: Slot = 0;

/// Speakers that are roles, not names: "user manual" asks about no one.
const ROLES: [&str; 8] =
    ["user", "assistant", "system", "tool", "agent", "customer", "human", "bot"];

/// What the index is told about a text.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Document<'a> {
    /// Positive, and higher than every key added before.
    pub(crate) key: u64,
    pub(crate) text: &'a str,
    pub(crate) speaker: Option<&'a str>,
    pub(crate) thread: Option<Term>,
    /// Days since 1970.
    pub(crate) day: Option<i32>,
}

/// What the ranking reads only for the best candidates.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Details {
    pub(crate) key: u64,
    /// The first and last word of the speaker's name.
    pub(crate) name: Option<[Term; 2]>,
    pub(crate) live: bool,
    pub(crate) tells_time: bool,
    pub(crate) ends_in_question: bool,
}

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
    /// In words. BM25 treats all very long texts alike.
    pub(crate) lengths: Vec<u16>,
    /// [`i32::MIN`] where there is no date.
    pub(crate) days: Vec<i32>,
    pub(crate) details: Vec<Details>,
    /// Empty, or as long as the last slot that has a vector requires.
    pub(crate) vectors: Vec<Vector>,
    pub(crate) threads: Vec<Thread>,
    pub(crate) document_totals: Totals,
    pub(crate) thread_totals: Totals,
    postings: Postings,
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
            postings: Postings::default(),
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
        let words = tokenizer.words(document.text);
        words.iter().for_each(|word| self.postings.add(word.term(), slot));
        let length = u16::try_from(words.len()).unwrap_or(u16::MAX);
        let tells_time = words.iter().any(|word| word.tells_time());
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
            name,
            live: true,
            tells_time,
            ends_in_question,
        });
        self.document_totals.count += 1;
        self.document_totals.length += u64::from(length);
        if let Some(thread) = document.thread {
            self.join_thread(slot, thread);
        }
    }

    /// Removes every document whose key is not in `keys`, which is sorted.
    pub(crate) fn retain(&mut self, keys: &[u64]) {
        let mut keys = keys.iter().peekable();
        let mut removed = None;
        for slot in 1..self.slots() {
            let Details { key, live, .. } = self.details[slot];
            while keys.next_if(|kept| **kept < key).is_some() {}
            if live && keys.peek() != Some(&&key) {
                self.remove(slot);
                removed.get_or_insert((slot, slot)).1 = slot;
            }
        }
        if let Some((first, last)) = removed {
            self.postings.retain(first..=last, |slot| self.details[slot].live);
        }
    }

    pub(crate) fn set_vector(&mut self, key: u64, vector: Vector) {
        let found = self.details.binary_search_by_key(&key, |details| details.key);
        let Some(slot) = found.ok().filter(|slot| self.details[*slot].live) else {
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
            .filter(|(slot, details)| details.live && !embedded(*slot));
        missing.map(|(_, details)| details.key).collect()
    }

    pub(crate) fn postings(&self, term: Term) -> &[Posting] {
        self.postings.get(term)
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
        fn of<T>(items: &Vec<T>) -> usize {
            items.capacity() * size_of::<T>()
        }
        let documents = of(&self.nodes)
            + of(&self.links)
            + of(&self.lengths)
            + of(&self.days)
            + of(&self.details);
        let maps = table_bytes(&self.thread_slots) + table_bytes(&self.names);
        let vectors = of(&self.vectors) + self.vector_bytes;
        size_of::<Self>() + documents + of(&self.threads) + maps + vectors + self.postings.bytes()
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
        let length = u64::from(self.lengths[slot]);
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
        }
        for word in self.details[slot].name.take().into_iter().flatten() {
            match self.names.get_mut(&word) {
                Some(count @ 2..) => *count -= 1,
                _ => drop(self.names.remove(&word)),
            }
        }
        if let Some(vector) = self.vectors.get_mut(slot) {
            self.vector_bytes -= std::mem::take(vector).dimensions();
        }
        self.days[slot] = i32::MIN;
        self.details[slot].live = false;
    }
}

fn name(speaker: &str, tokenizer: &mut Tokenizer) -> Option<[Term; 2]> {
    if ROLES.iter().any(|role| role.eq_ignore_ascii_case(speaker)) {
        return None;
    }
    let words = tokenizer.words(speaker);
    Some([words.first()?.term(), words.last()?.term()])
}

/// Whether the text holds a question, and whether it ends in one.
fn questions(text: &str) -> (bool, bool) {
    const MARKS: [char; 3] = ['?', '？', '؟'];
    let asks = if text.is_ascii() { text.contains('?') } else { text.contains(MARKS) };
    (asks, asks && text.trim_end().ends_with(MARKS))
}

/// A hash table keeps one control byte a bucket, and an eighth of its buckets empty.
fn table_bytes<K, V>(table: &HashMap<K, V>) -> usize {
    table.capacity() * (size_of::<(K, V)>() + 1) * 8 / 7
}
