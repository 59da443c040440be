//! The character sets that every Java has. `encoding_rs` follows the web, where some of their names
//! mean other encodings, and it cannot write UTF-16.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Charset {
    Utf8,
    /// One byte to a character, up to this one.
    Narrow(u8),
    Utf16 {
        big_endian: bool,
        marked: bool,
    },
    Utf32,
}

impl Charset {
    /// In any case, with or without its dashes.
    pub fn named(name: &str) -> Option<Self> {
        let utf16 = |big_endian, marked| Self::Utf16 { big_endian, marked };
        Some(match &*name.to_lowercase().replace(['-', '_'], "") {
            "utf8" => Self::Utf8,
            "usascii" | "ascii" => Self::Narrow(0x7f),
            "iso88591" | "latin1" => Self::Narrow(0xff),
            "utf16" => utf16(true, true),
            "utf16be" => utf16(true, false),
            "utf16le" => utf16(false, false),
            "utf32" => Self::Utf32,
            _ => return None,
        })
    }

    /// The byte order mark that starts its text, if one does.
    pub fn mark(self) -> &'static [u8] {
        match self {
            Self::Utf16 { marked: true, .. } => &[0xfe, 0xff],
            _ => &[],
        }
    }

    /// Appends the bytes without a mark, or gives the first character that it lacks.
    pub fn encode(self, text: &str, out: &mut Vec<u8>) -> Result<(), char> {
        match self {
            Self::Utf8 => out.extend(text.as_bytes()),
            Self::Narrow(last) => {
                for character in text.chars() {
                    let byte = u8::try_from(character).ok().filter(|byte| *byte <= last);
                    out.push(byte.ok_or(character)?);
                }
            }
            Self::Utf16 { big_endian, .. } => {
                let bytes = match big_endian {
                    true => u16::to_be_bytes,
                    false => u16::to_le_bytes,
                };
                out.extend(text.encode_utf16().flat_map(bytes));
            }
            Self::Utf32 => out.extend(text.chars().flat_map(|c| u32::from(c).to_be_bytes())),
        }
        Ok(())
    }

    pub(crate) fn decode(self, bytes: &[u8]) -> Option<String> {
        match (self, bytes) {
            (Self::Utf8, _) => str::from_utf8(bytes).ok().map(str::to_owned),
            (Self::Narrow(last), _) => {
                let character = |&byte: &u8| (byte <= last).then_some(char::from(byte));
                bytes.iter().map(character).collect()
            }
            (
                Self::Utf16 { marked: true, .. },
                [first @ 0xfe, 0xff, rest @ ..] | [first @ 0xff, 0xfe, rest @ ..],
            ) => {
                let (big_endian, marked) = (*first == 0xfe, false);
                Self::Utf16 { big_endian, marked }.decode(rest)
            }
            (Self::Utf16 { big_endian, .. }, _) => {
                let (units, []) = bytes.as_chunks() else {
                    return None;
                };
                let unit = match big_endian {
                    true => u16::from_be_bytes,
                    false => u16::from_le_bytes,
                };
                char::decode_utf16(units.iter().copied().map(unit))
                    .map(Result::ok)
                    .collect()
            }
            (Self::Utf32, _) => {
                let (units, []) = bytes.as_chunks() else {
                    return None;
                };
                let character = |unit: &[u8; 4]| char::from_u32(u32::from_be_bytes(*unit));
                units.iter().map(character).collect()
            }
        }
    }
}
