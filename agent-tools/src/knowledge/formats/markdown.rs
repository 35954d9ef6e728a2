//! Markdown, whose passages keep the text as it was written.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::knowledge::split::{MAX_HEADING_CHARS, Passages};

pub(super) fn read(text: &str, passages: &mut Passages) {
    let options = Options::ENABLE_YAML_STYLE_METADATA_BLOCKS | Options::ENABLE_TABLES;
    let (mut read_to, mut depth) = (0, 0_usize);
    let mut title: Option<Range<usize>> = None;
    for (event, span) in Parser::new_ext(text, options).into_offset_iter() {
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
