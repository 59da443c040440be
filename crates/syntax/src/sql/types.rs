//! Data types, and lists of columns as a DDL schema gives them.

use keyfold_types::limits::check_type;
use keyfold_types::{DataType, Error, Field, IntervalUnit, Result, Schema, did_you_mean};

use super::parser::Parser;
use super::tokens::Kind;

const PLAIN: &[(&str, DataType)] = &[
    ("BIGINT", DataType::Long),
    ("BINARY", DataType::Binary),
    ("BOOLEAN", DataType::Boolean),
    ("BYTE", DataType::Byte),
    ("DATE", DataType::Date),
    ("DOUBLE", DataType::Double),
    ("FLOAT", DataType::Float),
    ("INT", DataType::Integer),
    ("INTEGER", DataType::Integer),
    ("LONG", DataType::Long),
    ("REAL", DataType::Float),
    ("SHORT", DataType::Short),
    ("SMALLINT", DataType::Short),
    ("STRING", DataType::String),
    ("TIMESTAMP WITH LOCAL TIME ZONE", DataType::Timestamp),
    ("TIMESTAMP WITHOUT TIME ZONE", DataType::TimestampNtz),
    ("TIMESTAMP", DataType::Timestamp),
    ("TIMESTAMP_LTZ", DataType::Timestamp),
    ("TIMESTAMP_NTZ", DataType::TimestampNtz),
    ("TINYINT", DataType::Byte),
    ("VOID", DataType::Null),
];

const REFUSED: &[(&str, &str)] = &[
    ("GEOGRAPHY", "the type GEOGRAPHY"),
    ("GEOMETRY", "the type GEOMETRY"),
    ("STRING COLLATE", "collations"),
    ("TIME", "the type TIME"),
    ("VARIANT", "the type VARIANT"),
];

impl Parser<'_> {
    /// One type, or columns. `date date` is a column, so the first word does not tell which.
    pub fn type_or_columns(&mut self) -> Result<DataType> {
        let as_type = self.data_type();
        if as_type.is_ok() && self.at_end() {
            return as_type;
        }
        self.position = 0;
        if self.peek_at(1).is_identifier() || self.peek_at(1).is(":") {
            let columns = DataType::structure(self.list(Self::field)?);
            return check_type(&columns).map(|()| columns);
        }
        self.data_type()
    }

    pub fn data_type(&mut self) -> Result<DataType> {
        let data_type = self.nested(Self::type_at_depth)?;
        check_type(&data_type).map(|()| data_type)
    }

    /// `name [:] type [NOT NULL] [COMMENT text]`.
    pub fn field(&mut self) -> Result<Field> {
        let name = self.new_name()?;
        self.eat(":");
        let data_type = self.data_type()?;
        let nullable = !self.eat("NOT NULL");
        let comment = self.after("COMMENT", Self::string)?;
        let metadata = comment.map(|text| serde_json::json!({"comment": text}).to_string().into());
        Ok(Field {
            name,
            data_type,
            nullable,
            metadata,
        })
    }

    /// `DAY`, or `DAY TO SECOND`, as the first and the last unit.
    pub fn interval_units(&mut self) -> Option<(IntervalUnit, IntervalUnit)> {
        let units = IntervalUnit::ALL.map(|unit| (unit.name(), unit));
        let first = self.choose(&units)?;
        let last = IntervalUnit::ALL
            .into_iter()
            .find(|unit| self.eat(&format!("TO {}", unit.name())));
        Some((first, last.unwrap_or(first)))
    }

    fn type_at_depth(&mut self) -> Result<DataType> {
        self.refuse(REFUSED)?;
        if let Some(plain) = self.choose(PLAIN) {
            return Ok(plain);
        }
        let name = self.take(Kind::Word, "a data type")?.to_uppercase();
        match name.as_str() {
            "DECIMAL" | "DEC" | "NUMERIC" if self.eat("(") => {
                let precision = self.integer()?;
                let scale = self.after(",", Self::integer)?;
                self.expect(")")?;
                DataType::decimal(precision, scale.unwrap_or(0))
            }
            "DECIMAL" | "DEC" | "NUMERIC" => Ok(DataType::Decimal(10, 0)),
            // Spark also treats these as strings, outside the columns of a table.
            "CHAR" | "CHARACTER" | "VARCHAR" if self.at("(") => {
                self.parenthesized(Self::integer).map(|_| DataType::String)
            }
            "CHAR" | "CHARACTER" | "VARCHAR" => Err(self.error(
                "DATATYPE_MISSING_SIZE",
                format!("The type {name} needs a length."),
                "Use STRING, which needs none.",
            )),
            "INTERVAL" => match self.interval_units() {
                None => Ok(DataType::CalendarInterval),
                Some((first, last)) => DataType::interval(first, last)
                    .ok_or_else(|| self.expected("YEAR TO MONTH, or units from DAY to SECOND")),
            },
            "ARRAY" => {
                self.open_type("INCOMPLETE_TYPE_DEFINITION.ARRAY", "ARRAY<INT>")?;
                let element = self.data_type()?;
                self.expect(">")?;
                Ok(DataType::array(element, true))
            }
            "MAP" => {
                self.open_type("INCOMPLETE_TYPE_DEFINITION.MAP", "MAP<STRING, INT>")?;
                let key = self.data_type()?;
                self.expect(",")?;
                let value = self.data_type()?;
                self.expect(">")?;
                Ok(DataType::map(key, value, true))
            }
            "STRUCT" if self.eat_any(&["<>", "< >"]) => Ok(DataType::Struct(Schema::default())),
            "STRUCT" => {
                self.open_type("INCOMPLETE_TYPE_DEFINITION.STRUCT", "STRUCT<a: INT>")?;
                let fields = self.list(Self::field)?;
                self.expect(">")?;
                Ok(DataType::structure(fields))
            }
            _ => Err(self.unknown_type(&name)),
        }
    }

    fn open_type(&mut self, condition: &'static str, example: &str) -> Result<()> {
        if self.eat("<") {
            return Ok(());
        }
        Err(self.error(
            condition,
            "The type does not say what it holds.",
            format!("Write it as in {example}."),
        ))
    }

    fn unknown_type(&mut self, name: &str) -> Error {
        self.position -= 1;
        let known = PLAIN.iter().map(|(name, _)| *name).chain(["DECIMAL"]);
        let hint = match did_you_mean(name, known) {
            Some(near) => format!("Did you mean {near}?"),
            None => "Types include STRING, INT, BIGINT, DOUBLE, DATE and TIMESTAMP.".to_owned(),
        };
        self.error(
            "UNSUPPORTED_DATATYPE",
            format!("There is no type {name}."),
            hint,
        )
        .with_parameter("typeName", format!("\"{name}\""))
    }
}
