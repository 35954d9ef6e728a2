//! The texts to count: read from files, or generated.

use std::fs;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use serde_json::json;

use crate::Result;
use crate::counters::{self, Vocabulary};

const MESSAGE_BYTES: usize = 1_000;
const MESSAGES: usize = 1_000;

pub(crate) struct Text {
    pub(crate) name: String,
    pub(crate) messages: Vec<String>,
}

pub(crate) fn load(data: Option<&Path>, code: Option<&Path>) -> Result<Vec<Text>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut texts = match data {
        Some(data) => read_texts(&root.join(data))?,
        None => Writer::new(1)?.texts(MESSAGES),
    };
    if code.is_some() || texts.iter().all(|text| text.name != "code") {
        texts.push(read_code(&root.join(code.unwrap_or(Path::new("."))))?);
    }
    Ok(texts)
}

/// About 50 KB of every kind of generated text, mixed.
pub(crate) fn warm_up() -> Result<Vec<String>> {
    let texts = Writer::new(2)?.texts(16);
    let mut messages: Vec<_> = texts.into_iter().flat_map(|text| text.messages).collect();
    Rng::with_seed(2).shuffle(&mut messages);
    Ok(messages)
}

/// Strings that a splitting pattern finds few or no breaks in.
pub(crate) fn unbroken(len: usize) -> [(&'static str, String); 5] {
    let mut rng = Rng::with_seed(3);
    let bytes: Vec<u8> = (0..len / 4 * 3).map(|_| rng.u8(..)).collect();
    [
        ("one letter", "a".repeat(len)),
        ("spaces", " ".repeat(len)),
        ("digits", (0..len).map(|_| rng.digit(10)).collect()),
        ("base64", BASE64_STANDARD.encode(bytes)),
        ("random letters", (0..len).map(|_| rng.lowercase()).collect()),
    ]
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing = fs::read_dir(folder).map_err(|error| format!("{}: {error}", folder.display()))?;
    let mut paths = listing.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// Reads the JSON files in `data`, or in its folder `text` if it has one.
fn read_texts(data: &Path) -> Result<Vec<Text>> {
    let folder = Some(data.join("text")).filter(|text| text.is_dir());
    let mut texts = Vec::new();
    for path in entries(folder.as_deref().unwrap_or(data))? {
        if path.extension().is_some_and(|extension| extension == "json") {
            let name = path.file_stem().unwrap_or_default().display().to_string();
            let messages = serde_json::from_slice(&fs::read(&path)?).map_err(|error| {
                format!("{} is not an array of strings: {error}", path.display())
            })?;
            texts.push(Text { name, messages });
        }
    }
    if texts.is_empty() {
        return Err(format!("{} holds no JSON file", data.display()).into());
    }
    Ok(texts)
}

/// Cuts the first megabyte of Rust under `folder` into messages, at the ends of lines.
fn read_code(folder: &Path) -> Result<Text> {
    let mut messages = vec![String::new()];
    let mut paths = entries(folder)?;
    while let Some(path) = paths.pop().filter(|_| messages.len() < MESSAGES) {
        if path.is_dir() && !path.ends_with("target") {
            paths.extend(entries(&path)?);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            for line in fs::read_to_string(&path)?.split_inclusive('\n') {
                match messages.last_mut() {
                    Some(message) if message.len() < MESSAGE_BYTES => message.push_str(line),
                    _ => messages.push(line.to_owned()),
                }
            }
        }
    }
    if messages[0].is_empty() {
        return Err(format!("{} holds no Rust file", folder.display()).into());
    }
    Ok(Text { name: "code".to_owned(), messages })
}

/// Makes up text from the words of o200k_base, drawn by Zipf's law.
struct Writer {
    rng: Rng,
    latin: Vec<String>,
    cjk: Vec<String>,
}

impl Writer {
    fn new(seed: u64) -> Result<Self> {
        let reference = Vocabulary::O200kBase.reference()?;
        let (mut latin, mut cjk) = (Vec::new(), Vec::new());
        for token in counters::tokens(&reference).flat_map(String::from_utf8) {
            match token.strip_prefix(' ') {
                Some(word) if word.len() > 1 && word.chars().all(|c| c.is_ascii_lowercase()) => {
                    latin.push(word.to_owned());
                }
                None if token.chars().all(|c| ('\u{3041}'..='\u{9fff}').contains(&c)) => {
                    cjk.push(token)
                }
                _ => {}
            }
        }
        Ok(Self { rng: Rng::with_seed(seed), latin, cjk })
    }

    fn texts(&mut self, messages: usize) -> Vec<Text> {
        let mut text = |name: &str, part: fn(&mut Self) -> String| {
            let mut message = || {
                let mut message = String::new();
                while message.len() < MESSAGE_BYTES {
                    message += &part(self);
                }
                message
            };
            let messages = (0..messages).map(|_| message()).collect();
            Text { name: format!("generated {name}"), messages }
        };
        vec![text("prose", Self::sentence), text("JSON", Self::record), text("CJK", Self::clause)]
    }

    /// One word in twenty is a compound, which is seldom a token.
    fn word(&mut self) -> String {
        let parts = if self.rng.u8(..20) == 0 { 2 } else { 1 };
        (0..parts).map(|_| zipf(&mut self.rng, &self.latin)).collect()
    }

    fn sentence(&mut self) -> String {
        let words: Vec<_> = (0..self.rng.usize(4..20)).map(|_| self.word()).collect();
        let mut sentence = words.join(" ");
        sentence[..1].make_ascii_uppercase();
        sentence + [". ", ". ", "? ", ".\n\n"][self.rng.usize(..4)]
    }

    fn record(&mut self) -> String {
        let record = json!({
            "id": format!("{}_{}", self.word(), self.rng.u32(..)),
            "name": format!("{} {}", self.word(), self.word()),
            "options": { self.word(): self.word(), "available": self.rng.bool() },
            "price": f64::from(self.rng.u16(..)) / 100.0,
        });
        format!("{record}\n")
    }

    fn clause(&mut self) -> String {
        let words = self.rng.usize(3..14);
        let clause: String = (0..words).map(|_| zipf(&mut self.rng, &self.cjk)).collect();
        clause + ["，", "、", "。", "。\n"][self.rng.usize(..4)]
    }
}

fn zipf<'a>(rng: &mut Rng, words: &'a [String]) -> &'a str {
    &words[(words.len() as f64).powf(rng.f64()) as usize - 1]
}
