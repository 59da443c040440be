//! One CSV record in a string.

use arrow::array::{Array, ArrayRef};
use keyfold_types::{DataType, Error, Field, Result};

use super::options::{Options, malformed};
use super::structs::field;
use crate::Typed;
use crate::binding::Call;
use crate::binding::Param::{Any, Map, Text};
use crate::kernel::{Args, make_struct_array};
use crate::registry::{Function, function};
use crate::text::Pattern;
use crate::text::guess::csv_type;

const OPTIONS: &[&str] = &["sep", "delimiter", "nullValue"];

pub(super) const FUNCTIONS: &[Function] = &[
    function(
        "from_csv",
        "A line of CSV as a struct of a given schema, with a map of options.",
    )
    .takes(&[Text, Any, Map])
    .optional(1)
    .binds(|c| {
        // The schema comes as a null of its type.
        let schema = c.args.remove(1).data_type.as_nullable();
        bind(c, schema.clone(), schema)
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
    .binds(|c| bind(c, c.data_type(0), DataType::String))
    .runs(write),
];

fn bind(c: &mut Call, record: DataType, result: DataType) -> Result<Typed> {
    separator(&Options::bind(c, 1, OPTIONS)?)?;
    match record {
        DataType::Struct(_) => c.finish(result),
        _ => Err(c.mismatch(
            "DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE",
            "a record must be a struct",
        )),
    }
}

fn separator(options: &Options) -> Result<u8> {
    match options
        .get("sep")
        .or(options.get("delimiter"))
        .unwrap_or(",")
    {
        r"\t" => Ok(b'\t'),
        single if single.len() == 1 => Ok(single.as_bytes()[0]),
        other => Err(Error::unsupported(format_args!(
            "the separator '{other}' in a CSV function"
        ))),
    }
}

fn fields(record: &DataType) -> &[Field] {
    if let DataType::Struct(fields) = record {
        fields
    } else {
        &[]
    }
}

/// Finds the values in one line after another.
struct Splitter<'a> {
    reader: csv_core::Reader,
    null: &'a str,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl<'a> Splitter<'a> {
    fn new(options: &'a Options) -> Result<Self> {
        Ok(Self {
            reader: csv_core::ReaderBuilder::new()
                .delimiter(separator(options)?)
                .escape(Some(b'\\'))
                .build(),
            null: options.get("nullValue").unwrap_or(""),
            bytes: Vec::new(),
            ends: Vec::new(),
        })
    }

    fn split(&mut self, line: &str) -> impl ExactSizeIterator<Item = Option<&str>> {
        let Self {
            reader,
            null,
            bytes,
            ends,
        } = self;
        bytes.resize(line.len() + 1, 0);
        ends.resize(line.len() + 2, 0);
        reader.reset();
        let (outcome, _, written, mut count) = reader.read_record(line.as_bytes(), bytes, ends);
        if outcome == csv_core::ReadRecordResult::InputEmpty {
            count += reader
                .read_record(&[], &mut bytes[written..], &mut ends[count..])
                .3;
        }
        let (bytes, null, mut start) = (&*bytes, *null, 0);
        ends[..count].iter().map(move |end| {
            let text = str::from_utf8(&bytes[std::mem::replace(&mut start, *end)..*end]).ok();
            text.filter(|text| !text.is_empty() && *text != null)
        })
    }
}

fn bind_schema(c: &mut Call) -> Result<Typed> {
    let options = Options::bind(c, 1, OPTIONS)?;
    let line = c
        .constant_text(0)?
        .ok_or_else(|| c.mismatch("DATATYPE_MISMATCH.UNEXPECTED_NULL", "the line is null"))?;
    let forms = options.forms(c.semantics)?;
    let dates = Pattern::compile(options.get("dateFormat").unwrap_or("yyyy-MM-dd"))?;
    let mut splitter = Splitter::new(&options)?;
    let fields = splitter.split(&line).enumerate().map(|(index, value)| {
        let guess = |value| csv_type(value, &DataType::Null, Some(&dates), &forms);
        Field::new(
            format!("_c{index}"),
            value.map_or(DataType::String, guess),
            true,
        )
    });
    Ok(Typed::string(&DataType::structure(fields).sql()))
}

fn read(a: &Args) -> Result<ArrayRef> {
    let (lines, options) = (a.texts(0), Options::of(a.values.get(1)));
    let forms = std::sync::Arc::new(options.forms(a.semantics())?);
    let mut columns = fields(a.result)
        .iter()
        .map(|field| forms.column(&field.data_type))
        .collect::<Result<Vec<_>>>()?;
    let (mut splitter, fails_fast) = (Splitter::new(&options)?, options.fails_fast());
    for row in 0..a.rows {
        let line = lines.get(row).unwrap_or_default();
        let mut values = splitter.split(line);
        let mut fits = values.len() == columns.len();
        for column in &mut columns {
            fits &= column.push(values.next().flatten());
        }
        if fails_fast && !fits && a.is_live(row) {
            return Err(malformed(line));
        }
    }
    make_struct_array(
        a.arrow_result,
        columns.iter_mut().map(|column| column.take()).collect(),
        a.rows,
        a.nulls.clone(),
    )
}

fn write(a: &Args) -> Result<ArrayRef> {
    let options = Options::of(a.values.get(1));
    let (forms, separator) = (
        options.forms(a.semantics())?,
        char::from(separator(&options)?),
    );
    let column =
        |(index, of): (usize, &Field)| forms.write(&field(&a.values[0], index)?, &of.data_type);
    let columns = fields(&a.types[0])
        .iter()
        .enumerate()
        .map(column)
        .collect::<Result<Vec<_>>>()?;
    a.each_text(|row, out| {
        for (index, column) in columns.iter().enumerate() {
            out.extend((index > 0).then_some(separator));
            match column.value(row).trim() {
                _ if column.is_null(row) => out.push_str(options.get("nullValue").unwrap_or("")),
                text if text.is_empty() || text.contains([separator, '"', '\n', '\r']) => {
                    out.extend(["\"", &text.replace('\\', r"\\").replace('"', "\\\""), "\""]);
                }
                text => out.push_str(text),
            }
        }
    })
}
