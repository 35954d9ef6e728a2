//! A file's text, and the two halves of an agent file.

use std::io::ErrorKind;
use std::path::Path;

use agent_core::files::read_bounded;

use crate::Diagnostic;

/// The file's text, with `\n` between lines.
pub(super) fn read(file: &Path) -> Result<String, Diagnostic> {
    let bytes = read_bounded(file, 1).map_err(|error| match error.kind() {
        ErrorKind::FileTooLarge => {
            "the file is larger than 1 MiB: move long text into a knowledge base".to_owned()
        }
        _ => format!("the file cannot be read: {error}"),
    });
    let bytes = bytes.map_err(|message| Diagnostic::error(file, 1, message))?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    match text.find(|c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER)) {
        Some(at) => Err(Diagnostic::error(
            file,
            text[..at].split('\n').count(),
            "this is not UTF-8 text: save the file as UTF-8",
        )),
        None => Ok(text),
    }
}

/// Names the cause of a syntax error that cannot be seen, as in text that was copied from a web page.
pub(super) fn explain(mut fault: Diagnostic, text: &str) -> Diagnostic {
    if text.lines().nth(fault.line.saturating_sub(1)).is_some_and(|line| line.contains('\u{a0}')) {
        fault.message = super::NO_BREAK_SPACE.to_owned();
    }
    fault
}

pub(super) struct Markdown<'a> {
    /// The line of the opening `---`.
    pub(super) line: usize,
    pub(super) front_matter: &'a str,
    pub(super) body_line: usize,
    pub(super) body: &'a str,
}

/// Splits at the first two `---` lines.
pub(super) fn split<'a>(file: &Path, text: &'a str) -> Result<Markdown<'a>, Diagnostic> {
    let mut end = 0;
    let mut lines = text.split_inclusive('\n').zip(1..).map(|(line, number)| {
        end += line.len();
        (number, end - line.len()..end, line.trim_end())
    });
    let (line, opening) = match lines.find(|(.., line)| !line.is_empty()) {
        Some((number, span, "---")) => (number, span),
        other => {
            let message = "an agent file begins with front matter: a `---` line, keys such as `name` and `description`, and another `---` line";
            return Err(Diagnostic::error(file, other.map_or(1, |(number, ..)| number), message));
        }
    };
    let (last_line, closing, _) = lines.find(|(.., line)| *line == "---").ok_or_else(|| {
        Diagnostic::error(
            file,
            line,
            "the front matter never ends: add a `---` line before the prompt",
        )
    })?;
    let (front_matter, body) = (&text[opening.end..closing.start], &text[closing.end..]);
    // Otherwise the keys would become the prompt of an agent with none of them.
    let is_blank = |line: &str| line.trim_start().chars().next().is_none_or(|c| c == '#');
    if front_matter.lines().all(is_blank) && lines.any(|(.., line)| line == "---") {
        return Err(Diagnostic::error(
            file,
            last_line,
            "this `---` ends the front matter before it has any key: remove it",
        ));
    }
    let blank = &body[..body.len() - body.trim_start().len()];
    Ok(Markdown {
        line,
        front_matter,
        body_line: last_line + blank.split('\n').count(),
        body: body.trim(),
    })
}
