//! Turns the bytes of a file into passages. An error says what is wrong with the file, and what to
//! do about it.

#[cfg(feature = "documents")]
mod csv;
#[cfg(feature = "documents")]
mod docx;
#[cfg(feature = "documents")]
mod html;
#[cfg(feature = "documents")]
mod line;
mod markdown;
#[cfg(feature = "documents")]
mod numeral;
#[cfg(feature = "documents")]
mod outline;
#[cfg(feature = "documents")]
mod pdf;
#[cfg(feature = "documents")]
mod table;

use std::path::Path;

use encoding_rs::{Encoding, UTF_8};

use super::split::Passages;

/// The formats that this build reads, for messages.
pub(super) const NAMES: &str = match cfg!(feature = "documents") {
    true => "Markdown, text, PDF, DOCX, HTML or CSV",
    false => "Markdown or text (PDF, DOCX, HTML and CSV need the cargo feature `documents`)",
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Markdown,
    Text,
    #[cfg(feature = "documents")]
    Csv,
    #[cfg(feature = "documents")]
    Docx,
    #[cfg(feature = "documents")]
    Html,
    #[cfg(feature = "documents")]
    Pdf,
}

/// What was read of a document.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Read {
    pub(super) passages: Vec<String>,
    /// What is missing from them, such as scanned pages.
    pub(super) gap: Option<String>,
}

impl Format {
    pub(super) fn of(path: &Path) -> Option<Self> {
        Some(match &*path.extension()?.to_str()?.to_ascii_lowercase() {
            "md" | "markdown" | "mdx" => Self::Markdown,
            "txt" | "text" => Self::Text,
            #[cfg(feature = "documents")]
            "csv" | "tsv" => Self::Csv,
            #[cfg(feature = "documents")]
            "docx" => Self::Docx,
            #[cfg(feature = "documents")]
            "html" | "htm" | "xhtml" => Self::Html,
            #[cfg(feature = "documents")]
            "pdf" => Self::Pdf,
            _ => return None,
        })
    }

    /// Whether it is written by hand, so that whoever wrote a faulty one can mend it.
    pub(super) fn is_plain(self) -> bool {
        matches!(self, Self::Markdown | Self::Text)
    }

    pub(super) fn read(self, bytes: &[u8], max_chars: usize) -> Result<Read, String> {
        if bytes.is_empty() && !self.is_plain() {
            return Err("is empty".into());
        }
        let mut passages = Passages::new(max_chars);
        let gap = self.read_into(bytes, &mut passages)?;
        let passages = passages.finish()?;
        if passages.is_empty() && !self.is_plain() {
            return Err(
                "holds no text: if it is made of pictures, run text recognition (OCR) on it".into(),
            );
        }
        Ok(Read { passages, gap })
    }

    fn read_into(self, bytes: &[u8], passages: &mut Passages) -> Result<Option<String>, String> {
        match self {
            Self::Markdown => markdown::read(&decode(bytes, UTF_8)?, passages),
            Self::Text => passages.text(&decode(bytes, UTF_8)?),
            #[cfg(feature = "documents")]
            Self::Csv => {
                let advise = |problem| format!("{problem} (\"CSV UTF-8\" in Excel)");
                csv::read(&decode(bytes, UTF_8).map_err(advise)?, passages)?;
            }
            #[cfg(feature = "documents")]
            Self::Docx => docx::read(bytes, passages)?,
            #[cfg(feature = "documents")]
            Self::Html => html::read(bytes, passages)?,
            #[cfg(feature = "documents")]
            Self::Pdf => return pdf::read(bytes, passages),
        }
        Ok(None)
    }
}

/// The passages of a document that is text already.
pub(super) fn read_text(source: &str, text: &str, max_chars: usize) -> Result<Vec<String>, String> {
    let (text, mut passages) = (with_line_feeds(text), Passages::new(max_chars));
    match Format::of(source.as_ref()) {
        Some(Format::Markdown) => markdown::read(&text, &mut passages),
        _ => passages.text(&text),
    }
    passages.finish()
}

/// A byte-order mark overrides `encoding`.
fn decode(bytes: &[u8], encoding: &'static Encoding) -> Result<String, String> {
    let (text, _, is_malformed) = encoding.decode(bytes);
    let cause = if is_malformed || text.starts_with("%PDF-") {
        "is not UTF-8 text"
    } else if text.contains('\0') {
        "holds NUL bytes, which text does not"
    } else {
        return Ok(with_line_feeds(&text));
    };
    Err(format!("{cause}: save it as text in UTF-8"))
}

fn with_line_feeds(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// How much a file may unpack to. Real documents stay far below it, and a bomb is soon refused.
#[cfg(feature = "documents")]
#[derive(Clone, Copy, Debug, Default)]
struct Budget {
    limit: usize,
    spent: usize,
}

#[cfg(feature = "documents")]
impl Budget {
    fn for_file(bytes: &[u8]) -> Self {
        Self { limit: bytes.len().saturating_mul(100).clamp(16 << 20, 128 << 20), spent: 0 }
    }

    fn left(self) -> usize {
        self.limit.saturating_sub(self.spent)
    }

    fn spend(&mut self, bytes: usize) -> Result<(), String> {
        self.spent = self.spent.saturating_add(bytes);
        if self.spent > self.limit {
            let limit = self.limit >> 20;
            return Err(format!(
                "unpacks to more than {limit} MiB, the limit for a file of its size: split it, or save it as text"
            ));
        }
        Ok(())
    }
}
