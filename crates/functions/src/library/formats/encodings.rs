//! Text and bytes in other encodings: character sets, hexadecimal, Base64 and number bases.

use arrow::array::ArrayRef;
use base64::Engine;
use base64::engine::general_purpose::{GeneralPurpose, STANDARD};
use base64::engine::{DecodePaddingMode, GeneralPurposeConfig};
use data_encoding::{BASE32, BASE32_NOPAD};
use keyfold_types::{DataType, Error, Result};

use crate::Typed;
use crate::binding::Call;
use crate::binding::Param::{Any, Bool, Bytes, Int, Long, Text};
use crate::failure::{illegal, overflow, runtime};
use crate::kernel::Args;
use crate::registry::{Function, function};
use crate::text::Charset;

const TO_BINARY: Function = function(
    "to_binary",
    "The bytes that text stands for in hex, base64 or utf-8.",
)
.takes(&[Text, Text])
.rejects(&[0, 1])
.optional(1)
.returns(Bytes)
.nullable()
.runs(to_binary);
const VALIDATE: Function = function(
    "validate_utf8",
    "The bytes as text, or an error unless they are UTF-8.",
)
.takes(&[Bytes])
.rejects(&[0])
.returns(Text)
.nullable()
.runs(|a| {
    let values = a.blobs(0);
    a.each_piece(&mut |row| {
        a.or_raise(str::from_utf8(&values[row]).ok(), || {
            illegal(
                "INVALID_UTF8_STRING",
                "The bytes are not UTF-8.",
                "Use make_valid_utf8.",
            )
        })
    })
});

