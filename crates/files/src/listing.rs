//! Finds the data files behind paths: files, folders, globs and Hive partition folders.
//!
//! A path that matches nothing is an error, never an empty table.

use std::io;

use glob::Pattern;
use keyfold_types::{Error, Result};

use crate::failure::Failure;
use crate::hive;
use crate::options::Options;
use crate::storage::{self, Entry};

pub(crate) struct Listed {
    pub(crate) entry: Entry,
    /// The `column=value` folders above the file, outermost first.
    pub(crate) partition: Vec<(String, Option<String>)>,
}

/// The files in the order of `paths`, and by name within each.
pub(crate) fn list(paths: &[String], options: &Options) -> Result<Vec<Listed>> {
    options.refuse(&["modifiedBefore", "modifiedAfter"])?;
    options.refuse_unless(&[
        ("ignoreCorruptFiles", "false"),
        ("ignoreMissingFiles", "false"),
    ])?;
    let recursive = options.flag("recursiveFileLookup", false)?;
    let base = options.get("basePath").map(storage::locate).transpose()?;
    let filter = options.get("pathGlobFilter").map(patterns).transpose()?;
    let wanted = |entry: &Entry| {
        let name = entry.name();
        entry.size > 0 && filter.as_ref().is_none_or(|filter| matches(filter, name))
    };

    // Files directly in a root, and files in partition folders. As in Spark, where there are any
    // of the second kind they are the table.
    let (mut plain, mut partitioned) = (Vec::new(), Vec::new());
    for path in paths {
        for root in roots(path)? {
            let folder = if root.is_folder {
                &root.path
            } else {
                parent(&root.path)
            };
            let mut files = Vec::new();
            walk(root.clone(), &mut files).map_err(|e| Failure::Io(e).reading(&root.path))?;
            for entry in files.into_iter().filter(wanted) {
                let below = below(parent(&entry.path), base.as_deref().unwrap_or(folder))
                    .ok_or_else(|| options.invalid("basePath", "a folder above the paths"))?;
                let partition: Vec<_> = below.split('/').filter_map(hive::parse_folder).collect();
                if !recursive && !partition.is_empty() {
                    partitioned.push(Listed { entry, partition });
                } else if recursive || parent(&entry.path) == folder {
                    let partition = Vec::new();
                    plain.push(Listed { entry, partition });
                }
            }
        }
    }
    Ok(if partitioned.is_empty() {
        plain
    } else {
        partitioned
    })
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
    name.starts_with('.')
        || (name.starts_with('_') && !name.contains('='))
        || name.ends_with("._COPYING_")
}

fn walk(entry: Entry, files: &mut Vec<Entry>) -> io::Result<()> {
    if !entry.is_folder {
        files.push(entry);
        return Ok(());
    }
    for child in storage::children(&entry.path)? {
        if !is_hidden(child.name()) {
            walk(child, files)?;
        }
    }
    Ok(())
}

/// The files and folders that `path` names. A name that exists as written is not read as a glob.
fn roots(path: &str) -> Result<Vec<Entry>> {
    let path = storage::locate(path)?;
    let failed = |error| Failure::Io(error).reading(&path);
    if let Some(entry) = storage::find(&path).map_err(failed)? {
        return Ok(vec![entry]);
    }
    let mut found = Vec::new();
    for alternative in expand_braces(&path) {
        let mut reached: Vec<_> = storage::find("/").map_err(failed)?.into_iter().collect();
        for name in alternative.split('/').filter(|name| !name.is_empty()) {
            let glob = name.contains(['*', '?', '[']).then(|| patterns(name));
            let glob = glob.transpose()?;
            let mut next = Vec::new();
            for folder in reached.iter().filter(|entry| entry.is_folder) {
                if let Some(glob) = &glob {
                    let children = storage::children(&folder.path).map_err(failed)?;
                    let chosen = |e: &Entry| !is_hidden(e.name()) && matches(glob, e.name());
                    next.extend(children.into_iter().filter(chosen));
                } else {
                    let child = format!("{}/{name}", folder.path.trim_end_matches('/'));
                    next.extend(storage::find(&child).map_err(failed)?);
                }
            }
            reached = next;
        }
        found.append(&mut reached);
    }
    found.sort_by(|a, b| a.path.cmp(&b.path));
    found.dedup();
    if found.is_empty() {
        let message = format!("Path does not exist: file:{path}.");
        return Err(Error::analysis("PATH_NOT_FOUND", message)
            .with_parameter("path", format!("file:{path}"))
            .with_hint("Check the spelling. A relative path starts at the server's folder."));
    }
    Ok(found)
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
