//! Names, types and schemas parse as in Spark.

use keyfold_syntax::{parse_column_name, parse_data_type, parse_name, parse_schema};

#[test]
fn a_column_name_splits_at_dots_outside_backticks() {
    for (text, parts) in [
        ("a.b", &["a", "b"][..]),
        ("sum(a) / 2", &["sum(a) / 2"]),
        ("`a.b`.c", &["a.b", "c"]),
        ("`a``b`", &["a`b"]),
        ("é.`ü`", &["é", "ü"]),
    ] {
        assert_eq!(parse_column_name(text).unwrap(), parts);
    }
    for text in ["a.", ".a", "a..b", "`a", "a`b`", "`a`b"] {
        let error = parse_column_name(text).unwrap_err();
        assert_eq!(error.condition(), "INVALID_ATTRIBUTE_NAME_SYNTAX", "{text}");
    }
}

#[test]
fn a_table_name_follows_the_rules_of_sql() {
    assert_eq!(parse_name("db . `my table`").unwrap(), ["db", "my table"]);
    assert_eq!(
        parse_name("my-table").unwrap_err().hint(),
        Some("Write it as `my-table`.")
    );
}

#[test]
fn a_schema_survives_each_of_its_text_forms() {
    let schema = parse_schema(
        "id bigint NOT NULL, `a b` map<string, array<struct<x: decimal(7, 2)>>>, gap interval day \
         to hour",
    )
    .unwrap();
    assert_eq!(parse_schema(&schema.ddl()).unwrap(), schema);
    assert_eq!(parse_schema(&schema.to_json()).unwrap(), schema);
    let expected = "root
 |-- id: long (nullable = false)
 |-- a b: map (nullable = true)
 |    |-- key: string
 |    |-- value: array (valueContainsNull = true)
 |-- gap: interval day to hour (nullable = true)
";
    assert_eq!(schema.tree_string(Some(2)), expected);
}

#[test]
fn a_misspelt_type_suggests_the_right_one() {
    assert_eq!(
        parse_data_type("a int, b strng").unwrap_err().hint(),
        Some("Did you mean STRING?")
    );
}
