//! Markdown, whose passages keep the text as it was written, without what no reader sees.

use std::borrow::Cow;
use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::knowledge::split::{MAX_HEADING_CHARS, Passages};

const OPTIONS: Options = Options::ENABLE_YAML_STYLE_METADATA_BLOCKS.union(Options::ENABLE_TABLES);
/// How the HTML that is not shown opens and closes.
const UNSHOWN: [(&str, &str); 3] =
    [("<!--", "-->"), ("<script", "</script>"), ("<style", "</style>")];

pub(super) fn read(text: &str, passages: &mut Passages) {
    let text = &*without_unshown_html(text);
    let (mut read_to, mut depth) = (0, 0_usize);
    let mut title: Option<Range<usize>> = None;
    for (event, span) in Parser::new_ext(text, OPTIONS).into_offset_iter() {
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
        let is_fenced = text[span.clone()].starts_with(['`', '~']);
        let before = text.get(read_to..span.start).unwrap_or_default();
        match event {
            Event::Start(Tag::Heading { .. }) => title = None,
            // The document's own headings: not those inside a quotation or a list.
            Event::End(TagEnd::Heading(level)) if depth == 0 => {
                let title = title.take().map_or("", |title| &text[title]);
                if (1..=MAX_HEADING_CHARS).contains(&title.chars().count()) {
                    passages.text(before);
                    passages.heading(level as u8, title);
                    read_to = span.end;
                }
            }
            Event::End(TagEnd::Table) => {
                passages.text(before);
                let mut lines = text[span.clone()].lines();
                let names_and_rule = Vec::from_iter(lines.by_ref().take(2)).join("\n");
                passages.table(&names_and_rule, lines);
                read_to = span.end;
            }
            // A listing may have blank lines, and stays whole if it fits in a passage.
            Event::End(TagEnd::CodeBlock) if depth == 0 && is_fenced => {
                passages.text(before);
                passages.text(&text[span.clone()]);
                read_to = span.end;
            }
            _ => title.get_or_insert(span.clone()).end = span.end,
        }
    }
    passages.text(&text[read_to..]);
}

/// What is never closed stays, since it may be no more than the mention of a tag.
fn without_unshown_html(text: &str) -> Cow<'_, str> {
    let lower = text.to_ascii_lowercase();
    if !UNSHOWN.iter().any(|(open, _)| lower.contains(open)) {
        return text.into();
    }
    let (mut shown, mut read_to, mut block_end) = (String::new(), 0, 0);
    // How far each kind's end was looked for in vain, so that no text is searched twice.
    let mut searched = [0; UNSHOWN.len()];
    for (event, span) in Parser::new_ext(text, OPTIONS).into_offset_iter() {
        let limit = match event {
            Event::Start(Tag::Paragraph | Tag::Heading { .. } | Tag::Item | Tag::TableCell) => {
                block_end = span.end;
                continue;
            }
            // A blank line ends a block of HTML, but not a script in it.
            Event::Start(Tag::HtmlBlock) => text.len(),
            Event::InlineHtml(_) => block_end.max(span.end),
            _ => continue,
        };
        for start in lower[span.clone()].match_indices('<').map(|(at, _)| span.start + at) {
            let kind = UNSHOWN.iter().position(|(open, _)| opens(&lower[start..], open));
            let Some(kind) = kind.filter(|kind| start >= read_to && limit > searched[*kind]) else {
                continue;
            };
            let close = UNSHOWN[kind].1;
            let Some(length) = lower[start..limit].find(close) else {
                searched[kind] = limit;
                continue;
            };
            shown.push_str(&text[read_to..start]);
            read_to = start + length + close.len();
            if shown.ends_with("\n\n") {
                read_to = text.len() - text[read_to..].trim_start_matches('\n').len();
            }
        }
    }
    (shown + &text[read_to..]).into()
}

/// `<style-guide>` is another element than `<style>`.
fn opens(html: &str, open: &str) -> bool {
    let ends_name = |rest: &str| rest.starts_with(['>', ' ', '\t', '\n']);
    html.strip_prefix(open).is_some_and(|rest| open == "<!--" || ends_name(rest))
}
