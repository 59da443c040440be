//! The user's names as they are written in Python and in SQL.

/// A string literal. JSON's are also Python's.
pub(super) fn python_text(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// A column, or an expression that is named after itself.
pub(super) fn python_column(name: &str) -> String {
    match name.contains('(') {
        true => format!("F.expr({})", python_text(name)),
        false if name.contains('.') => python_text(&sql_column(name)),
        false => python_text(name),
    }
}

pub(super) fn sql_column(name: &str) -> String {
    let is_plain = name
        .chars()
        .all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    match is_plain || name.contains('(') {
        true => name.to_owned(),
        false => format!("`{}`", name.replace('`', "``")),
    }
}

pub(super) fn python_columns(names: &[&str]) -> String {
    let columns: Vec<String> = names.iter().map(|name| python_column(name)).collect();
    columns.join(", ")
}

pub(super) fn sql_columns(names: &[&str]) -> String {
    let columns: Vec<String> = names.iter().map(|name| sql_column(name)).collect();
    columns.join(", ")
}

/// The function and the arguments of a call such as `count(DISTINCT page)`.
pub(super) fn parts(call: &str) -> (&str, &str) {
    let (function, rest) = call.split_once('(').unwrap_or((call, ""));
    let arguments = rest
        .rsplit_once(')')
        .map_or(rest, |(arguments, _)| arguments);
    (function, arguments.trim_start_matches("DISTINCT "))
}

/// The first argument of a call, such as the value of a `listagg` without its separator.
pub(super) fn first_argument(call: &str) -> &str {
    let (arguments, mut depth) = (parts(call).1, 0);
    let end = arguments.find(|letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        letter == ',' && depth == 0
    });
    end.map_or(arguments, |end| &arguments[..end])
}
