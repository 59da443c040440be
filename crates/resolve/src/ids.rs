//! The ids of columns. Each is unique, is in letters that DataFusion never reinterprets, and still
//! gives back its column's name for plans and profiles.
//!
//! ```text
//! user_id, 3  →  user_id__3        sum(x), 4  →  sum__28_x__29___4
//! ```

/// A longer name is cut short, and ends in `…`.
const LETTERS: usize = 120;

pub fn column_id(name: &str, number: usize) -> String {
    let mut id = String::with_capacity(48);
    let cut = name.chars().nth(LETTERS).map(|_| '…');
    for letter in name.chars().take(LETTERS).chain(cut) {
        if matches!(letter, 'a'..='z' | '0'..='9') || letter == '_' && !id.ends_with('_') {
            id.push(letter);
        } else {
            id.push_str("__");
            push_digits(&mut id, letter as usize, 16);
            id.push('_');
        }
    }
    id.push_str("__");
    push_digits(&mut id, number, 10);
    id
}

/// Every query makes many ids, and `write!` takes ten times as long.
fn push_digits(id: &mut String, number: usize, radix: usize) {
    if number >= radix {
        push_digits(id, number / radix, radix);
    }
    id.extend(char::from_digit((number % radix) as u32, radix as u32));
}

/// Anything that is not an id, such as the name of a column in a file, stays as it is.
pub fn column_name(id: &str) -> String {
    let numbered = id.rsplit_once("__");
    let Some((mut rest, _)) = numbered.filter(|(_, number)| number.parse::<usize>().is_ok()) else {
        return id.to_owned();
    };
    let mut name = String::new();
    while let Some(first) = rest.chars().next() {
        let (letter, after) = escaped(rest).unwrap_or((first, &rest[first.len_utf8()..]));
        name.push(letter);
        rest = after;
    }
    name
}

/// The letter whose code `text` begins with, and what follows that.
fn escaped(text: &str) -> Option<(char, &str)> {
    let (code, after) = text.strip_prefix("__")?.split_once('_')?;
    Some((char::from_u32(u32::from_str_radix(code, 16).ok()?)?, after))
}
