//! Numbers as people read them. Pages, plans and advice all use these.

use bytesize::ByteSize;

/// Zero if the whole is.
pub fn ratio(part: u64, whole: u64) -> f64 {
    match whole {
        0 => 0.0,
        _ => part as f64 / whole as f64,
    }
}

/// As in `1,234,567`.
pub fn exact(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", exact(number / 1000), number % 1000),
    }
}

/// Exact below a million, and then as in `1.2M`.
pub fn count(number: u64) -> String {
    let (unit, letter) = match number {
        0..1_000_000 => return exact(number),
        1_000_000..999_950_000 => (1e6, 'M'),
        999_950_000..999_950_000_000 => (1e9, 'B'),
        _ => (1e12, 'T'),
    };
    let figure = format!("{:.1}", number as f64 / unit);
    format!("{}{letter}", figure.trim_end_matches(".0"))
}

/// As in `1 row` and `2 rows`.
pub fn counted(number: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        count(number),
        if number == 1 { "" } else { "s" }
    )
}

/// An estimate, with no more digits than a sample can tell.
pub fn roughly(number: u64) -> String {
    let unit = 10u64.pow(number.checked_ilog10().unwrap_or(0).saturating_sub(1));
    count(number.saturating_add(unit / 2) / unit * unit)
}

pub fn bytes(number: u64) -> String {
    ByteSize(number).to_string()
}

pub fn seconds(seconds: f64) -> String {
    match seconds {
        ..0.00005 => "<0.1 ms".into(),
        0.00005..0.00995 => format!("{:.1} ms", seconds * 1e3),
        ..0.9995 => format!("{:.0} ms", seconds * 1e3),
        ..59.95 => format!("{seconds:.1} s"),
        _ => {
            let whole = seconds.round() as u64;
            format!("{} min {} s", whole / 60, whole % 60)
        }
    }
}

pub fn nanoseconds(nanoseconds: u64) -> String {
    seconds(nanoseconds as f64 / 1e9)
}

/// Says `100%` only of the whole, and `0%` only of nothing.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        percent if percent > 0.0 && percent < 0.5 => "under 1%".into(),
        percent if (99.5..100.0).contains(&percent) => "over 99%".into(),
        percent => format!("{percent:.0}%"),
    }
}

/// A key within a sentence. The quotes show where it ends, and that an empty one is there.
pub fn key(key: &str) -> String {
    const LETTERS: usize = 60;
    let shown: String = key.chars().take(LETTERS).collect();
    format!(
        "“{shown}{}”",
        if shown.len() < key.len() { "…" } else { "" }
    )
}
