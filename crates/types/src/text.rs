//! Types as Spark prints them: the short form, the SQL form and the tree of `printSchema`.

use std::fmt;

use crate::{DataType, Field, IntervalUnit, Schema, quote_if_needed};

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Byte => f.write_str("tinyint"),
            Self::Short => f.write_str("smallint"),
            Self::Integer => f.write_str("int"),
            Self::Long => f.write_str("bigint"),
            Self::Array { element, .. } => write!(f, "array<{element}>"),
            Self::Map { key, value, .. } => write!(f, "map<{key},{value}>"),
            Self::Struct(fields) => {
                let field = |field: &Field| format!("{}:{}", field.name, field.data_type);
                write!(f, "struct<{}>", join(fields, ",", field))
            }
            other => f.write_str(&other.type_name()),
        }
    }
}

impl DataType {
    /// The name in `printSchema` and JSON, such as `long` or `array`.
    pub fn type_name(&self) -> String {
        match self {
            Self::Null => "void",
            Self::Boolean => "boolean",
            Self::Byte => "byte",
            Self::Short => "short",
            Self::Integer => "integer",
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::Decimal(precision, scale) => return format!("decimal({precision},{scale})"),
            Self::String => "string",
            Self::Binary => "binary",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::TimestampNtz => "timestamp_ntz",
            Self::YearMonthInterval(first, last) | Self::DayTimeInterval(first, last) => {
                return interval_name(*first, *last);
            }
            Self::CalendarInterval => "interval",
            Self::Array { .. } => "array",
            Self::Map { .. } => "map",
            Self::Struct(_) => "struct",
        }
        .to_owned()
    }

    /// The form in casts' names and in errors, such as `MAP<STRING, BIGINT>`.
    pub fn sql(&self) -> String {
        match self {
            Self::Array { element, .. } => format!("ARRAY<{}>", element.sql()),
            Self::Map { key, value, .. } => format!("MAP<{}, {}>", key.sql(), value.sql()),
            Self::Struct(fields) => {
                format!("STRUCT<{}>", join(fields, ", ", |field| field.sql(": ")))
            }
            other => other.to_string().to_uppercase(),
        }
    }
}

impl Field {
    fn sql(&self, separator: &str) -> String {
        let name = quote_if_needed(&self.name);
        let constraint = if self.nullable { "" } else { " NOT NULL" };
        format!("{name}{separator}{}{constraint}", self.data_type.sql())
    }
}

impl Schema {
    /// The form of `toDDL`, such as `id BIGINT NOT NULL,name STRING`.
    pub fn ddl(&self) -> String {
        join(self, ",", |field| field.sql(" "))
    }

    /// What `printSchema` prints, down to `max_depth` levels if that is given and not 0.
    pub fn tree_string(&self, max_depth: Option<usize>) -> String {
        let mut tree = Tree {
            text: "root\n".to_owned(),
            max_depth: max_depth.filter(|depth| *depth > 0).unwrap_or(usize::MAX),
        };
        tree.fields(self, 0);
        tree.text
    }
}

struct Tree {
    text: String,
    max_depth: usize,
}

impl Tree {
    fn fields(&mut self, fields: &Schema, depth: usize) {
        for field in fields {
            let note = format!(" (nullable = {})", field.nullable);
            self.branch(&field.name, &field.data_type, &note, depth);
        }
    }

    fn branch(&mut self, name: &str, data_type: &DataType, note: &str, depth: usize) {
        if depth >= self.max_depth {
            return;
        }
        let indent = "    |".repeat(depth);
        let name = name
            .replace('\n', "\\n")
            .replace('\r', "\\r")
            .replace('\t', "\\t");
        self.text += &format!(" |{indent}-- {name}: {}{note}\n", data_type.type_name());
        match data_type {
            DataType::Array {
                element,
                contains_null,
            } => {
                let note = format!(" (containsNull = {contains_null})");
                self.branch("element", element, &note, depth + 1);
            }
            DataType::Map {
                key,
                value,
                value_contains_null,
            } => {
                self.branch("key", key, "", depth + 1);
                let note = format!(" (valueContainsNull = {value_contains_null})");
                self.branch("value", value, &note, depth + 1);
            }
            DataType::Struct(fields) => self.fields(fields, depth + 1),
            _ => {}
        }
    }
}

fn interval_name(first: IntervalUnit, last: IntervalUnit) -> String {
    if first == last {
        format!("interval {}", first.name())
    } else {
        format!("interval {} to {}", first.name(), last.name())
    }
}

fn join(fields: &Schema, separator: &str, text: impl Fn(&Field) -> String) -> String {
    fields.iter().map(text).collect::<Vec<_>>().join(separator)
}
