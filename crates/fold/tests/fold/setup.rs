//! Running a fold, and holding it to the oracle.
//!
//! The fold's threads take turns on the test's one, so a run repeats exactly.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use keyfold_fold::{Finished, Finisher, Folder, Measure, Memory, Query};
use keyfold_types::Result;

use crate::calls::Spec;
use crate::data::Table;
use crate::disk::{Operation, TestDisk};
use crate::oracle::{agrees, expected};
use crate::value::{Value, values_of};

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub threads: usize,
    pub batch_rows: usize,
    pub budget: usize,
}

/// Nothing spills, and a batch is larger than a fold takes at once.
pub const AMPLE: Setup = Setup {
    threads: 1,
    batch_rows: 20_000,
    budget: 1 << 30,
};

/// Tables hold some thousand groups, and pages stay in memory for a while.
pub const MODEST: Setup = Setup {
    threads: 4,
    batch_rows: 333,
    budget: 8 << 20,
};

/// Tables hold some hundred groups, every page spills, and 16 KiB of values make a whale.
pub const TIGHT: Setup = Setup {
    threads: 2,
    batch_rows: 1000,
    budget: 48 << 10,
};

pub const SETUPS: [Setup; 3] = [AMPLE, MODEST, TIGHT];

/// The results of each key.
pub type Groups = BTreeMap<Vec<Value>, Vec<Value>>;

/// A fold's result, and what it took.
#[derive(Default)]
pub struct Outcome {
    pub groups: Groups,
    /// Lists that came in pieces.
    pub whales: usize,
    /// Files made before the exchange, and writes to them.
    pub files: usize,
    pub writes: usize,
    /// Files made after it, to partition a unit anew.
    pub splits: usize,
    pub peak: usize,
}

pub struct Case<'a> {
    table: &'a Table,
    specs: &'a [Spec],
    pub query: Query,
}

impl<'a> Case<'a> {
    pub fn new(table: &'a Table, keys: &[&str], specs: &'a [Spec]) -> Self {
        let measure = |spec: &Spec| {
            let (aggregate, inputs) = spec.bind(table);
            Measure {
                aggregate,
                inputs,
                filter: spec.filter.map(|name| table.position(name)),
            }
        };
        let query = Query {
            columns: table.series.iter().map(|s| s.column.clone()).collect(),
            keys: keys.iter().map(|key| table.position(key)).collect(),
            measures: specs.iter().map(measure).collect(),
            enough_groups: None,
        };
        Self {
            table,
            specs,
            query,
        }
    }

    /// Requires the oracle's answer under each setup.
    pub fn check<const N: usize>(&self, setups: [Setup; N]) -> [Outcome; N] {
        let expected = self.expected();
        setups.map(|setup| {
            let outcome = self.run(setup, &TestDisk::default()).unwrap();
            self.compare(&expected, &outcome.groups, setup);
            outcome
        })
    }

    fn expected(&self) -> Groups {
        let mut rows_of: BTreeMap<Vec<Value>, Vec<usize>> = BTreeMap::new();
        if self.query.keys.is_empty() {
            rows_of.insert(Vec::new(), Vec::new());
        }
        for row in 0..self.table.rows {
            let value = |&key: &usize| self.table.series[key].values[row].clone();
            let key = self.query.keys.iter().map(value).collect();
            rows_of.entry(key).or_default().push(row);
        }
        let group = |(key, rows): (_, Vec<usize>)| {
            let result = |spec| expected(spec, self.table, rows.iter().copied());
            (key, self.specs.iter().map(result).collect())
        };
        rows_of.into_iter().map(group).collect()
    }

    fn compare(&self, expected: &Groups, found: &Groups, setup: Setup) {
        for (key, expected) in expected {
            let found = found.get(key);
            let found = found.unwrap_or_else(|| panic!("{key:?} is missing under {setup:?}"));
            for ((spec, expected), found) in self.specs.iter().zip(expected).zip(found) {
                assert!(
                    agrees(spec, expected, found),
                    "{spec:?}\nof {key:?} under {setup:?}\nshould be {:.600}\nbut is    {:.600}",
                    format!("{expected:?}"),
                    format!("{found:?}"),
                );
            }
        }
        assert_eq!(found.len(), expected.len(), "groups under {setup:?}");
    }

    /// However it ends, the fold must leave no memory claimed and no file open.
    pub fn run(&self, setup: Setup, disk: &TestDisk) -> Result<Outcome> {
        let memory = Memory::new(setup.budget, Arc::new(disk.clone()));
        let outcome = self.start(setup, &memory).and_then(|finishers| {
            let mut outcome = Outcome {
                files: disk.count(Operation::Create),
                writes: disk.count(Operation::Write),
                ..Outcome::default()
            };
            let mut finishers = VecDeque::from(finishers);
            while let Some(mut finisher) = finishers.pop_front() {
                if let Some(finished) = finisher.next() {
                    self.read(finished?, &mut outcome)?;
                    finishers.push_back(finisher);
                }
            }
            outcome.splits = disk.count(Operation::Create) - outcome.files;
            outcome.peak = memory.peak();
            Ok(outcome)
        });
        assert_eq!((memory.used(), disk.open_files()), (0, 0), "left behind");
        outcome
    }

    /// Takes the fold through the exchange. Each thread has a stretch of the rows.
    pub fn start(&self, setup: Setup, memory: &Arc<Memory>) -> Result<Vec<Finisher>> {
        let mut folders = Folder::for_query(&self.query, memory, setup.threads)?;
        let stretch = self.table.rows.div_ceil(setup.threads);
        for offset in (0..stretch).step_by(setup.batch_rows) {
            // The last thread goes first, so that the order of arrival is not that of the rows.
            for (thread, folder) in folders.iter_mut().enumerate().rev() {
                let end = thread * stretch + stretch.min(offset + setup.batch_rows);
                let rows = thread * stretch + offset..end.min(self.table.rows);
                if !rows.is_empty() && !folder.has_enough() {
                    let series = self.table.series.iter();
                    let columns: Vec<_> = series.map(|s| s.batch(rows.clone())).collect();
                    folder.push(&columns, rows.len())?;
                }
            }
        }
        Folder::finish_here(folders)
    }

    fn read(&self, finished: Finished, outcome: &mut Outcome) -> Result<()> {
        let Query { keys, measures, .. } = &self.query;
        let types = (keys.iter().map(|&key| &self.query.columns[key].data_type))
            .chain(measures.iter().map(|measure| measure.aggregate.data_type()));
        let found = finished.columns.iter().map(|column| column.data_type());
        assert_eq!(Vec::from_iter(found), Vec::from_iter(types));

        let mut columns: Vec<Vec<Value>> = finished.columns.iter().map(values_of).collect();
        for (column, whale) in &finished.whales {
            let mut items = Vec::new();
            for piece in whale.values() {
                items.extend(values_of(&piece?));
            }
            columns[*column] = vec![Value::List(items)];
            outcome.whales += 1;
        }
        assert!(columns.iter().all(|column| column.len() == finished.rows));
        for row in 0..finished.rows {
            let mut key: Vec<Value> = columns.iter().map(|column| column[row].clone()).collect();
            let results = key.split_off(keys.len());
            let earlier = outcome.groups.insert(key, results);
            assert!(earlier.is_none(), "a key has two groups");
        }
        Ok(())
    }
}
