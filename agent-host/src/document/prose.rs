//! The two things that people write in front matter and YAML does not allow: `#{name}` and `: ` without quotes.

/// The keys whose values are sentences.
const PROSE_KEYS: [&str; 5] = ["description", "display_name", "instructions", "role", "scope"];

/// Unicode sets these characters aside for a program's own use.
const MASKS: [(char, char); 3] = [('#', '\u{fdd0}'), ('{', '\u{fdd1}'), ('}', '\u{fdd2}')];

/// Hides each placeholder from the parser, which would take an unquoted one for a comment and drop it.
pub(super) fn mask_placeholders(yaml: &str) -> String {
    let mask = |c| MASKS.iter().find(|(plain, _)| *plain == c).map_or(c, |(_, mask)| *mask);
    let mut masked = String::with_capacity(yaml.len());
    let mut rest = yaml;
    while let Some((before, after)) = rest.split_once("#{") {
        let start = before.strip_suffix('#').unwrap_or(before).len();
        let after_name =
            after.trim_start_matches(|c: char| c.is_alphanumeric() || "_-. ".contains(c));
        let after = after_name.strip_prefix('}').unwrap_or(after);
        masked.push_str(&rest[..start]);
        masked.extend(rest[start..rest.len() - after.len()].chars().map(mask));
        rest = after;
    }
    masked + rest
}

pub(super) fn unmask(text: &str) -> String {
    text.chars()
        .map(|c| MASKS.iter().find(|(_, mask)| *mask == c).map_or(c, |(plain, _)| *plain))
        .collect()
}

/// Whether any other YAML reader would have cut this unquoted, masked text short.
pub(super) fn would_be_cut(text: &str) -> bool {
    text.split_whitespace().any(|word| word.starts_with(MASKS[0].1))
}

/// Puts quotes around the sentences that need them, leaving every line where it is.
pub(super) fn quote_sentences(yaml: &str) -> String {
    let mut quoted = Vec::new();
    let mut lines = yaml.lines().peekable();
    while let Some(line) = lines.next() {
        let entry = line.trim_start_matches([' ', '-']);
        let Some((key, value)) = entry.split_once(": ") else {
            quoted.push(line.to_owned());
            continue;
        };
        let value = value.trim_start();
        let is_block = value.starts_with(['|', '>']);
        let is_sentence = PROSE_KEYS.contains(&key)
            && !value.is_empty()
            && !value.starts_with(['"', '\'', '[', '{', '&', '!', '#']);
        let goes_on = |next: &&str| {
            let is_deeper = next.len() - next.trim_start().len() > line.len() - entry.len();
            // A setting that is indented too far must stay an error, and not vanish into a sentence.
            if is_block {
                is_deeper || next.trim().is_empty()
            } else {
                is_sentence && is_deeper && !looks_like_entry(next)
            }
        };
        let mut text = value.to_owned();
        while let Some(next) = lines.next_if(goes_on) {
            text.extend(["\n", next]);
        }
        let has_colon = text.split_whitespace().any(|word| word.ends_with(':'));
        if is_sentence && !is_block && (has_colon || text.starts_with(['`', '@', '*', '%'])) {
            text = format!("'{}'", text.trim_end().replace('\'', "''"));
        }
        quoted.push(format!("{}{text}", &line[..line.len() - value.len()]));
    }
    quoted.join("\n") + "\n"
}

/// Puts quotes around each item of `instructions` that holds a colon, which YAML would read as a key.
pub(super) fn quote_instructions(yaml: &str) -> String {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let (mut quoted, mut is_inside) = (String::with_capacity(yaml.len()), false);
    let mut lines = yaml.lines().peekable();
    while let Some(line) = lines.next() {
        let Some(item) = line.trim_start().strip_prefix("- ").filter(|_| is_inside) else {
            if line.starts_with(|c: char| !c.is_whitespace() && c != '#') {
                is_inside =
                    line.split(" #").next().is_some_and(|key| key.trim_end() == "instructions:");
            }
            quoted.extend([line, "\n"]);
            continue;
        };
        let mut text = item.trim_start().to_owned();
        let is_block = text.starts_with(['|', '>']);
        let goes_on = |next: &&str| match next.trim_start().chars().next() {
            None | Some('#' | '-') if !is_block => false,
            first => first.is_none() || indent(next) > indent(line),
        };
        while let Some(next) = lines.next_if(goes_on) {
            text.extend(["\n", next]);
        }
        let has_colon = text.split_whitespace().any(|word| word.ends_with(':'));
        if has_colon && !text.starts_with(['"', '\'', '|', '>', '&', '*', '!', '[', '{', '#']) {
            text = format!("'{}'", text.trim_end().replace('\'', "''"));
        }
        quoted.extend([&line[..line.len() - item.trim_start().len()], &text, "\n"]);
    }
    quoted
}

/// The items of a text that is written as a list, with bullets or numbers. Any other text is one item.
pub(super) fn split_list(text: &str) -> Vec<String> {
    fn after_marker(line: &str) -> Option<&str> {
        let after_digits = line.trim_start_matches(|c: char| c.is_ascii_digit());
        let markers: &[char] = if after_digits == line { &['-', '*', '•'] } else { &['.', ')'] };
        after_digits.strip_prefix(markers)?.strip_prefix(' ')
    }
    let mut items: Vec<String> = Vec::new();
    for line in text.trim().lines() {
        match (after_marker(line), items.last_mut()) {
            (None, Some(last)) => last.extend(["\n", line]),
            (item, _) => items.push(item.unwrap_or(line).to_owned()),
        }
    }
    items.iter().map(|item| item.trim().to_owned()).collect()
}

fn looks_like_entry(line: &str) -> bool {
    let after_key = line
        .trim_start()
        .trim_start_matches(|c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
    line.trim().is_empty() || after_key.starts_with(':')
}
