//! One CSV record in a string.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewBuilder};
use keyfold_types::{DataType, Field, Result};

use super::options::{bind_options, fails_fast, fields, malformed, options_in};
use crate::Typed;
use crate::binding::Call;
use crate::binding::Param::{Any, Map, Text};
use crate::csv::{Dialect, Fields, Renderer};
use crate::kernel::{Args, make_struct_array};
use crate::options::Options;
use crate::registry::{Function, function};
use crate::text::Pattern;
use crate::text::guess::csv_type;

const OPTIONS: &[&str] = &[
    "sep",
    "delimiter",
    "quote",
    "escape",
    "charToEscapeQuoteEscaping",
    "quoteAll",
    "escapeQuotes",
    "nullValue",
    "emptyValue",
    "nanValue",
    "positiveInf",
    "negativeInf",
    "ignoreLeadingWhiteSpace",
    "ignoreTrailingWhiteSpace",
];

pub(crate) const FUNCTIONS: &[Function] = &[
    function(
        "from_csv",
        "A line of CSV as a struct of a given schema, with a map of options.",
    )
    .takes(&[Text, Any, Map])
    .rejects(&[0])
    .optional(1)
    .binds(|c| {
        // The schema comes as a null of its type.
        let schema = c.args.remove(1).data_type.as_nullable();
        bind_record(c, &schema)?.corrupt_position(fields(&schema), c.semantics)?;
        c.finish(schema)
    })
    .runs(read),
    function("schema_of_csv", "The type of a line of CSV, in SQL.")
        .takes(&[Text, Map])
        .optional(1)
        .binds(bind_schema),
    function(
        "to_csv",
        "A struct as a line of CSV, with a map of options.",
    )
    .takes(&[Any, Map])
    .optional(1)
    .nullable()
    .binds(|c| {
        bind_record(c, &c.data_type(0))?;
        c.finish(DataType::String)
    })
    .runs(write),
];

fn bind_record(c: &mut Call, record: &DataType) -> Result<Options> {
    let options = bind_options(c, 1, OPTIONS)?;
    Dialect::for_reading(&options)?;
    match record {
        DataType::Struct(_) => Ok(options),
        _ => Err(c.mismatch(
            "DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE",
            "a record must be a struct",
        )),
    }
}

fn bind_schema(c: &mut Call) -> Result<Typed> {
    let options = bind_options(c, 1, OPTIONS)?;
    let line = c
        .constant_text(0)?
        .ok_or_else(|| c.mismatch("DATATYPE_MISMATCH.UNEXPECTED_NULL", "the line is null"))?;
    let forms = options.forms(c.semantics)?;
    let dates = Pattern::compile(options.get("dateFormat").unwrap_or("yyyy-MM-dd"))?;
    let mut found = Fields::new(Dialect::for_reading(&options)?);
    found.split(&line);
    let guess = |value| csv_type(value, &DataType::Null, Some(&dates), &forms);
    let fields = (0..found.count()).map(|at| {
        let data_type = found.value(&line, at).map_or(DataType::String, guess);
        Field::new(format!("_c{at}"), data_type, true)
    });
    Ok(Typed::string(&DataType::structure(fields).sql()))
}

fn read(a: &Args) -> Result<ArrayRef> {
    let (lines, options) = (a.texts(0), options_in(a.values.get(1)));
    let (forms, fields) = (Arc::new(options.forms(a.semantics())?), fields(a.result));
    let corrupt = options.corrupt_position(fields, a.semantics())?;
    let stored = (0..fields.len()).filter(|&at| Some(at) != corrupt);
    let columns = stored.map(|at| forms.column(&fields[at].data_type));
    let mut columns = columns.collect::<Result<Vec<_>>>()?;
    let (mut found, fails_fast) = (
        Fields::new(Dialect::for_reading(&options)?),
        fails_fast(&options),
    );
    let mut shown = StringViewBuilder::new();
    for row in 0..a.rows {
        let line = lines.get(row).unwrap_or_default();
        found.split(line);
        let mut fits = !line.is_empty() && found.count() == columns.len();
        for (at, column) in columns.iter_mut().enumerate() {
            fits &= column.push(found.value(line, at));
        }
        if fails_fast && !fits && a.is_live(row) {
            return Err(malformed(line));
        }
        // Spark holds an empty line malformed, and yet does not show it.
        let is_shown = !fits && corrupt.is_some() && !line.is_empty();
        shown.append_option(is_shown.then_some(line));
    }
    let mut columns: Vec<_> = columns.iter_mut().map(|column| column.take()).collect();
    if let Some(position) = corrupt {
        columns.insert(position, Arc::new(shown.finish()));
    }
    make_struct_array(a.arrow_result, columns, a.rows, a.nulls.clone())
}

fn write(a: &Args) -> Result<ArrayRef> {
    let renderer = Renderer::new(&options_in(a.values.get(1)), a.semantics())?;
    let columns = renderer.texts(fields(&a.types[0]), a.column(0)?.as_struct().columns())?;
    a.each_text(|row, out| renderer.row(&columns, row, out))
}
