//! What a query can ask about its session, its start and its own expressions.

use keyfold_types::{DataType, Error, Result, SPARK_VERSION};

use crate::binding::Call;
use crate::binding::Param::{Any, Timestamp};
use crate::registry::{Function, Varies, function};
use crate::{CastMode, Typed, cast};

/// Declares the function, named after a type, that casts to it.
macro_rules! converter {
    ($names:literal, $target:expr) => {
        function($names, "Casts to the type of this name.")
            .takes(&[Any])
            .binds(|c| convert(c, &$target))
    };
}

pub(super) const FUNCTIONS: &[Function] = &[
    // The optimiser puts the query's start in its place. Failing keeps it from being folded
    // earlier.
    function("current_timestamp now", "The time when the query started.")
        .returns(Timestamp)
        .varies(Varies::ByQuery)
        .runs(|_| {
            Err(Error::internal(
                "current_timestamp was not replaced by the query's start",
            ))
        }),
    function("current_date curdate", "The date when the query started.")
        .shown_as("current_date")
        .binds(|c| now_as(c, &DataType::Date)),
    function(
        "localtimestamp",
        "The session's clock time when the query started.",
    )
    .binds(|c| now_as(c, &DataType::TimestampNtz)),
    function("current_timezone", "The session's time zone.")
        .binds(|c| Ok(Typed::string(&c.semantics.time_zone))),
    function("current_catalog", "The name of the catalog.")
        .binds(|_| Ok(Typed::string("spark_catalog"))),
    function("current_schema current_database", "The name of the schema.")
        .shown_as("current_schema")
        .binds(|_| Ok(Typed::string("default"))),
    function(
        "current_user session_user user",
        "The user that runs the server.",
    )
    .binds(|_| {
        Ok(Typed::string(
            &std::env::var("USER").unwrap_or_else(|_| "anonymous".into()),
        ))
    }),
    function(
        "version",
        "The Spark version that keyfold follows, and then its own.",
    )
    .binds(|_| {
        Ok(Typed::string(&format!(
            "{SPARK_VERSION} keyfold-{}",
            env!("CARGO_PKG_VERSION")
        )))
    }),
    function("typeof", "The name of a value's type.")
        .takes(&[Any])
        .binds(|c| Ok(Typed::string(&c.data_type(0).to_string()))),
    converter!("boolean", DataType::Boolean),
    converter!("tinyint", DataType::Byte),
    converter!("smallint", DataType::Short),
    converter!("int", DataType::Integer),
    converter!("bigint", DataType::Long),
    converter!("float", DataType::Float),
    converter!("double", DataType::Double),
    converter!("decimal", DataType::Decimal(10, 0)),
    converter!("date", DataType::Date),
    converter!("timestamp", DataType::Timestamp),
    converter!("binary", DataType::Binary),
    converter!("string", DataType::String),
];

fn now_as(c: &mut Call, target: &DataType) -> Result<Typed> {
    cast(
        c.invoke("current_timestamp", vec![])?,
        target,
        CastMode::Ansi,
        c.semantics,
    )
}

fn convert(c: &mut Call, target: &DataType) -> Result<Typed> {
    c.name = c.args[0].name.clone();
    cast(c.args.remove(0), target, c.mode, c.semantics)
}
