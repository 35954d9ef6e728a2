//! YAML and TOML as one tree that remembers its lines.

#[derive(Clone, Debug)]
pub(super) struct Node {
    /// For a value under a key, the key's line.
    pub(super) line: usize,
    pub(super) kind: Kind,
}

#[derive(Clone, Debug)]
pub(super) enum Kind {
    /// Text without quotes, which is a number, a switch or null where one is wanted.
    Bare(String),
    Text(String),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
    /// A value whose fault has been reported. Reading passes over it, to find the next fault.
    Reported,
}

impl Node {
    pub(super) fn is_null(&self) -> bool {
        matches!(&self.kind, Kind::Bare(text) if matches!(text.as_str(), "" | "~" | "null" | "Null" | "NULL"))
    }

    pub(super) fn is_reported(&self) -> bool {
        matches!(self.kind, Kind::Reported)
    }

    pub(super) fn text(&self) -> Option<&str> {
        match &self.kind {
            Kind::Bare(text) | Kind::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(super) fn entries(&self) -> &[(String, Self)] {
        match &self.kind {
            Kind::Map(entries) => entries,
            _ => &[],
        }
    }

    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find_map(|(name, node)| (name == key).then_some(node))
    }

    pub(super) fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        let position = self.entries().iter().position(|(name, _)| name == key)?;
        Some(self.child_mut(position)?.1)
    }

    /// Each item of a list, or each value of a map with its key.
    pub(super) fn children(&self) -> impl Iterator<Item = (Option<&str>, &Self)> {
        let items = match &self.kind {
            Kind::List(items) => items.as_slice(),
            _ => &[],
        };
        let values = self.entries().iter().map(|(key, node)| (Some(key.as_str()), node));
        items.iter().map(|item| (None, item)).chain(values)
    }

    /// The child at this position, and its key if it has one.
    pub(super) fn child_mut(
        &mut self,
        position: usize,
    ) -> Option<(Option<&mut String>, &mut Self)> {
        match &mut self.kind {
            Kind::List(items) => items.get_mut(position).map(|item| (None, item)),
            Kind::Map(entries) => entries.get_mut(position).map(|(key, node)| (Some(key), node)),
            _ => None,
        }
    }

    /// Whether this node, or any below it, passes the test.
    pub(super) fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.children().any(|(_, child)| child.any(test))
    }

    pub(super) fn collect_texts<'a>(&'a self, texts: &mut Vec<&'a str>) {
        texts.extend(self.text());
        for (_, child) in self.children() {
            child.collect_texts(texts);
        }
    }

    /// Moves reported items to the ends of their lists, so that the others have the positions that they are read at.
    pub(super) fn move_reported_last(&mut self) {
        match &mut self.kind {
            Kind::List(items) => {
                items.sort_by_key(Self::is_reported);
                items.iter_mut().for_each(Self::move_reported_last);
            }
            Kind::Map(entries) => {
                entries.iter_mut().for_each(|(_, value)| value.move_reported_last())
            }
            _ => {}
        }
    }

    /// Follows a fault's field, such as `webhooks.0.url`, as far as it was written.
    pub(super) fn locate(&self, field: &str) -> &Self {
        // A key may hold dots of its own.
        let after = |key: &str| match field.strip_prefix(key)? {
            "" => Some(""),
            rest => rest.strip_prefix('.'),
        };
        let next = match &self.kind {
            Kind::Map(entries) => entries.iter().find_map(|(key, node)| Some((node, after(key)?))),
            Kind::List(items) => {
                let (step, rest) = field.split_once('.').unwrap_or((field, ""));
                step.parse().ok().and_then(|index: usize| Some((items.get(index)?, rest)))
            }
            _ => None,
        };
        next.map_or(self, |(node, rest)| node.locate(rest))
    }
}
