//! Whether a record is spelled as the names of the columns below it, where no type tells.
//!
//! The answer only ever leads to an error that asks for `--skip`. A clean file must not get one,
//! so a sign that a row of data could show by chance has to show in most columns.

use super::header::is_placeholder;

/// Fewer values below a cell may be alike by chance.
const ENOUGH_VALUES: usize = 3;
/// Words that often end the name of a column, and are seldom a value.
const USUAL: &str = "address amount author category city code comment company country customer \
    date department description email firstname gender id job lastname location name notes phone \
    price product quantity region role status street surname team title type url username value \
    adresse land nachname ort stadt vorname nom pays prénom ville apellido ciudad nombre país";

/// `columns` has each cell of the record with the values below it, and `first` is the record that
/// would otherwise be the header.
pub(super) fn are_names(first: &[String], columns: &[(&str, Vec<&str>)]) -> bool {
    let is_data = |(cell, below): &(&str, Vec<&str>)| below.contains(cell) || is_placeholder(cell);
    let usual_above = first.iter().filter(|cell| is_usual(cell)).count();
    let usual = columns.iter().filter(|(cell, _)| is_usual(cell)).count();
    if columns.iter().any(is_data) || usual_above > usual {
        return false;
    }
    let forms = columns.iter().filter_map(|(cell, below)| {
        let shared = form(below.first()?)?;
        let is_shared = below.iter().all(|value| form(value) == Some(shared));
        (is_shared && below.len() > 1).then_some(*cell)
    });
    let forms: Vec<_> = forms.collect();
    let is_word = |cell: &&str| form(cell).is_none() && !cell.contains(char::is_numeric);
    if !forms.iter().all(is_word) {
        return false;
    }
    let stands_out = |(cell, below): &&(&str, Vec<&str>)| {
        let is_alone = is_usual(cell) && !below.iter().any(|value| is_usual(value));
        is_alone
            || (below.len() >= ENOUGH_VALUES && (differs_in_case(cell, below) || repeat(below)))
    };
    let signs = columns.iter().filter(stands_out).count();
    let is_merged = first.len() > 1 && first.iter().all(|cell| *cell == first[0]);
    let has_forms = !forms.is_empty() && (usual_above == 0 || usual > usual_above);
    is_merged || has_forms || signs > (columns.len() / 2).max(1)
}

/// Text that is not made of words.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    /// Such as `01/02/2024`, `$3.50` and `A-102`.
    Figure,
    /// Of mail, or on the web.
    Address,
    Flag,
}

fn form(text: &str) -> Option<Form> {
    let count = |is: fn(char) -> bool| text.chars().filter(|&c| is(c)).count();
    let mut flags = ["true", "false", "yes", "no"].into_iter();
    if !text.contains(' ') && (text.contains('@') || text.contains("://")) {
        Some(Form::Address)
    } else if count(char::is_numeric) >= count(char::is_alphabetic).max(1) {
        Some(Form::Figure)
    } else {
        (flags.any(|flag| flag.eq_ignore_ascii_case(text))).then_some(Form::Flag)
    }
}

pub(super) fn are_usual(cells: &[String]) -> bool {
    cells.iter().filter(|cell| is_usual(cell)).count() * 2 > cells.len()
}

fn is_usual(cell: &str) -> bool {
    let last = cell
        .rsplit([' ', '_'])
        .next()
        .unwrap_or(cell)
        .to_lowercase();
    USUAL.split(' ').any(|word| word == last)
}

/// Whether the values agree in having capitals and small letters, and the cell does not.
fn differs_in_case(cell: &str, below: &[&str]) -> bool {
    let case = |text: &str| {
        (
            text.contains(char::is_uppercase),
            text.contains(char::is_lowercase),
        )
    };
    case(cell) != case(below[0]) && below.iter().all(|value| case(value) == case(below[0]))
}

/// Whether each value comes more than once, so that a further row would hardly bring a new one.
fn repeat(values: &[&str]) -> bool {
    let is_repeated = |value| values.iter().filter(|&other| other == value).count() > 1;
    values.iter().all(is_repeated)
}
