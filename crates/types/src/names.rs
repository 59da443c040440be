//! How names are compared, quoted and suggested.

/// Whether two names are the same under `spark.sql.caseSensitive`.
pub fn same_name(a: &str, b: &str, case_sensitive: bool) -> bool {
    if case_sensitive || a == b {
        return a == b;
    }
    let folded = |name| str::chars(name).flat_map(char::to_lowercase);
    folded(a).eq(folded(b))
}

/// What a name is looked up by under `spark.sql.caseSensitive`.
pub fn name_key(name: &str, case_sensitive: bool) -> String {
    match case_sensitive {
        true => name.to_owned(),
        false => name.to_lowercase(),
    }
}

/// The name in backticks.
pub fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// The name as SQL needs it: in backticks unless it is a plain identifier.
pub fn quote_if_needed(name: &str) -> String {
    let plain = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if plain { name.to_owned() } else { quote(name) }
}

/// A name of several parts as errors show it: `` `table`.`column` ``.
pub fn quote_parts(parts: &[impl AsRef<str>]) -> String {
    let quoted: Vec<_> = parts.iter().map(|part| quote(part.as_ref())).collect();
    quoted.join(".")
}

/// As much of a name as is compared for likeness, which takes the product of two lengths in time
/// and in memory.
fn likeness_key(name: &str) -> String {
    const MOST_LETTERS: usize = 128;
    String::from_iter(name.chars().take(MOST_LETTERS)).to_lowercase()
}

/// Up to five candidates, the most like `name` first.
pub fn nearest_names<T: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = T>) -> Vec<T> {
    let name = likeness_key(name);
    let mut candidates: Vec<_> = candidates.into_iter().collect();
    candidates.sort_by_cached_key(|candidate| {
        strsim::damerau_levenshtein(&name, &likeness_key(candidate.as_ref()))
    });
    candidates.truncate(5);
    candidates
}

/// The candidate that `name` is most likely a slip for, if any is close.
pub fn did_you_mean<T: AsRef<str>>(
    name: &str,
    candidates: impl IntoIterator<Item = T>,
) -> Option<T> {
    nearest_names(name, candidates)
        .into_iter()
        .next()
        .filter(|nearest| {
            let (name, nearest) = (likeness_key(name), likeness_key(nearest.as_ref()));
            strsim::normalized_damerau_levenshtein(&name, &nearest) >= 0.6
        })
}