pub(crate) const FUNCTIONS: &[Function] = &[
    function("hex", "A number, text or bytes in hexadecimal.")
        .takes(&[Any])
        .binds(|c| {
            c.require(
                0,
                if c.data_type(0).is_numeric() {
                    Long
                } else {
                    crate::binding::Param::TextOrBytes
                },
            )?;
            c.finish(DataType::String)
        })
        .runs(|a| match a.types[0] {
            DataType::Long => in_base(a, 16),
            _ => {
                let values = a.blobs(0);
                a.each_text(|row, out| write_hex(&values[row], out))
            }
        }),
    function(
        "unhex",
        "The bytes that hexadecimal text stands for, or null.",
    )
    .takes(&[Text])
    .returns(Bytes)
    .nullable()
    .runs(|a| {
        let texts = a.texts(0);
        a.try_each_blob(&mut |row, out| Ok(read_hex(&texts[row], out)))
    }),
    function("bin", "A number in binary digits.")
        .takes(&[Long])
        .returns(Text)
        .runs(|a| in_base(a, 2)),
    function(
        "conv",
        "A number's digits in one base as digits in another. It is signed if that base is \
         negative.",
    )
    .takes(&[Text, Int, Int])
    .rejects(&[0])
    .nullable()
    .runs(convert_base),
    function("base64", "The bytes in Base64, in lines of 76 characters.")
        .takes(&[Bytes])
        .returns(Text)
        .runs(|a| {
            let values = a.blobs(0);
            a.each_text(|row, out| {
                for (line, bytes) in values[row].chunks(57).enumerate() {
                    out.push_str(if line > 0 { "\r\n" } else { "" });
                    STANDARD.encode_string(bytes, out);
                }
            })
        }),
    function("unbase64", "The bytes that Base64 text stands for.")
        .takes(&[Text])
        .rejects(&[0])
        .returns(Bytes)
        .runs(|a| {
            let texts = a.texts(0);
            a.try_each_blob(&mut |row, out| {
                let symbols = texts[row].replace(
                    |c: char| !c.is_ascii_alphanumeric() && !"+/".contains(c),
                    "",
                );
                a.or_raise(read_base64(&symbols, out), || {
                    malformed(&texts[row], "base64")
                })
            })
        }),
    function("to_base32", "The bytes in Base32.")
        .takes(&[Bytes])
        .returns(Text)
        .runs(|a| {
            let values = a.blobs(0);
            a.each_text(|row, out| BASE32.encode_append(&values[row], out))
        }),
    function("from_base32", "The bytes that Base32 text stands for.")
        .takes(&[Text])
        .rejects(&[0])
        .returns(Bytes)
        .runs(|a| {
            let texts = a.texts(0);
            a.try_each_blob(&mut |row, out| {
                let bytes = BASE32_NOPAD.decode(texts[row].trim_end_matches('=').as_bytes());
                a.or_raise(bytes.ok().map(|bytes| *out = bytes), || {
                    malformed(&texts[row], "Base32")
                })
            })
        }),
    TO_BINARY,
    TO_BINARY.tried(
        "try_to_binary",
        "As `to_binary`, but null for text that is malformed.",
    ),
    function("encode", "Text as bytes in a character set.")
        .takes(&[Text, Text])
        .rejects(&[0, 1])
        .returns(Bytes)
        .nullable()
        .runs(|a| {
            let (texts, mut charset) = (a.texts(0), a.prepared(1, charset));
            a.try_each_blob(&mut |row, out| {
                let (charset, text) = (charset.at(row)?, &texts[row]);
                if !text.is_empty() {
                    out.extend(charset.mark());
                }
                a.or_raise(charset.encode(text, out).ok(), miscoded)
            })
        }),
    function(
        "decode",
        "Bytes in a character set as text. With more arguments, the result that follows the first \
         value equal to the first argument.",
    )
    .takes(&[Any, Any])
    .rejects(&[0, 1])
    .variadic()
    .nullable()
    .binds(bind_decode)
    .runs(|a| {
        let (values, mut charset) = (a.blobs(0), a.prepared(1, charset));
        a.try_each_text(&mut |row, out| {
            let text = charset.at(row)?.decode(&values[row]);
            a.or_raise(text.map(|text| *out = text), miscoded)
        })
    }),
    VALIDATE,
    VALIDATE.tried(
        "try_validate_utf8",
        "The bytes as text, or null unless they are UTF-8.",
    ),
    function("is_valid_utf8", "Whether the bytes are UTF-8.")
        .takes(&[Bytes])
        .returns(Bool)
        .nullable()
        .runs(|a| {
            let values = a.blobs(0);
            a.map_test(|row| str::from_utf8(&values[row]).is_ok())
        }),
    function(
        "make_valid_utf8",
        "The bytes as text, with U+FFFD for what is not UTF-8.",
    )
    .takes(&[Text])
    .binds(|c| Ok(c.args.remove(0))),
];

const DIGITS: &[u8; 36] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";

pub(crate) fn write_hex(bytes: &[u8], out: &mut String) {
    for byte in bytes {
        out.extend([byte >> 4, byte & 15].map(|digit| char::from(DIGITS[usize::from(digit)])));
    }
}

/// An odd number of digits has a zero in front.
fn read_hex(text: &str, out: &mut Vec<u8>) -> Option<()> {
    for digits in text.as_bytes().rchunks(2).rev() {
        out.push(digits.iter().try_fold(0, |byte, digit| {
            Some(byte << 4 | char::from(*digit).to_digit(16)? as u8)
        })?);
    }
    Some(())
}

fn read_base64(text: &str, out: &mut Vec<u8>) -> Option<()> {
    const LENIENT: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        GeneralPurposeConfig::new()
            .with_decode_allow_trailing_bits(true)
            .with_decode_padding_mode(DecodePaddingMode::Indifferent),
    );
    LENIENT
        .decode_vec(text.replace(char::is_whitespace, ""), out)
        .ok()
}

fn malformed(text: &str, format: &str) -> Error {
    illegal(
        "CONVERSION_INVALID_INPUT",
        format!("'{text}' is not valid {format}."),
        "Use `try_to_binary` to get NULL instead.",
    )
}

