//! The map of options that the JSON and CSV functions take. Its names match in any case.

use arrow::array::ArrayRef;
use keyfold_types::{DataType, Error, Result, Semantics};

use crate::binding::Call;
use crate::kernel::{Lists, Texts};
use crate::text::forms::Forms;

const SHARED: [&str; 5] = [
    "timeZone",
    "dateFormat",
    "timestampFormat",
    "timestampNTZFormat",
    "mode",
];

pub(super) struct Options(Vec<(String, String)>);

impl Options {
    /// Reads a constant map of strings, if the call has one.
    pub fn of(map: Option<&ArrayRef>) -> Self {
        let entries = |map: Lists| {
            let (keys, values) = (Texts::of(map.keys()), Texts::of(map.values()));
            map.range(0)
                .filter_map(|entry| Some((keys[entry].into(), values.get(entry)?.into())))
                .collect()
        };
        Self(map.map(Lists::of).map(entries).unwrap_or_default())
    }

    /// Checks the argument at `index`, and leaves it out of the result's name. An option that is
    /// neither shared nor among `known` is refused.
    pub fn bind(c: &mut Call, index: usize, known: &[&str]) -> Result<Self> {
        c.name_after(index);
        if index == c.args.len() {
            return Ok(Self::of(None));
        }
        c.cast(
            index,
            &DataType::map(DataType::String, DataType::String, true),
        )?;
        let options = Self::of(Some(&c.constant(index)?.to_array()?));
        for (name, value) in &options.0 {
            let is_known = SHARED
                .iter()
                .chain(known)
                .any(|known| known.eq_ignore_ascii_case(name));
            let is_odd_mode = name.eq_ignore_ascii_case("mode")
                && !options.fails_fast()
                && !value.eq_ignore_ascii_case("permissive");
            if !is_known || is_odd_mode {
                return Err(Error::unsupported(format_args!(
                    "the option {name}={value} of {}",
                    c.called
                )));
            }
        }
        options.forms(c.semantics)?;
        Ok(options)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_str())
    }

    pub fn flag(&self, name: &str, default: bool) -> bool {
        self.get(name)
            .map_or(default, |value| value.eq_ignore_ascii_case("true"))
    }

    pub fn fails_fast(&self) -> bool {
        self.get("mode")
            .is_some_and(|mode| mode.eq_ignore_ascii_case("failfast"))
    }

    pub fn forms(&self, semantics: &Semantics) -> Result<Forms> {
        Forms::of_session(|name| self.get(name), semantics.legacy_patterns, semantics)
    }
}

pub(super) fn malformed(text: &str) -> Error {
    Error::execution(
        "MALFORMED_RECORD_IN_PARSING.WITHOUT_SUGGESTION",
        format!("The record {text} is malformed, or does not fit the schema."),
    )
    .with_hint("In the mode PERMISSIVE, such parts are null.")
}
