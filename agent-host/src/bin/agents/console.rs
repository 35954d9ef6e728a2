//! Every word that the command prints or reads passes through here, so none can hold a control code.

use std::fmt::{self, Display};
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;

use agent_core::terminal::{OneLine, Plain};
use anstyle::{AnsiColor, Style};
use serde::Serialize;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use crate::Result;

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const RED: Style = AnsiColor::Red.on_default();
pub(crate) const YELLOW: Style = AnsiColor::Yellow.on_default();

pub(crate) const NOT_TEXT: &str = "standard input is not UTF-8 text: save it as UTF-8";

/// More than any file of memories or any message, and little enough to hold.
const MAX_INPUT_BYTES: u64 = 1 << 30;

/// Prints a line of the result.
pub(crate) fn result(style: Style, text: impl Display) -> io::Result<()> {
    writeln!(anstream::stdout(), "{style}{}{style:#}", Plain(text))
}

pub(crate) fn json(value: &impl Serialize) -> Result<()> {
    Ok(result(PLAIN, serde_json::to_string(value)?)?)
}

/// Prints a line that is no part of the result. With standard error closed, there is nobody to tell.
pub(crate) fn note(style: Style, text: impl Display) {
    let _ = anstream::stderr().write_all(format!("{style}{}{style:#}\n", Plain(text)).as_bytes());
}

pub(crate) fn warn(text: impl Display) {
    note(YELLOW, format_args!("warning: {}", OneLine(text)));
}

pub(crate) fn error(text: impl Display) {
    note(RED, format_args!("error: {text}"));
}

/// "1 agent", "2 agents".
pub(crate) fn count(number: usize, noun: &str) -> String {
    match (number, noun.strip_suffix('y')) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{number} {stem}ies"),
        _ => format!("{number} {noun}s"),
    }
}

/// Whether there is a person to ask.
pub(crate) fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

pub(crate) fn is_yes(answer: &str) -> bool {
    ["y", "yes"].iter().any(|yes| answer.trim().eq_ignore_ascii_case(yes))
}

/// Asks a person. With nobody there, the answer is no.
pub(crate) fn confirm(question: impl Display) -> bool {
    is_yes(&ask(format_args!("{question} [y/N]")))
}

/// Asks a person for a line. With nobody there, the answer is empty.
pub(crate) fn ask(question: impl Display) -> String {
    let mut answer = String::new();
    if is_interactive()
        && write!(anstream::stderr(), "{BOLD}{}{BOLD:#} ", OneLine(question)).is_ok()
    {
        let _ = io::stdin().read_line(&mut answer);
    }
    answer.trim().to_owned()
}

/// A file, or standard input for `-`.
pub(crate) fn open(file: &Path) -> Result<Box<dyn Read>> {
    if file.as_os_str() == "-" {
        if io::stdin().is_terminal() {
            note(DIM, "Reading standard input. Ctrl-D ends it.");
        }
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(
        std::fs::File::open(file)
            .map_err(|error| format!("cannot read {}: {error}", file.display()))?,
    ))
}

/// As UTF-8, with no byte-order mark.
pub(crate) fn decoded(input: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input)
}

/// All of a file as UTF-8, if it is text.
pub(crate) fn read(file: &Path) -> Result<Vec<u8>> {
    let text = decoded(open(file)?);
    let mut bytes = Vec::new();
    text.take(MAX_INPUT_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| format!("cannot read {}: {error}", file.display()))?;
    if bytes.len() as u64 > MAX_INPUT_BYTES {
        return Err(format!("{} is larger than 1 GiB: split it", file.display()).into());
    }
    Ok(bytes)
}

/// Shows the libraries' own warnings and errors from now on, such as why a served task failed.
pub(crate) fn show_warnings() -> Result<()> {
    let ours = Targets::new().with_target("agent_", tracing::Level::WARN);
    Ok(tracing_subscriber::registry().with(ours).with(Warnings).try_init()?)
}

struct Warnings;

impl<S: tracing::Subscriber> Layer<S> for Warnings {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let mut parts = Vec::new();
        event.record(
            &mut |field: &tracing::field::Field, value: &dyn fmt::Debug| match field.name() {
                "message" => parts.insert(0, format!("{value:?}")),
                name => parts.push(format!("{name}: {value:?}")),
            },
        );
        warn(parts.join("; "));
    }
}
