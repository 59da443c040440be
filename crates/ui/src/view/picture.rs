//! Lays a plan out as boxes and arrows. Rows flow down, and an arrow is as wide as its bytes.

use std::collections::HashMap;

use keyfold_insight::Profile;
use keyfold_insight::units::{bytes, counted, ratio};

use super::card::{anchor, brief, title};

const BOX_WIDTH: f64 = 300.0;
const BOX_HEIGHT: f64 = 74.0;
const COLUMN: f64 = BOX_WIDTH + 24.0;
const ROW: f64 = BOX_HEIGHT + 52.0;
const MARGIN: f64 = 4.0;

const THINNEST: f64 = 1.5;
const THICKEST: f64 = 26.0;

/// Of a larger plan, the steps nearest the result are drawn.
const MOST_BOXES: usize = 120;

/// The letters that fit a box's lines.
const TITLE_LETTERS: usize = 30;
const DETAIL_LETTERS: usize = 40;

pub(super) struct Picture {
    pub width: f64,
    pub height: f64,
    pub boxes: Vec<Node>,
    pub arrows: Vec<Arrow>,
    pub is_cut: bool,
}

pub(super) struct Node {
    pub x: f64,
    pub y: f64,
    pub anchor: String,
    pub title: String,
    pub detail: String,
    /// The title and the detail in full.
    pub tip: String,
    pub brief: String,
    pub is_hot: bool,
}

pub(super) struct Arrow {
    pub path: String,
    pub width: String,
    /// The tip, and then where its label starts.
    pub head: String,
    pub x: f64,
    pub y: f64,
    pub rows: String,
    pub bytes: String,
}

/// A step's column, and how far above the root it stands.
type Places = HashMap<usize, (f64, usize)>;

impl Picture {
    pub const BOX: (f64, f64) = (BOX_WIDTH, BOX_HEIGHT);

    pub fn new(profile: &Profile, root: usize) -> Self {
        let (mut places, mut columns) = (Places::new(), 0.0);
        place(profile, root, 0, &mut places, &mut columns);
        let top = places.values().map(|&(_, level)| level).max().unwrap_or(0);
        let corner = |step: &usize| {
            let (column, level) = places.get(step)?;
            Some((
                MARGIN + column * COLUMN,
                MARGIN + (top - level) as f64 * ROW,
            ))
        };
        let mut steps: Vec<usize> = places.keys().copied().collect();
        steps.sort_unstable();
        let size = |step: usize| profile.steps[step].figures.bytes_out.total;
        let largest = (0..profile.steps.len()).map(size).max().unwrap_or(0);

        let (mut boxes, mut arrows) = (Vec::new(), Vec::new());
        for (index, (x, y)) in steps.iter().filter_map(|step| Some((*step, corner(step)?))) {
            let step = &profile.steps[index];
            let (title, detail) = title(step);
            let shuffled = step.shuffles.iter().flat_map(|shuffle| &shuffle.heavy_keys);
            boxes.push(Node {
                x,
                y,
                anchor: anchor(profile, index),
                tip: format!("{title}\n{detail}").trim_end().to_owned(),
                title: cut(&title, TITLE_LETTERS),
                detail: cut(&detail, DETAIL_LETTERS),
                brief: brief(step),
                is_hot: step.heavy_keys.iter().chain(shuffled).any(|key| key.hot),
            });
            for (place, input) in step.inputs.iter().enumerate() {
                let Some(from) = corner(input) else { continue };
                let along = (place + 1) as f64 / (step.inputs.len() + 1) as f64;
                let ends = [
                    (from.0 + BOX_WIDTH / 2.0, from.1 + BOX_HEIGHT),
                    (x + BOX_WIDTH * along, y),
                ];
                let noun = if profile.origin.api.has_chunks() {
                    "chunk"
                } else {
                    "row"
                };
                let rows = counted(profile.steps[*input].figures.rows_out.total, noun);
                arrows.push(arrow(
                    ends,
                    ratio(size(*input), largest),
                    rows,
                    size(*input),
                ));
            }
        }
        Self {
            width: columns * COLUMN - (COLUMN - BOX_WIDTH) + 2.0 * MARGIN,
            height: top as f64 * ROW + BOX_HEIGHT + 2.0 * MARGIN,
            boxes,
            arrows,
            is_cut: places.len() >= MOST_BOXES,
        }
    }
}

/// Gives each step without inputs a column, and puts the others under the middle of theirs.
fn place(profile: &Profile, step: usize, level: usize, places: &mut Places, columns: &mut f64) {
    places.insert(step, (0.0, level));
    let first = *columns;
    for &input in &profile.steps[step].inputs {
        if !places.contains_key(&input) && places.len() < MOST_BOXES {
            place(profile, input, level + 1, places, columns);
        }
    }
    *columns = columns.max(first + 1.0);
    places.insert(step, (first.midpoint(*columns - 1.0), level));
}

fn arrow([(x0, y0), (x1, y1)]: [(f64, f64); 2], share: f64, rows: String, size: u64) -> Arrow {
    const HEAD: f64 = 10.0;
    let width = THINNEST + (THICKEST - THINNEST) * share;
    let (neck, wing) = (y1 - HEAD, width / 2.0 + 5.0);
    let middle = y0.midpoint(neck);
    // The label stands on the side that the arrow bends away from.
    let bends_right = x1 > x0 + 1.0;
    Arrow {
        path: format!("M{x0} {y0}C{x0} {middle} {x1} {middle} {x1} {neck}"),
        width: format!("{width:.1}"),
        head: format!("M{:.1} {neck}h{:.1}L{x1} {y1}z", x1 - wing, 2.0 * wing),
        x: if bends_right {
            x0 - BOX_WIDTH / 2.0 + 30.0
        } else {
            x0 + THICKEST
        },
        y: y0 + 22.0,
        rows,
        bytes: bytes(size),
    }
}

fn cut(text: &str, letters: usize) -> String {
    match text.char_indices().nth(letters) {
        Some(_) => text.chars().take(letters - 1).chain(['…']).collect(),
        None => text.to_owned(),
    }
}
