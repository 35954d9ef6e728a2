//! A file on disk as part of a message.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use agent_core::Media;

use crate::Error;

/// The most that the large providers take in one request.
const MAX_BYTES: u64 = 32 << 20;

/// Reads a PDF, a picture, a sound or a text file, to be sent with a message. Its content decides its type, and not its name.
///
/// ```no_run
/// use agent_core::{Content, Part};
///
/// let message = Content::from([Part::text("What is due?"), agent_host::attachment("invoice.pdf")?.into()]);
/// # Ok::<(), agent_host::Error>(())
/// ```
///
/// # Errors
///
/// The file cannot be read, is empty, is larger than 32 MiB, or is of a kind that models do not read.
pub fn attachment(file: impl AsRef<Path>) -> Result<Media, Error> {
    let file = file.as_ref();
    let mut media = read(file).map_err(Error::file(file))?;
    media.filename = file.file_name().map(|name| name.to_string_lossy().into_owned());
    Ok(media)
}

fn read(file: &Path) -> io::Result<Media> {
    let mut bytes = Vec::new();
    File::open(file)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(io::Error::other("it is larger than 32 MiB: split or shrink it"));
    }
    if let Some(media_type) = media_type(&bytes) {
        return Ok(Media::from_bytes(media_type, &bytes));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, ..) if text.trim().is_empty() => Err(io::Error::other("it is empty")),
        (text, _, false) if !text.contains('\0') => {
            Ok(Media::from_bytes("text/plain", text.replace("\r\n", "\n").replace('\r', "\n")))
        }
        _ => Err(io::Error::other(
            "models cannot read this kind of file: save it as PDF, PNG, JPEG, GIF, WebP, WAV, MP3 or UTF-8 text",
        )),
    }
}

fn media_type(bytes: &[u8]) -> Option<&'static str> {
    let is_riff = |kind: &[u8]| bytes.starts_with(b"RIFF") && bytes.get(8..12) == Some(kind);
    Some(match bytes {
        [0x89, b'P', b'N', b'G', ..] => "image/png",
        [0xff, 0xd8, 0xff, ..] => "image/jpeg",
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => "image/gif",
        [b'I', b'D', b'3', 2..=4, ..] | [0xff, 0xf2 | 0xf3 | 0xfb, ..] => "audio/mpeg",
        _ if is_riff(b"WEBP") => "image/webp",
        _ if is_riff(b"WAVE") => "audio/wav",
        _ if bytes
            .strip_prefix(b"\xef\xbb\xbf")
            .unwrap_or(bytes)
            .trim_ascii_start()
            .starts_with(b"%PDF-") =>
        {
            "application/pdf"
        }
        _ => return None,
    })
}
