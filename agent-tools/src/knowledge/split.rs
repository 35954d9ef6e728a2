//! Cuts a document into passages that each make sense alone.

use std::ops::Range;

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use text_splitter::{MarkdownSplitter, TextSplitter};

/// Anything longer is a paragraph that happens to stand above a line of dashes.
const MAX_HEADING_CHARS: usize = 200;
/// Bytes that the splitter sees at once, for each character of a passage.
const WINDOW: usize = 12;

pub(super) fn split_text(text: &str, max_chars: usize) -> Vec<String> {
    let splitter = TextSplitter::new(max_chars);
    let parts = in_windows(text, max_chars, |window| splitter.chunk_indices(window).collect());
    parts.into_iter().map(str::to_owned).collect()
}

/// No passage crosses a heading, and each opens with the headings above it, so that a search for
/// a section's subject finds all of its parts.
pub(super) fn split_markdown(text: &str, max_chars: usize) -> Vec<String> {
    let splitter = MarkdownSplitter::new(max_chars);
    let split = |text| {
        in_windows(text, max_chars, |window| splitter.chunk_indices(window).collect()).into_iter()
    };
    let headings = headings(text);
    let start_of = |heading: Option<&Heading>| heading.map_or(text.len(), |h| h.span.start);

    let preamble = split(&text[..start_of(headings.first())]);
    let mut passages: Vec<String> = preamble.map(str::to_owned).collect();
    let mut trail: Vec<&Heading> = Vec::new();
    for (index, heading) in headings.iter().enumerate() {
        trail.retain(|above| above.level < heading.level);
        trail.push(heading);
        let titles: Vec<&str> = trail.iter().map(|heading| heading.title.as_str()).collect();
        let titles = titles.join(" > ");

        let next = headings.get(index + 1);
        let body = &text[heading.span.end..start_of(next)];
        if !body.trim().is_empty() {
            passages.extend(split(body).map(|part| format!("{titles}\n\n{part}")));
        } else if next.is_none_or(|next| next.level <= heading.level) {
            passages.push(titles);
        }
    }
    passages
}

/// The splitter's time grows with the square of its input, so it gets a few passages' worth at a
/// time. A window's last part may be cut short, and is split again with what follows it.
fn in_windows<'a>(
    mut text: &'a str,
    max_chars: usize,
    split: impl Fn(&'a str) -> Vec<(usize, &'a str)>,
) -> Vec<&'a str> {
    let mut parts = Vec::new();
    while !text.is_empty() {
        let end = text.floor_char_boundary(max_chars * WINDOW);
        let mut found = split(&text[..end]);
        let unfinished = found.pop_if(|(start, _)| end < text.len() && *start > 0);
        parts.extend(found.into_iter().map(|(_, part)| part));
        text = &text[unfinished.map_or(end, |(start, _)| start)..];
    }
    parts
}

struct Heading {
    level: HeadingLevel,
    title: String,
    span: Range<usize>,
}

/// The document's own headings: not those inside a quotation, a list or code.
fn headings(text: &str) -> Vec<Heading> {
    let mut headings = Vec::new();
    let mut depth = 0_usize;
    let mut title: Option<Range<usize>> = None;
    let parser = Parser::new_ext(text, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS);
    for (event, span) in parser.into_offset_iter() {
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
        match event {
            Event::Start(Tag::Heading { .. }) => title = None,
            Event::End(TagEnd::Heading(level)) if depth == 0 => {
                let title = title.take().map_or("", |title| &text[title]);
                if (1..=MAX_HEADING_CHARS).contains(&title.chars().count()) {
                    let title = title.to_owned();
                    headings.push(Heading { level, title, span });
                }
            }
            _ => title.get_or_insert(span.clone()).end = span.end,
        }
    }
    headings
}
