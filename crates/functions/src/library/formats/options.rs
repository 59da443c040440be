//! The map of options that the JSON and CSV functions take.

use arrow::array::ArrayRef;
use keyfold_types::{DataType, Error, Field, Result};

use crate::binding::Call;
use crate::kernel::{Lists, Texts};
use crate::options::Options;

const SHARED: [&str; 6] = [
    "timeZone",
    "dateFormat",
    "timestampFormat",
    "timestampNTZFormat",
    "mode",
    "columnNameOfCorruptRecord",
];

fn entries(map: &ArrayRef) -> Vec<(String, String)> {
    let map = Lists::of(map);
    let (keys, values) = (Texts::of(map.keys()), Texts::of(map.values()));
    let entry = |at: usize| Some((keys[at].into(), values.get(at)?.into()));
    map.range(0).filter_map(entry).collect()
}

/// Reads a constant map of strings, if the call has one.
pub(crate) fn options_in(map: Option<&ArrayRef>) -> Options {
    Options::new(&map.map(entries).unwrap_or_default())
}

/// Checks the argument at `index`, and leaves it out of the result's name. An option that is
/// neither shared nor among `known` is refused.
pub(crate) fn bind_options(c: &mut Call, index: usize, known: &[&str]) -> Result<Options> {
    c.name_after(index);
    if index == c.args.len() {
        return Ok(options_in(None));
    }
    c.cast(
        index,
        &DataType::map(DataType::String, DataType::String, true),
    )?;
    let entries = entries(&c.constant(index)?.to_array()?);
    let options = Options::new(&entries);
    for (name, value) in &entries {
        let is_known = SHARED
            .iter()
            .chain(known)
            .any(|known| known.eq_ignore_ascii_case(name));
        let is_odd_mode = name.eq_ignore_ascii_case("mode")
            && !fails_fast(&options)
            && !value.eq_ignore_ascii_case("permissive");
        if !is_known || is_odd_mode {
            let what = format!("the option {name}={value} of {}", c.called);
            return Err(Error::unsupported(what));
        }
    }
    options.forms(c.semantics)?;
    Ok(options)
}

pub(crate) fn fails_fast(options: &Options) -> bool {
    options
        .get("mode")
        .is_some_and(|mode| mode.eq_ignore_ascii_case("failfast"))
}

/// None, unless the type is a struct.
pub(crate) fn fields(record: &DataType) -> &[Field] {
    match record {
        DataType::Struct(fields) => fields,
        _ => &[],
    }
}

pub(crate) fn malformed(text: &str) -> Error {
    Error::execution(
        "MALFORMED_RECORD_IN_PARSING.WITHOUT_SUGGESTION",
        format!("The record {text} is malformed, or does not fit the schema."),
    )
    .with_hint("In the mode PERMISSIVE, such parts are null.")
}
