//! URLs. They are taken apart as written, with none of the repairs that a browser makes.

use arrow::array::ArrayRef;
use keyfold_types::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::binding::Param::Text;
use crate::failure::illegal;
use crate::kernel::Args;
use crate::registry::{Function, function};

const PARSE: Function = function(
    "parse_url",
    "A URL's PROTOCOL, AUTHORITY, USERINFO, HOST, PATH, FILE, REF or QUERY, or one key of the \
     QUERY.",
)
.takes(&[Text, Text, Text])
.rejects(&[0])
.optional(1)
.nullable()
.runs(parse);
const DECODE: Function = function("url_decode", "Undoes `url_encode`.")
    .takes(&[Text])
    .rejects(&[0])
    .nullable()
    .runs(|a| {
        let texts = a.texts(0);
        a.try_each_text(&mut |row, out| {
            out.push_str(&percent_decode_str(&texts[row].replace('+', " ")).decode_utf8_lossy());
            a.or_raise(has_whole_escapes(&texts[row]).then_some(()), || {
                illegal(
                    "CANNOT_DECODE_URL",
                    format!("'{}' has a stray %.", &texts[row]),
                    "Use `try_url_decode` to get NULL instead.",
                )
            })
        })
    });

pub(crate) const FUNCTIONS: &[Function] = &[
    PARSE,
    PARSE.tried(
        "try_parse_url",
        "As `parse_url`, but null for a malformed URL.",
    ),
    function("url_encode", "The text as a form's field in a URL.")
        .takes(&[Text])
        .nullable()
        .runs(|a| {
            const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
                .remove(b'.')
                .remove(b'-')
                .remove(b'*')
                .remove(b'_');
            let texts = a.texts(0);
            a.each_text(|row, out| {
                out.extend(
                    utf8_percent_encode(&texts[row], ESCAPED)
                        .map(|piece| if piece == "%20" { "+" } else { piece }),
                )
            })
        }),
    DECODE,
    DECODE.tried(
        "try_url_decode",
        "As `url_decode`, but null for malformed text.",
    ),
];

fn has_whole_escapes(text: &str) -> bool {
    text.split('%')
        .skip(1)
        .all(|after| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2)
}

fn parse(a: &Args) -> Result<ArrayRef> {
    let (urls, parts, keys) = (a.texts(0), a.texts(1), (a.count() == 3).then(|| a.texts(2)));
    a.each_piece(&mut |row| {
        let url = urls.at(row);
        if url.starts_with(':')
            || !has_whole_escapes(url)
            || url.contains(|c: char| {
                c.is_whitespace() || c.is_control() || "\"<>\\^`{|}".contains(c)
            })
        {
            return a.fail(|| {
                illegal(
                    "INVALID_URL",
                    format!("'{url}' is not a URL."),
                    "Use `try_parse_url` to get NULL instead.",
                )
            });
        }
        let part = part(url, &parts[row]);
        Ok(match keys {
            None => part,
            Some(keys) => part.filter(|_| &parts[row] == "QUERY").and_then(|query| {
                query
                    .split('&')
                    .find_map(|pair| pair.strip_prefix(&keys[row])?.strip_prefix('='))
            }),
        })
    })
}

fn part<'a>(url: &'a str, name: &str) -> Option<&'a str> {
    let (url, fragment) = url
        .split_once('#')
        .map_or((url, None), |(url, fragment)| (url, Some(fragment)));
    let scheme = url
        .split_once(':')
        .filter(|(scheme, _)| !scheme.contains(['/', '?']));
    let rest = scheme.map_or(url, |(_, rest)| rest);
    let (authority, file) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len())),
        None => ("", rest),
    };
    let (user, server) = authority
        .rsplit_once('@')
        .map_or((None, authority), |(user, server)| (Some(user), server));
    let host = server
        .rsplit_once(':')
        .filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()))
        .map_or(server, |(host, _)| host);
    let is_host = host.starts_with('[')
        || (!host.is_empty()
            && host
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-.".contains(c)));
    match name {
        "PROTOCOL" => scheme.map(|(scheme, _)| scheme),
        "REF" => fragment,
        // One like `mailto:name` has no other parts.
        _ if scheme.is_some() && !rest.starts_with('/') => None,
        "AUTHORITY" => Some(authority).filter(|authority| !authority.is_empty()),
        "USERINFO" => user.filter(|_| is_host),
        "HOST" => is_host.then_some(host),
        "FILE" => Some(file),
        "PATH" => file.split('?').next(),
        "QUERY" => file.split_once('?').map(|(_, query)| query),
        _ => None,
    }
}
