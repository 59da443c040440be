//! Finds the data files behind paths: files, folders, globs and Hive partition folders.
//!
//! A path that matches nothing is an error, never an empty table.

use std::time::{Duration, SystemTime};

use glob::Pattern;
use keyfold_functions::text::{Pattern as TimePattern, Zone};
use keyfold_types::{Error, Result, Semantics};

use crate::failure::Failure;
use crate::format::extensions;
use crate::options::Options;
use crate::storage::{self, Entry, Store};
use crate::{hive, parallel};

pub(crate) struct Listed {
    pub(crate) entry: Entry,
    /// The `column=value` folders above the file, outermost first.
    pub(crate) partition: Vec<(String, Option<String>)>,
}

/// The files in the order of `paths`, and by name within each.
pub(crate) fn list(
    paths: &[String],
    options: &Options,
    semantics: &Semantics,
) -> Result<Vec<Listed>> {
    let before = moment("modifiedBefore", options, semantics)?;
    let after = moment("modifiedAfter", options, semantics)?;
    let is_exact = options.is_exact()?;
    let recursive = options.flag("recursiveFileLookup", false)?;
    let base = options.get("basePath").map(storage::locate).transpose()?;
    let filter = options.get("pathGlobFilter").map(patterns).transpose()?;
    let keeps_empty = options.flag("keepEmptyFiles", false)?;
    let wanted = |entry: &Entry| {
        let name = entry.name();
        // Spark passes over an empty Parquet file, which is a write that was cut short.
        (entry.size > 0 || keeps_empty || (is_exact && extensions(name).0 == "parquet"))
            && before.is_none_or(|before| entry.modified < Some(before))
            && after.is_none_or(|after| entry.modified > Some(after))
            && filter.as_ref().is_none_or(|filter| matches(filter, name))
    };

    // Files directly in a root, and files in partition folders. As in Spark, where there are any
    // of the second kind they are the table.
    let (mut plain, mut partitioned, mut nested) = (Vec::new(), Vec::new(), None);
    for path in paths {
        for (root, files) in walk(path, options)? {
            let folder = if root.is_folder {
                &root.path
            } else {
                parent(&root.path)
            };
            for entry in files.into_iter().filter(wanted) {
                let below = below(parent(&entry.path), base.as_deref().unwrap_or(folder))
                    .ok_or_else(|| options.invalid("basePath", "a folder above the paths"))?;
                let partition: Vec<_> = below.split('/').filter_map(hive::parse_folder).collect();
                if !recursive && !partition.is_empty() {
                    partitioned.push(Listed { entry, partition });
                } else if recursive || parent(&entry.path) == folder {
                    let partition = Vec::new();
                    plain.push(Listed { entry, partition });
                } else {
                    nested = Some(entry);
                }
            }
        }
    }
    let (table, beside) = match partitioned.is_empty() {
        true => (plain, None),
        false => (partitioned, plain.pop().map(|file| file.entry)),
    };
    match beside.or(nested) {
        Some(file) if is_exact && options.get("recursiveFileLookup").is_none() => {
            Err(left_out(&file))
        }
        _ => Ok(table),
    }
}

fn left_out(file: &Entry) -> Error {
    let message = format!(
        "The files are at different depths, and {} would be left out.",
        file.path
    );
    Error::analysis("CONFLICTING_DIRECTORY_STRUCTURES", message).with_hint(
        "Name the files with a glob, or put WITH (recursiveFileLookup = true) after the path to \
         read them all, or false to leave such files out.",
    )
}

fn parent(path: &str) -> &str {
    match path.rsplit_once('/') {
        Some((parent, _)) if !parent.is_empty() => parent,
        _ => "/",
    }
}

fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder)?;
    (rest.is_empty() || rest.starts_with('/') || folder == "/").then_some(rest)
}

fn is_hidden(name: &str) -> bool {
    let is_marked = name.starts_with('_') || name.ends_with("._COPYING_");
    name.starts_with('.') || (is_marked && !name.contains('='))
}

/// The time that an option gives, in the zone of the option `timeZone` or of the session.
fn moment(name: &str, options: &Options, semantics: &Semantics) -> Result<Option<SystemTime>> {
    let Some(text) = options.get(name) else {
        return Ok(None);
    };
    let zone = Zone::parse(options.get("timeZone").unwrap_or(&semantics.time_zone))?;
    let pattern = TimePattern::compile("yyyy-MM-dd'T'HH:mm:ss")?;
    let micros = (pattern.parse_timestamp(text.as_bytes(), zone))
        .ok_or_else(|| options.invalid(name, "a time such as 2024-06-01T13:00:00"))?;
    let since = Duration::from_micros(micros.max(0).unsigned_abs());
    Ok(Some(SystemTime::UNIX_EPOCH + since))
}

