//! Tells the user what was decided about a file, where that may not be what they meant.

use keyfold_meter::Task;
use keyfold_types::{DataType, Field};

use super::survey::{Survey, Tally};
use super::values::{self, number_kind, unmarked};
use crate::failure::Attempt;
use crate::storage::Entry;

/// `source` names the table. Most messages name it and not the file, so many files give one.
pub(super) fn of_file(survey: &Survey, source: &str) {
    let (task, above) = (Task::current(), survey.head.above);
    if let Some(title) = &survey.head.title {
        let message = format!(
            "The header of {source} is line {}. What is above it, from {title:?}, is left out.",
            above + 1
        );
        task.notice(
            &message,
            "--skip says how many lines precede the header.",
            1,
        );
    }
    if survey.empty > 0 {
        let message = format!("Rows of {source} with no value at all were left out: {{count}}.");
        task.notice(&message, "", survey.empty as u64);
    }
}

pub(super) fn of_missing(field: &Field, source: &str) {
    let name = &field.name;
    let message = format!("`{name}` is null in the files of {source} that lack it: {{count}}.");
    Task::current().notice(&message, "Columns are matched by their names.", 1);
}

/// Speaks of a column that looks like numbers or dates, and is not read as they may be meant.
pub(super) fn of_column(
    survey: &Survey,
    file: &Entry,
    field: &Field,
    tally: &Tally,
) -> Attempt<()> {
    let (task, name) = (Task::current(), &field.name);
    if tally.kinds & !values::INTEGER == values::POINT_THREE && survey.head.dialect.separator == ";"
    {
        let message = format!("In `{name}`, a number such as 1.234 is read as less than two.");
        task.notice(
            &message,
            "If the point marks thousands, add --decimal ','.",
            1,
        );
    }
    if field.data_type == DataType::String && values::needs_decimal(tally.kinds) {
        let message = format!("`{name}` is read as text, since no type holds all its numbers.");
        task.notice(&message, "A cast to double rounds them.", 1);
    }
    let is_unexplained = field.data_type == DataType::String && tally.kinds & values::CODE == 0;
    if let Some((value, place)) = tally.oddity.as_ref().filter(|_| is_unexplained)
        && let Some(mut hint) = remedy(value, tally)
    {
        let (line, path) = (place.line(file, &survey.head.layout)?, &file.path);
        let message =
            format!("`{name}` is read as text, since line {line} of {path} has {value:?}.");
        if tally.texts == 1 && line <= survey.head.above + 3 && !value.contains(char::is_numeric) {
            hint += &format!(" If that line is the header, add --skip {}.", line - 1);
        }
        task.notice(&message, &hint, 1);
    }
    Ok(())
}

fn remedy(value: &str, tally: &Tally) -> Option<String> {
    let is_number = |text: &str| {
        text.contains(|c: char| c.is_ascii_digit())
            && number_kind(text).is_some_and(|kind| kind & values::NUMBERS != 0)
    };
    let reads_with = |point| unmarked(value, point).is_some_and(|text| is_number(&text));
    let bare = value.trim_matches(['$', '€', '£', '¥', '%', '(', ')', '−', '-', ' ', '\u{a0}']);
    let has_unit = value.rsplit_once(' ').is_some_and(|(number, unit)| {
        is_number(number) && unit.chars().count() <= 3 && !is_number(unit)
    });
    Some(match (reads_with(b','), reads_with(b'.')) {
        (true, true) => {
            "For numbers, name the decimal mark: --decimal ',' or --decimal '.'.".into()
        }
        (true, false) => "For numbers, add --decimal ','.".into(),
        (false, true) => "For numbers, add --decimal '.'.".into(),
        _ if is_date(value) => "For dates, add a pattern, as in --date-format dd/MM/yyyy or \
                                --timestamp-format 'M/d/yyyy H:mm'."
            .into(),
        _ if is_number(bare) || has_unit => {
            "For numbers, take away the sign or the unit with replace(), and cast.".into()
        }
        _ if tally.others >= tally.texts => {
            format!("If it stands for no value, add --null {value:?}. try_cast also makes it null.")
        }
        _ => return None,
    })
}

/// Three parts, of which the first or the last is a year.
fn is_date(value: &str) -> bool {
    let parts: Vec<_> = value.split(['/', '.', '-', ' ']).take(3).collect();
    let digits = |part: &str| {
        part.bytes()
            .all(|b| b.is_ascii_digit())
            .then_some(part.len())
    };
    let [first, middle, last] = parts[..] else {
        return false;
    };
    let is_month =
        matches!(digits(middle), Some(1 | 2)) || (digits(middle), middle.len()) == (None, 3);
    is_month
        && match (digits(first), digits(last)) {
            (Some(4), Some(1 | 2)) | (Some(1 | 2), Some(4)) => true,
            (Some(1 | 2), Some(2)) => value.contains('/'),
            _ => false,
        }
}
