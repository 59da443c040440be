//! Prints rows. On a terminal, no character of the data acts as a command to it.

use std::fs::File;
use std::io::{ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::Arc;

use comfy_table::{CellAlignment, Table};
use futures::{FutureExt, TryStreamExt};
use keyfold_engine::Output;
use keyfold_files::{ESCAPED, Export};
use keyfold_insight::text::harmless;
use keyfold_types::{Error, Result};
use tokio::task::spawn_blocking;

/// Borders, a rule below the header, and none between rows, in comfy-table's order of parts.
const BORDERS: &str = "││──├─┼┤│    ┬┴┌┐└┘";

pub async fn table(export: &Export, mut rows: Output, max_rows: usize) -> Result<()> {
    // `EXPLAIN` answers with a page of text, which no cell suits.
    let is_page = rows.schema.names().eq(["plan"]);
    let mut table = Table::new();
    table.load_preset(BORDERS);
    table.set_header(rows.schema.names().map(|name| harmless(name, &[])));
    let (mut count, mut page) = (0, None);
    while let Some(batch) = rows.batches.try_next().await? {
        let shown = batch.slice(0, batch.num_rows().min(max_rows - count));
        let columns = export.texts(&shown)?;
        let mut columns: Vec<_> = columns.iter().map(|column| column.iter()).collect();
        for _ in 0..shown.num_rows() {
            let cells = columns.iter_mut().map(|column| column.next().flatten());
            let cells: Vec<_> = cells.map(|cell| cell.unwrap_or("NULL")).collect();
            page = is_page.then(|| harmless(cells[0], &['\n']));
            table.add_row(cells.iter().map(|cell| harmless(cell, &[])));
        }
        count += batch.num_rows();
        if count > max_rows {
            break;
        }
    }
    for (column, field) in table.column_iter_mut().zip(&rows.schema) {
        if field.data_type.is_numeric() {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    let page = page.filter(|page| count == 1 && page.starts_with("== "));
    print(&format!("{}\n", page.unwrap_or_else(|| table.to_string())))?;
    if count > max_rows {
        eprintln!("These are the first {max_rows} rows. --max-rows or a pipe gives more.");
    }
    Ok(())
}

/// Renders as many batches at once as there are `threads`.
pub async fn lines(export: Export, rows: Output, is_terminal: bool, threads: usize) -> Result<()> {
    // The header waits for the first rows, so that a query which fails early prints nothing.
    let (mut header, export, mut escaped) = (export.header(), Arc::new(export), 0);
    let render = |batch| {
        let (export, mut text) = (export.clone(), String::new());
        let render = move || export.render(&batch, &mut text).map(|count| (text, count));
        spawn_blocking(render).map(|done| done.map_err(Error::internal)?)
    };
    let mut texts = rows.batches.map_ok(render).try_buffered(threads + 1);
    let show = |text: &str| match is_terminal {
        true => print(&harmless(text, &['\n'])),
        false => print(text),
    };
    while let Some((text, count)) = texts.try_next().await? {
        escaped += count;
        if !show(&std::mem::take(&mut header))? || !show(&text)? {
            break;
        }
    }
    show(&header)?;
    if escaped > 0 {
        let (message, hint) = ESCAPED;
        let message = message.replace("{count}", &escaped.to_string());
        eprintln!("warning: {message}\nHint: {hint}");
    }
    Ok(())
}

/// Whether standard output is a file, as after `> sales.csv`.
pub fn goes_to_file() -> bool {
    let out = std::io::stdout().as_fd().try_clone_to_owned();
    out.and_then(|out| File::from(out).metadata())
        .is_ok_and(|out| out.is_file())
}

/// False if the reader has left, as `head` does.
fn print(text: &str) -> Result<bool> {
    let mut out = std::io::stdout().lock();
    if out.is_terminal() {
        crate::watch::hide_bar();
    }
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Ok(()) => Ok(true),
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(cause) => {
            let message = format!("Cannot write to standard output: {cause}.");
            Err(Error::execution("TASK_WRITE_FAILED", message)
                .with_hint("Check the free space where it leads."))
        }
    }
}