/// Each file or folder that `path` names, with the files in it.
fn walk(path: &str, options: &Options) -> Result<Vec<(Entry, Vec<Entry>)>> {
    let path = storage::locate(path)?;
    let store = Store::of(&path, options)?;
    let with_files = |root: &Entry| match root.files(is_hidden) {
        Ok(files) => Ok((root.clone(), files)),
        Err(error) => Err(Failure::Io(error).reading(&root.path)),
    };
    let walk = || parallel::map(&roots(&path, &store)?, store.threads(1), with_files);
    match path.find(['*', '?', '[', '{']) {
        // The matches of a glob must all be from one side of a swap.
        Some(at) if store == Store::Local => storage::steadily(parent(&path[..at]), walk)
            .map_err(|error| Failure::Io(error).reading(&path))?,
        _ => walk(),
    }
}

/// The files and folders that `path` names. A name that exists as written is not read as a glob.
fn roots(path: &str, store: &Store) -> Result<Vec<Entry>> {
    if let Some(entry) = store.find(path).map_err(|e| Failure::Io(e).reading(path))? {
        return Ok(vec![entry]);
    }
    let mut found = Vec::new();
    for alternative in expand_braces(path) {
        found.append(&mut matching(&alternative, store)?);
    }
    found.sort_by(|a, b| a.path.cmp(&b.path));
    found.dedup();
    if found.is_empty() {
        let hint = match store {
            Store::Local if path.contains("/~/") => "Write out the folder that ~ stands for.",
            Store::Local => {
                "Check the spelling. A relative path starts at the folder in which keyfold was \
                 started."
            }
            Store::S3(_) => "Check the spelling, and the endpoint.",
        };
        let path = storage::qualified(path);
        let message = format!("Path does not exist: {path}.");
        return Err(Error::analysis("PATH_NOT_FOUND", message)
            .with_parameter("path", path)
            .with_hint(hint));
    }
    Ok(found)
}

/// What a glob without braces matches. Nothing above its first wildcard is listed.
fn matching(glob: &str, store: &Store) -> Result<Vec<Entry>> {
    const WILDCARDS: [char; 3] = ['*', '?', '['];
    let failed = |error| Failure::Io(error).reading(glob);
    let start = glob.find(WILDCARDS).map_or(glob, |at| parent(&glob[..at]));
    let mut reached: Vec<_> = store.find(start).map_err(failed)?.into_iter().collect();
    for name in glob[start.len()..]
        .split('/')
        .filter(|name| !name.is_empty())
    {
        let wanted = name.contains(WILDCARDS).then(|| patterns(name));
        let wanted = wanted.transpose()?;
        let step = |folder: &Entry| {
            let Some(wanted) = &wanted else {
                let child = format!("{}/{name}", folder.path.trim_end_matches('/'));
                return Ok(Vec::from_iter(store.find(&child).map_err(failed)?));
            };
            let mut children = folder.children().map_err(failed)?;
            children.retain(|child| !is_hidden(child.name()) && matches(wanted, child.name()));
            Ok(children)
        };
        reached.retain(|entry| entry.is_folder);
        reached = parallel::map(&reached, store.threads(1), step)?.concat();
    }
    Ok(reached)
}

fn matches(patterns: &[Pattern], name: &str) -> bool {
    patterns.iter().any(|pattern| pattern.matches(name))
}

/// Hadoop's globs, which have braces, negate with `^` and give `**` no meaning of its own.
fn patterns(glob: &str) -> Result<Vec<Pattern>> {
    let compile = |text: String| {
        Pattern::new(&text.replace("[^", "[!").replace("**", "*")).map_err(|error| {
            Error::analysis("PATH_NOT_FOUND", format!("'{glob}' is no glob: {error}."))
                .with_hint("A glob has *, ?, [a-z] and {one,other}.")
        })
    };
    expand_braces(glob).into_iter().map(compile).collect()
}

fn expand_braces(glob: &str) -> Vec<String> {
    let innermost = glob.split_once('}').and_then(|(before, tail)| {
        let (head, choices) = before.rsplit_once('{')?;
        Some((head, choices, tail))
    });
    let Some((head, choices, tail)) = innermost else {
        return vec![glob.to_owned()];
    };
    let expand = |choice| expand_braces(&format!("{head}{choice}{tail}"));
    choices.split(',').flat_map(expand).collect()
}
