//! Deciding, again and again, whether a thread's table is worth its cost.
//!
//! A table that holds all groups is kept to the end. One that fills up is evicted to the pages, and
//! used again if it absorbed enough rows, as it does for hot or clustered keys. If not, rows go
//! straight to the pages for a while, and then the table gets another try.

/// The first size at which a table is judged. A smaller one has seen too few repeats to tell.
const FIRST_LOOK: usize = 1 << 14;

/// Folding a row and paging a state cost about as much as paging this many rows.
const ROWS_PER_STATE: usize = 3;

/// The longest pause. A failed try then costs about a hundredth of the time.
const MAX_PAUSE: usize = 1 << 22;

#[derive(Default)]
pub(super) struct Pace {
    /// Rows to page before the next try, and the length of the last pause.
    pause: usize,
    last_pause: usize,
    /// Rows folded since the table was empty.
    rows: usize,
    /// The rows and groups at the last look.
    looked: (usize, usize),
    /// The share of rows that made a new group between the last two looks.
    novelty: f64,
}

impl Pace {
    pub fn uses_table(&self) -> bool {
        self.pause == 0
    }

    pub fn paged(&mut self, rows: usize) {
        self.pause = self.pause.saturating_sub(rows);
    }

    /// Told of a batch that left the table with `groups`, filling `fullness` of its allowance.
    /// Returns whether to evict it.
    pub fn folded(&mut self, rows: usize, groups: usize, fullness: f64) -> bool {
        self.rows += rows;
        let absorbs = self.rows >= ROWS_PER_STATE * groups;
        if fullness < 1.0 && !self.is_futile(groups, fullness, absorbs) {
            return false;
        }
        let pause = match absorbs {
            true => 0,
            false => (4 * self.last_pause).max(8 * self.rows).min(MAX_PAUSE),
        };
        *self = Self {
            pause,
            last_pause: pause,
            ..Self::default()
        };
        true
    }

    /// Whether growing the table will not help. It looks each time the groups have doubled.
    fn is_futile(&mut self, groups: usize, fullness: f64, absorbs: bool) -> bool {
        let (rows_before, groups_before) = self.looked;
        if groups < FIRST_LOOK.max(2 * groups_before) {
            return false;
        }
        self.looked = (self.rows, groups);
        let novelty = (groups - groups_before) as f64 / (self.rows - rows_before) as f64;
        let novelty_before = std::mem::replace(&mut self.novelty, novelty);
        if absorbs {
            // The table lives on hot or clustered keys. If new ones come as fast as when it was
            // half as large, a small table that stays in the cache does as well.
            return groups_before > 0 && novelty > 0.97 * novelty_before;
        }
        // With `n` equally likely keys, a table of `g` groups finds `g / n` of its rows, which
        // gives away `n` long before the table is full.
        let share_seen = (1.0 - novelty) * 2.0 * groups as f64 / (groups + groups_before) as f64;
        fullness > share_seen
    }
}
