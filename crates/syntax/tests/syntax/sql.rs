//! SQL text parses to the tree that it means, or fails with a syntax error.

use keyfold_syntax::{Relation, parse_expression};
use keyfold_types::ErrorKind;

use crate::{parse, query};

#[test]
fn what_spark_has_and_keyfold_lacks_is_refused_by_name() {
    for (text, name) in [
        ("FROM t |> AGGREGATE count(*) GROUP BY 1", "positions"),
        ("SELECT TRANSFORM(a) USING 'cat' FROM t", "TRANSFORM"),
        ("SELECT a COLLATE UTF8_LCASE FROM t", "collations"),
        ("SELECT a:b FROM t", "VARIANT"),
        ("SELECT CAST(a AS TIME) FROM t", "TIME"),
        ("SELECT * FROM t VERSION AS OF 3", "time travel"),
        (
            "SELECT * FROM t TABLESAMPLE (BUCKET 1 OUT OF 2 ON a)",
            "BUCKET",
        ),
        (
            "CREATE OR REPLACE VIEW v AS SELECT 1",
            "CREATE OR REPLACE VIEW",
        ),
        ("create table t (a int)", "CREATE TABLE"),
        ("INSERT INTO t (a) VALUES (1)", "INSERT INTO"),
        ("MERGE INTO t USING s ON true", "MERGE INTO"),
    ] {
        let error = parse(text).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported, "{text}: {error}");
        assert!(error.message().contains(name), "{text}: {error}");
    }
}

#[test]
fn clauses_of_other_databases_are_errors() {
    for text in [
        "SELECT TOP 3 a FROM t",
        "SELECT a FROM t LIMIT 1, 2",
        "SELECT a FROM t ORDER BY a FETCH FIRST 1 ROW ONLY",
        "SELECT array_agg(a ORDER BY b) FROM t",
        "SELECT a FROM t GROUP BY a WITH TOTALS",
        "SELECT a # b\nFROM t",
    ] {
        assert_eq!(
            parse(text).unwrap_err().condition(),
            "PARSE_SYNTAX_ERROR",
            "{text}"
        );
    }
}

#[test]
fn a_syntax_error_points_at_its_place() {
    let error = parse("SELECT 'é',\n  sum('ü' b)\nFROM t").unwrap_err();
    let expected = "Syntax error at or near 'b'. (line 2, pos 10)\n  sum('ü' b)\n          ^";
    assert_eq!(error.message(), expected);
    assert_eq!(error.hint(), Some("Expected ')'."));
}

#[test]
fn a_quoted_path_leaves_the_format_to_its_files() {
    let plan = query("FROM 'a/*.parquet'");
    let Relation::Read(read) = plan.relation() else {
        panic!("{plan:?}")
    };
    assert_eq!(read.format.as_deref(), Some("auto"));
    assert_eq!(read.paths, ["a/*.parquet"]);
}

#[test]
fn long_generated_queries_parse() {
    let repeated = |text: &str| text.repeat(5_000);
    let nested = |text: &str| text.repeat(1_900);
    for text in [
        format!("SELECT 1{}", repeated(" + 1")),
        format!("SELECT 1 WHERE a{}", repeated(" OR a")),
        format!("SELECT 1{}", repeated(" UNION ALL SELECT 1")),
        format!("{}TABLE t{}", nested("SELECT * FROM ("), nested(")")),
        format!("SELECT {}a", nested("NOT ")),
    ] {
        assert!(query(&text) == query(&text));
    }
}

#[test]
fn endless_nesting_is_an_error() {
    let repeated = |text: &str| text.repeat(20_000);
    let too_complex = "FAILED_TO_PARSE_TOO_COMPLEX";
    for (text, condition) in [
        (format!("{}1{}", repeated("f("), repeated(")")), too_complex),
        (
            format!("a{}", repeated("::int")),
            "QUERY_TOO_LARGE.EXPRESSION_DEPTH",
        ),
        (format!("a::{}", repeated("array<")), too_complex),
    ] {
        assert_eq!(parse_expression(&text).unwrap_err().condition(), condition);
    }
}

#[test]
fn text_with_any_stretch_cut_out_parses_or_fails_with_a_hint() {
    for text in [
        r"WITH é AS (SELECT /*+ a(1) */ 'ü\u00e9\1', r'\', 1.5e3BD, X'1', `a``b`[0]._1 >> 2) TABLE é;",
        "SELECT sum(a) FILTER (WHERE b) OVER w FROM t GROUP BY CUBE((a, b)) WINDOW w AS (ROWS 1 \
         PRECEDING)",
        "SELECT INTERVAL -'1 2:3:4.5' DAY TO SECOND, trim(BOTH 'é' FROM :a), CAST(? AS map<int, \
         dec(3, 1)>)",
        "CREATE TEMP VIEW v (a int) USING csv OPTIONS (path 'é', header true)",
        "SET `é` = ü;",
    ] {
        let cuts: Vec<_> = (0..=text.len())
            .filter(|cut| text.is_char_boundary(*cut))
            .collect();
        for (index, start) in cuts.iter().enumerate() {
            for end in &cuts[index..] {
                let damaged = format!("{}{}", &text[..*start], &text[*end..]);
                if let Err(error) = parse(&damaged) {
                    assert!(error.hint().is_some(), "{damaged}: {error}");
                }
            }
        }
    }
}
