//! The node behind `repartition`, `coalesce`, `sortWithinPartitions` and `tail`.
//!
//! DataFusion's optimiser drops its own repartitions and inner sorts as useless. A job can observe
//! these, in the files that it writes for one, so they have a node that it leaves alone.

use std::collections::HashSet;
use std::fmt;

use datafusion_common::{DFSchemaRef, Result};
use datafusion_expr::{Expr, LogicalPlan, SortExpr, UserDefinedLogicalNodeCore};
use itertools::Itertools;

use super::{node_of_one_input, only_input};

/// Passes on its input's columns, with the rows laid out as the job asked.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub struct Arrange {
    pub input: LogicalPlan,
    pub arrangement: Arrangement,
}

/// A count of `None` leaves the number of partitions to the engine.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub enum Arrangement {
    /// Exactly this many partitions, of about equal size.
    RoundRobin(Option<usize>),
    /// Equal keys share a partition.
    Hash(Vec<Expr>, Option<usize>),
    /// The key is an `INT` that names the partition, modulo their number. A null names the first.
    ById(Expr, usize),
    /// Each partition holds one range of the keys.
    Range(Vec<SortExpr>, Option<usize>),
    /// At most this many partitions. A sorted input stays sorted.
    Coalesce(usize),
    /// Each partition is sorted by itself.
    SortPartitions(Vec<SortExpr>),
    /// Only this many rows from the end of the input, in its order.
    Tail(usize),
}

impl Arrangement {
    pub(crate) fn keys(&self) -> Vec<&Expr> {
        match self {
            Self::Hash(keys, _) => keys.iter().collect(),
            Self::ById(id, _) => vec![id],
            Self::Range(keys, _) | Self::SortPartitions(keys) => {
                keys.iter().map(|key| &key.expr).collect()
            }
            Self::RoundRobin(_) | Self::Coalesce(_) | Self::Tail(_) => Vec::new(),
        }
    }

    fn with_keys(&self, keys: Vec<Expr>) -> Self {
        let reorder = |old: &[SortExpr], new: Vec<Expr>| {
            let pairs = old.iter().zip(new);
            pairs.map(|(old, new)| old.with_expr(new)).collect()
        };
        match self {
            Self::Hash(_, count) => Self::Hash(keys, *count),
            Self::ById(old, count) => {
                let id = keys.into_iter().next();
                Self::ById(id.unwrap_or_else(|| old.clone()), *count)
            }
            Self::Range(old, count) => Self::Range(reorder(old, keys), *count),
            Self::SortPartitions(old) => Self::SortPartitions(reorder(old, keys)),
            Self::RoundRobin(_) | Self::Coalesce(_) | Self::Tail(_) => self.clone(),
        }
    }
}

impl fmt::Display for Arrangement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let into = |count: &Option<usize>| count.map_or(String::new(), |n| format!(" into {n}"));
        match self {
            Self::RoundRobin(count) => write!(f, "round-robin{}", into(count)),
            Self::Hash(keys, count) => {
                write!(f, "hash [{}]{}", keys.iter().format(", "), into(count))
            }
            Self::ById(id, count) => write!(f, "by id {id} into {count}"),
            Self::Range(keys, count) => {
                write!(f, "range [{}]{}", keys.iter().format(", "), into(count))
            }
            Self::Coalesce(count) => write!(f, "coalesce into {count}"),
            Self::SortPartitions(keys) => {
                write!(f, "sort partitions [{}]", keys.iter().format(", "))
            }
            Self::Tail(rows) => write!(f, "last {rows} rows"),
        }
    }
}

impl UserDefinedLogicalNodeCore for Arrange {
    node_of_one_input!("Arrange");

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        self.arrangement.keys().into_iter().cloned().collect()
    }

    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        match self.arrangement {
            Arrangement::Tail(_) => self
                .schema()
                .fields()
                .iter()
                .map(|field| field.name().clone())
                .collect(),
            _ => HashSet::new(),
        }
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Arrange: {}", self.arrangement)
    }

    fn with_exprs_and_inputs(&self, exprs: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        let input = only_input(inputs)?;
        let keys = exprs.into_iter().map(Expr::unalias).collect();
        Ok(Self {
            input,
            arrangement: self.arrangement.with_keys(keys),
        })
    }

    fn necessary_children_exprs(&self, output_columns: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![output_columns.to_vec()])
    }
}
