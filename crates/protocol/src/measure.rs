//! Checks an encoded message against the limits, in one pass and without recursion.
//!
//! prost decodes by recursion, and turns two bytes into a struct of hundreds. So it sees only
//! messages that have passed.

use keyfold_types::limits::{
    EXPRESSION_DEPTH, Limit, PARTS, PLAN_DEPTH, TYPE_DEPTH, check_plan_bytes,
};
use keyfold_types::{Error, Result};
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

use crate::unreadable;

/// The least that a part takes once it is decoded and translated.
const PART_BYTES: usize = 400;

/// What a byte of dense SQL takes as tokens and a tree.
const SQL_BYTE_BYTES: usize = 64;

/// A type of message.
struct Kind {
    name: &'static str,
    /// Those that hold messages, or lists of texts.
    fields: &'static [Field],
}

struct Field {
    number: u32,
    /// A position in `KINDS`.
    kind: Option<usize>,
    is_list: bool,
}

static KINDS: &[Kind] = &include!(concat!(env!("OUT_DIR"), "/outline.rs"));

impl Kind {
    /// How often it may stand inside itself, and whether it is boxed, and so a part of its own.
    fn nesting(&self) -> (&'static Limit, bool) {
        match self.name {
            "spark.connect.Relation" => (&PLAN_DEPTH, true),
            "spark.connect.Expression" => (&EXPRESSION_DEPTH, true),
            "spark.connect.DataType" | "spark.connect.Expression.Literal" => (&TYPE_DEPTH, true),
            _ => (&PLAN_DEPTH, false),
        }
    }

    fn is_sql(&self) -> bool {
        matches!(
            self.name,
            "spark.connect.SQL" | "spark.connect.Expression.ExpressionString"
        )
    }
}

/// Gives about what the message will take. `name` is the full name of its type.
pub(crate) fn measure(name: &str, message: &[u8]) -> Result<usize> {
    let root = KINDS.binary_search_by_key(&name, |kind| kind.name);
    let root = root.map_err(|_| Error::internal(format_args!("No message is called {name}.")))?;
    // The messages that have been entered, each with what is left of it.
    let mut open = vec![(root, message)];
    let mut depths = vec![0; KINDS.len()];
    depths[root] = 1;
    let (mut parts, mut sql) = (0, 0);
    while let Some((kind, rest)) = open.last_mut() {
        if rest.is_empty() {
            depths[*kind] -= 1;
            open.pop();
            continue;
        }
        let (number, contents) = next_field(rest)?;
        let field = KINDS[*kind].fields.iter().find(|it| it.number == number);
        let Some(field) = field else {
            sql += if KINDS[*kind].is_sql() {
                contents.len()
            } else {
                0
            };
            continue;
        };
        let mut is_part = field.is_list;
        if let Some(inner) = field.kind {
            let (limit, is_boxed) = KINDS[inner].nesting();
            limit.check(depths[inner])?;
            depths[inner] += 1;
            open.push((inner, contents));
            is_part |= is_boxed;
        }
        parts += usize::from(is_part);
        PARTS.check(parts)?;
    }
    check_plan_bytes(parts * PART_BYTES)?;
    Ok(parts * PART_BYTES + sql * SQL_BYTE_BYTES)
}

/// Moves past a field, and gives its number and its contents, of which a plain number has none.
fn next_field<'a>(rest: &mut &'a [u8]) -> Result<(u32, &'a [u8])> {
    let (number, wire_type) = decode_key(rest).map_err(unreadable)?;
    match wire_type {
        WireType::LengthDelimited => {
            let length = usize::try_from(decode_varint(rest).map_err(unreadable)?).ok();
            let contents = length.and_then(|length| rest.split_off(..length));
            let contents = contents.ok_or_else(|| unreadable("it ends within a field"))?;
            Ok((number, contents))
        }
        // Connect has none, and prost would skip them by recursion.
        WireType::StartGroup | WireType::EndGroup => Err(unreadable("it has a protobuf group")),
        _ => {
            skip_field(wire_type, number, rest, DecodeContext::default()).map_err(unreadable)?;
            Ok((number, &[]))
        }
    }
}
