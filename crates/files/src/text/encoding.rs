//! Bytes to text. Bytes are replaced only under an encoding that the job named.

use std::borrow::Cow;
use std::io::Read;

use encoding_rs::{UTF_8, UTF_16BE, mem};
use encoding_rs_io::DecodeReaderBytesBuilder;
use keyfold_types::{Error, Result};

use crate::options::Options;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Encoding {
    /// The job named none, so the bytes must be UTF-8.
    Presumed,
    /// As `Presumed`, unless a byte order mark says UTF-16.
    Marked,
    Utf8,
    /// The library follows the web in reading these two as windows-1252, and Java does not.
    Ascii,
    Latin1,
    Other(&'static encoding_rs::Encoding),
}

impl Encoding {
    pub(crate) fn new(options: &Options) -> Result<Self> {
        let option = options.either("encoding", "charset");
        let Some(name) = options.get(option) else {
            return Ok(match options.is_exact()? {
                true => Self::Marked,
                false => Self::Presumed,
            });
        };
        Ok(match &*name.to_lowercase().replace(['-', '_'], "") {
            "usascii" | "ascii" => Self::Ascii,
            "iso88591" | "latin1" => Self::Latin1,
            // Java's choice where there is no byte order mark.
            "utf16" => Self::Other(UTF_16BE),
            _ => match encoding_rs::Encoding::for_label_no_replacement(name.as_bytes()) {
                Some(encoding) if encoding == UTF_8 => Self::Utf8,
                Some(encoding) => Self::Other(encoding),
                None => {
                    let hint = "Name one such as UTF-8, UTF-16, ISO-8859-1 or windows-1252.";
                    return Err(options.unsupported(option).with_hint(hint));
                }
            },
        })
    }

    /// Whether the byte 10 is always a line feed, in a file that starts with `start`.
    pub(super) fn has_plain_lines(self, start: &[u8]) -> bool {
        match self {
            Self::Marked => encoding_rs::Encoding::for_bom(start).is_none_or(|(e, _)| e == UTF_8),
            Self::Other(encoding) => encoding.is_ascii_compatible(),
            _ => true,
        }
    }

    /// Bytes that [`Self::decode`] reads, and in which lines can be found.
    pub(super) fn stream(
        self,
        bytes: Box<dyn Read + Send>,
        is_start: bool,
    ) -> Box<dyn Read + Send> {
        let named = match self {
            Self::Other(encoding) => Some(encoding),
            Self::Marked if is_start => None,
            _ => return bytes,
        };
        let mut builder = DecodeReaderBytesBuilder::new();
        builder.encoding(named).utf8_passthru(true);
        Box::new(builder.bom_override(is_start).build(bytes))
    }

    pub(super) fn decode(self, bytes: &[u8]) -> Result<Cow<'_, str>> {
        Ok(match (self, simdutf8::compat::from_utf8(bytes)) {
            (Self::Latin1, _) => mem::decode_latin1(bytes),
            (Self::Ascii, _) if !bytes.is_ascii() => {
                let character = |&byte: &u8| match byte.is_ascii() {
                    true => char::from(byte),
                    false => char::REPLACEMENT_CHARACTER,
                };
                bytes.iter().map(character).collect()
            }
            (_, Ok(text)) => Cow::Borrowed(text),
            (Self::Presumed | Self::Marked, Err(error)) => {
                return Err(self.not_utf8(bytes, error.valid_up_to()));
            }
            (_, Err(_)) => String::from_utf8_lossy(bytes),
        })
    }

    fn not_utf8(self, bytes: &[u8], at: usize) -> Error {
        let near = String::from_utf8_lossy(&bytes[at.saturating_sub(20)..bytes.len().min(at + 20)]);
        let (cause, likely) = match encoding_rs::Encoding::for_bom(&bytes[at..]) {
            Some(_) if at == 0 => ("it is UTF-16, not UTF-8.".to_owned(), "UTF-16"),
            _ => (format!("it is not UTF-8 near {near:?}."), "windows-1252"),
        };
        let how = match self {
            Self::Marked => format!("--encoding {likely}"),
            _ => format!("the option encoding={likely:?}"),
        };
        let hint = format!("Name its encoding, as in {how}. Naming UTF-8 replaces stray bytes.");
        Error::execution("FAILED_READ_FILE.NO_HINT", cause).with_hint(hint)
    }
}