fn to_binary(a: &Args) -> Result<ArrayRef> {
    let (texts, formats) = (a.texts(0), (a.count() == 2).then(|| a.texts(1)));
    a.try_each_blob(&mut |row, out| {
        let format = formats
            .map_or("hex", |formats| formats.at(row))
            .to_lowercase();
        let read = match format.as_str() {
            "hex" => read_hex(&texts[row], out),
            "base64" => read_base64(&texts[row], out),
            "utf-8" | "utf8" => Charset::Utf8.encode(&texts[row], out).ok(),
            _ => None,
        };
        a.or_raise(read, || malformed(&texts[row], &format))
    })
}

fn write_digits(mut value: u64, base: u64, out: &mut String) {
    let start = out.len();
    while value > 0 || out.len() == start {
        out.insert(start, DIGITS[(value % base) as usize].into());
        value /= base;
    }
}

fn in_base(a: &Args, base: u64) -> Result<ArrayRef> {
    let values = a.longs(0);
    a.each_text(|row, out| write_digits(values[row].cast_unsigned(), base, out))
}

fn convert_base(a: &Args) -> Result<ArrayRef> {
    let (texts, from, to) = (a.texts(0), a.ints(1), a.ints(2));
    a.try_each_text(&mut |row, out| {
        let (text, from, base) = (
            texts[row].trim_matches(' '),
            from[row].cast_unsigned(),
            to[row].unsigned_abs(),
        );
        if text.is_empty() || !(2..=36).contains(&from) || !(2..=36).contains(&base) {
            return Ok(None);
        }
        let mut digits = text
            .strip_prefix('-')
            .unwrap_or(text)
            .chars()
            .map_while(|digit| digit.to_digit(from));
        let magnitude = match digits.try_fold(0_u64, |sum, digit| {
            sum.checked_mul(from.into())?.checked_add(digit.into())
        }) {
            Some(magnitude) => magnitude,
            None => a
                .fail(|| overflow(format_args!("The number {text}")))?
                .unwrap_or(u64::MAX),
        };
        let (negative, signed) = (text.starts_with('-'), magnitude.cast_signed());
        let value = match (to[row] < 0, negative) {
            (true, _) => signed.unsigned_abs(),
            (false, true) if signed < 0 => u64::MAX,
            (false, true) => magnitude.wrapping_neg(),
            (false, false) => magnitude,
        };
        if to[row] < 0 && (negative || signed < 0) {
            out.push('-');
        }
        write_digits(value, base.into(), out);
        Ok(Some(()))
    })
}

fn bind_decode(c: &mut Call) -> Result<Typed> {
    if c.args.len() == 2 {
        c.require(0, Bytes)?;
        c.require(1, Text)?;
        return c.finish(DataType::String);
    }
    let mut branches = Vec::new();
    for index in 1..c.args.len() {
        let is_search = index % 2 == 1 && index + 1 < c.args.len();
        branches.push(if is_search {
            c.invoke_on("<=>", &[0, index])?
        } else {
            c.args[index].clone()
        });
    }
    c.invoke("when", branches)
}

fn miscoded() -> Error {
    runtime(
        "MALFORMED_CHARACTER_CODING",
        "A value cannot be coded in that character set.",
        "Check the character set's name.",
    )
}

fn charset(name: &str) -> Result<Charset> {
    // Spark's functions take only these spellings.
    const NAMES: &str = "US-ASCII, ISO-8859-1, UTF-8, UTF-16, UTF-16BE, UTF-16LE, UTF-32";
    let is_listed = NAMES
        .split(", ")
        .any(|known| known.eq_ignore_ascii_case(name));
    Charset::named(name).filter(|_| is_listed).ok_or_else(|| {
        illegal(
            "INVALID_PARAMETER_VALUE.CHARSET",
            format!("'{name}' is not a character set."),
            &format!("The character sets are {NAMES}."),
        )
    })
}
