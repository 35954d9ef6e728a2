//! YAML into a [`Node`], within limits.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use granit_parser::{ErrorKind, Event, Options, Parser, ScalarStyle, ScanError, Span, StrInput};

use super::node::{Kind, Node};
use super::prose;
use crate::Diagnostic;

const MAX_DEPTH: usize = 64;
/// How many values all of a file's anchors and aliases may copy. Text counts one for each 32 bytes.
const MAX_COPIED: usize = 50_000;

const TOO_DEEP: &str = "this is nested more than 64 levels deep: flatten it";
const NO_VALUE: &str = "an entry between braces has no value: write `key: value` with a space after the colon, and put text that holds a comma in quotes";

/// Parses front matter that begins after `fence_line`. Faults that leave it readable go to `found`.
pub(super) fn parse(
    file: &Path,
    yaml: &str,
    fence_line: usize,
    found: &mut Vec<Diagnostic>,
) -> Result<Node, Diagnostic> {
    let read = |source: &str| {
        let mut options = Options::default();
        options.set_emit_comments(false);
        let mut reader = Reader {
            file,
            source,
            fence_line,
            parser: Parser::new_from_str_with_options(source, options),
            anchors: HashMap::new(),
            copied: 0,
            found: Vec::new(),
        };
        reader.document().map(|root| (root, reader.found))
    };
    let masked = prose::quote_instructions(&prose::mask_placeholders(yaml));
    let (root, faults) = read(&masked).or_else(|_| read(&prose::quote_sentences(&masked)))?;
    found.extend(faults);
    Ok(root)
}

struct Reader<'a> {
    file: &'a Path,
    source: &'a str,
    fence_line: usize,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    copied: usize,
    found: Vec<Diagnostic>,
}

impl<'a> Reader<'a> {
    fn document(&mut self) -> Result<Node, Diagnostic> {
        let mut root = None;
        loop {
            match self.next()? {
                (Event::StreamStart { .. } | Event::DocumentStart { .. } | Event::DocumentEnd { .. }, _) => {}
                (Event::StreamEnd { .. }, _) => break,
                (event @ Event::MappingStart { .. }, span) if root.is_none() => root = Some(self.node(event, span, 0)?.kind),
                (_, span) => return Err(self.fault(self.line(span), "front matter is one set of `key: value` lines: put the prompt after the closing `---`")),
            }
        }
        Ok(Node { line: self.fence_line, kind: root.unwrap_or(Kind::Map(Vec::new())) })
    }

