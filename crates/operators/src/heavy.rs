//! Finds the rows with long text or lists, for work that repeats rows.
//!
//! An average misses the one long value that a hot key repeats in every row of a batch. Text counts
//! although its copies share their bytes, since whatever reads the batch gives each row its own.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;

use crate::BATCH_ROWS;

/// What the repeated rows in one batch may take.
const BATCH_BYTES: usize = 4 << 20;

/// The bytes of text and lists in each row. `None` if a full batch of the heaviest is small enough.
pub(crate) fn heavy_rows(columns: &[&ArrayRef], rows: usize) -> Option<Vec<u32>> {
    let stretch = |start: usize| {
        let mut bytes = vec![0; BATCH_ROWS.min(rows - start)];
        for column in columns {
            add_bytes(&column.slice(start, bytes.len()), &mut bytes);
        }
        bytes
    };
    let varies = columns.iter().any(|it| !it.data_type().is_primitive());
    let stretches = || (0..rows).step_by(BATCH_ROWS).map(stretch);
    let is_heavy =
        |bytes: Vec<u32>| bytes.into_iter().max() > Some((BATCH_BYTES / BATCH_ROWS) as u32);
    (varies && stretches().any(is_heavy)).then(|| stretches().flatten().collect())
}

/// How many of the first rows make a batch, given the bytes of each. It is at least one.
pub(crate) fn fitting(bytes: impl Iterator<Item = u32>) -> usize {
    let mut total = 0;
    let fits = |&bytes: &u32| {
        total += bytes as usize;
        total <= BATCH_BYTES
    };
    bytes.take(BATCH_ROWS).take_while(fits).count().max(1)
}

fn add_bytes(array: &dyn Array, bytes: &mut [u32]) {
    if let Some(views) = long_views(array) {
        // A view starts with the length of its value.
        return add(bytes, views.iter().map(|&view| view as u32));
    }
    match array.data_type() {
        DataType::Dictionary(..) => {
            let coded = array.as_any_dictionary();
            if let Some(views) = long_views(coded.values()).filter(|views| !views.is_empty()) {
                let codes = coded.normalized_keys().into_iter();
                add(bytes, codes.map(|code| views[code] as u32));
            }
        }
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            add_entries(list.offsets(), list.values(), bytes);
        }
        DataType::Map(..) => add_entries(array.as_map().offsets(), array.as_map().entries(), bytes),
        DataType::Struct(_) => {
            let fields = array.as_struct().columns().iter();
            fields.for_each(|field| add_bytes(field, bytes));
        }
        _ => {}
    }
}

/// The views of text, unless each holds its whole value.
fn long_views(array: &dyn Array) -> Option<&[u128]> {
    let (views, buffers) = match array.as_string_view_opt() {
        Some(text) => (text.views(), text.data_buffers()),
        None => array
            .as_binary_view_opt()
            .map(|binary| (binary.views(), binary.data_buffers()))?,
    };
    (!buffers.is_empty()).then_some(&views[..])
}

fn add_entries(offsets: &[i32], entries: &dyn Array, bytes: &mut [u32]) {
    let lists = offsets.windows(2);
    let width = entries.data_type().primitive_width();
    let each = width.unwrap_or(size_of::<u128>()) as u32;
    let own = |ends: &[i32]| each.saturating_mul((ends[1] - ends[0]) as u32);
    add(bytes, lists.clone().map(own));
    if width.is_none() {
        let at = |offset: i32| (offset - offsets[0]) as usize;
        let mut inner = vec![0; at(offsets[offsets.len() - 1])];
        add_bytes(&entries.slice(offsets[0] as usize, inner.len()), &mut inner);
        let within = |ends: &[i32]| inner[at(ends[0])..at(ends[1])].iter().copied();
        add(
            bytes,
            lists.map(|ends| within(ends).fold(0, u32::saturating_add)),
        );
    }
}

fn add(bytes: &mut [u32], more: impl Iterator<Item = u32>) {
    for (bytes, more) in bytes.iter_mut().zip(more) {
        *bytes = bytes.saturating_add(more);
    }
}