    fn next(&mut self) -> Result<(Event<'a>, Span), Diagnostic> {
        match self.parser.next_event() {
            Some(event) => event.map_err(|error| self.syntax_error(&error)),
            None => Err(self.fault(self.fence_line, "the front matter ends too early")),
        }
    }

    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Node, Diagnostic> {
        let line = self.line(span);
        if depth > MAX_DEPTH {
            return Err(self.fault(line, TOO_DEEP));
        }
        let anchor = event.anchor_id();
        let kind = match event {
            Event::Scalar { value, style: ScalarStyle::Plain { .. }, tag: None, .. } => {
                self.bare(&value, span)
            }
            Event::Scalar { value, tag, .. } => {
                if tag.is_some_and(|tag| !tag.is_yaml_core_schema_tag("str")) {
                    return Err(self.fault(line, "YAML tags are not supported: remove it, or put text that begins with `!` in quotes"));
                }
                Kind::Text(prose::unmask(&value))
            }
            Event::SequenceStart { .. } => self.list(depth)?,
            Event::MappingStart { .. } => self.map(depth)?,
            Event::Alias { anchor_id, .. } => {
                let original = self.anchors.get(&anchor_id).cloned();
                let copy = original.ok_or_else(|| {
                    self.fault(
                        line,
                        "an alias cannot be part of its own anchor: write the value out",
                    )
                })?;
                self.charge(&copy, line, depth)?;
                copy.kind
            }
            _ => return Err(self.fault(line, "a value is missing here")),
        };
        let node = Node { line, kind };
        if let Some(anchor) = anchor {
            self.charge(&node, line, depth)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn bare(&mut self, text: &str, span: Span) -> Kind {
        let line = self.line(span);
        let comment = self.after(span).trim_start_matches(' ').strip_prefix('#');
        if prose::would_be_cut(text) {
            let message = "YAML takes an unquoted `#{` for a comment and drops it: put the whole value in quotes, as in \"Bearer #{token}\"";
            self.found.push(self.fault(line, message));
        } else if text.contains(' ')
            && comment.is_some_and(|comment| comment.starts_with(char::is_alphanumeric))
        {
            let message = "YAML drops the rest of this line from the `#`: put the value in quotes, or a space after the `#` if it is a comment";
            self.found.push(self.fault(line, message).into_warning());
        }
        Kind::Bare(prose::unmask(text))
    }

    fn list(&mut self, depth: usize) -> Result<Kind, Diagnostic> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. }, _) => return Ok(Kind::List(items)),
                (event, span) => items.push(self.node(event, span, depth + 1)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Kind, Diagnostic> {
        let (mut entries, mut merged, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        loop {
            let (key, lacks_colon) = match self.next()? {
                (Event::MappingEnd { .. }, _) => break,
                (event, span) => (
                    self.node(event, span, depth + 1)?,
                    self.after(span).trim_start().starts_with([',', '}']),
                ),
            };
            let (event, span) = self.next()?;
            let value = Node { line: key.line, ..self.node(event, span, depth + 1)? };
            match (key.text(), &value.kind) {
                // YAML reads all of `{key:secret}` as a key, and messages name keys.
                (Some(_), _) if lacks_colon => self.found.push(self.fault(key.line, NO_VALUE)),
                (Some("<<"), Kind::Map(shared)) => merged.extend_from_slice(shared),
                (Some("<<"), Kind::List(maps)) => {
                    merged.extend(maps.iter().flat_map(Node::entries).cloned())
                }
                (Some(name), _) if seen.insert(name.to_owned()) => {
                    entries.push((name.to_owned(), value))
                }
                (Some(name), _) => self
                    .found
                    .push(self.fault(key.line, &format!("`{name}` is given twice: remove one"))),
                (None, _) => self.found.push(self.fault(
                    key.line,
                    "a key must be text: put a value that holds braces or brackets in quotes",
                )),
            }
        }
        entries.extend(merged.into_iter().filter(|(key, _)| seen.insert(key.clone())));
        Ok(Kind::Map(entries))
    }

    /// Counts a copy of `node`, placed at `depth`, against the limits.
    fn charge(&mut self, node: &Node, line: usize, depth: usize) -> Result<(), Diagnostic> {
        self.copied += 1 + node.text().map_or(0, str::len) / 32;
        if depth > MAX_DEPTH {
            return Err(self.fault(line, TOO_DEEP));
        }
        if self.copied > MAX_COPIED {
            return Err(self.fault(
                line,
                "anchors and aliases copy more than 50,000 values: use fewer aliases",
            ));
        }
        node.children().try_for_each(|(key, child)| {
            self.copied += key.map_or(0, str::len) / 32;
            self.charge(child, line, depth + 1)
        })
    }

    fn syntax_error(&self, error: &ScanError) -> Diagnostic {
        let line = self.fence_line + error.marker().line().min(self.source.lines().count());
        let remedy = match error.kind() {
            ErrorKind::RecursionLimitExceeded => return self.fault(line, TOO_DEEP),
            ErrorKind::TabNotAllowed
            | ErrorKind::TabInIndentation
            | ErrorKind::TabInBlockIndentation
            | ErrorKind::TabInPlainScalar
            | ErrorKind::TabAtBlockScalarStart => "indent with spaces",
            ErrorKind::UnclosedQuotedScalar => "close the quote",
            _ => {
                "indent lines that continue a value, line up keys that belong together, and put text that holds `: ` or begins with punctuation in quotes"
            }
        };
        self.fault(line, &format!("this is not valid YAML ({}): {remedy}", error.info()))
    }

    fn after(&self, span: Span) -> &'a str {
        span.end.byte_offset().and_then(|end| self.source.get(end..)).unwrap_or_default()
    }

    fn line(&self, span: Span) -> usize {
        self.fence_line + span.start.line()
    }

    fn fault(&self, line: usize, message: &str) -> Diagnostic {
        Diagnostic::error(self.file, line, message)
    }
}
