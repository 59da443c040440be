//! The relations that have more to say than fits in a line of [`Relation`](crate::Relation).

use std::collections::BTreeMap;

use keyfold_types::{Error, Result, Schema};

use crate::{Expr, Literal, Plan, Real};

/// Options of a reader or a writer. Keys are in the case in which the user wrote them.
pub type Options = BTreeMap<String, String>;

/// Files to read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Read {
    /// `None` means `spark.sql.sources.default`.
    pub format: Option<String>,
    pub paths: Vec<String>,
    pub schema: Option<Schema>,
    pub options: Options,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Aggregate {
    pub input: Plan,
    /// May hold [`Expr::Ordinal`]s and aliases of `outputs`, or be one [`Expr::All`].
    pub keys: Vec<Expr>,
    /// Grouping sets, which [`rollup`] and [`cube`] also give. What a set names and `keys` does
    /// not is a further key.
    pub sets: Option<Vec<Vec<Expr>>>,
    /// Every column of the result, as in a `SELECT` list. `groupBy().agg()` puts its keys first.
    pub outputs: Vec<Expr>,
    pub having: Option<Expr>,
}

/// Every row is folded once for each set, so a query with more could not finish.
pub(crate) const MAX_GROUPING_SETS: usize = 1 << 16;

pub(crate) fn too_many_sets() -> Error {
    Error::unsupported(format_args!("more than {MAX_GROUPING_SETS} grouping sets"))
}

/// The grouping sets of a rollup: every prefix of `keys`, longest first.
pub fn rollup<T: Clone>(keys: &[T]) -> Result<Vec<Vec<T>>> {
    // The prefixes take room quadratic in the keys.
    check_keys_of_sets(keys.len())?;
    let lengths = (0..=keys.len()).rev();
    Ok(lengths.map(|length| keys[..length].to_vec()).collect())
}

/// `grouping_id()` has one bit for each key.
pub fn check_keys_of_sets(count: usize) -> Result<()> {
    if count <= i64::BITS as usize {
        return Ok(());
    }
    let message = "Grouping sets can have at most 64 keys.";
    Err(Error::analysis("GROUPING_SIZE_LIMIT_EXCEEDED", message).with_hint("Use fewer keys."))
}

/// The grouping sets of a cube: every subset of `keys`, in Spark's order.
pub fn cube<T: Clone>(keys: &[T]) -> Result<Vec<Vec<T>>> {
    if keys.len() > MAX_GROUPING_SETS.ilog2() as usize {
        return Err(too_many_sets());
    }
    let set = |omitted: usize| {
        let kept = (0..keys.len()).filter(|key| omitted >> (keys.len() - 1 - key) & 1 == 0);
        kept.map(|key| keys[key].clone()).collect()
    };
    Ok((0..1 << keys.len()).map(set).collect())
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pivot {
    pub input: Plan,
    /// `None` in SQL, which groups by every column that the pivot does not use.
    pub keys: Option<Vec<Expr>>,
    /// Several columns come as a call of `struct`, and so do their values.
    pub column: Expr,
    /// Constants, perhaps with an alias. None given means those in the data.
    pub values: Vec<Expr>,
    pub aggregates: Vec<Expr>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Unpivot {
    pub input: Plan,
    /// `None` means every column that is not in `values`.
    pub ids: Option<Vec<Expr>>,
    /// `None` means every column that is not in `ids`.
    pub values: Option<Vec<UnpivotValue>>,
    pub variable_name: String,
    /// One name, unless SQL unpivots several columns at once.
    pub value_names: Vec<String>,
    /// Whether rows whose values are all null stay. They do in the DataFrame API.
    pub include_nulls: bool,
}

/// What becomes one row of an unpivot.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct UnpivotValue {
    /// One for each of `value_names`.
    pub columns: Vec<Expr>,
    /// `None` means the names of the columns, joined by `_`.
    pub label: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Join {
    pub left: Plan,
    pub right: Plan,
    pub join_type: JoinType,
    pub condition: JoinCondition,
    /// Whether `right` sees the columns of `left`.
    pub lateral: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum JoinType {
    Inner,
    Cross,
    Left,
    Right,
    Full,
    Semi,
    Anti,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum JoinCondition {
    None,
    On(Expr),
    Using(Vec<String>),
    Natural,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SetOperation {
    pub left: Plan,
    pub right: Plan,
    pub operator: SetOperator,
    /// Whether duplicates stay.
    pub all: bool,
    pub by_name: bool,
    pub allow_missing_columns: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SetOperator {
    Union,
    Intersect,
    Except,
}

/// Keeps the rows whose random draw falls from `lower` up to `upper`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sample {
    pub input: Plan,
    pub lower: Real,
    pub upper: Real,
    pub with_replacement: bool,
    pub seed: Option<i64>,
    /// Sort each partition first, so that the parts of a `randomSplit` never overlap.
    pub deterministic_order: bool,
}

/// `DataFrame.na`. No columns means all of them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Missing {
    /// One value for all columns, or one for each.
    Fill {
        columns: Vec<String>,
        values: Vec<Literal>,
    },
    Drop {
        columns: Vec<String>,
        min_non_nulls: Option<i32>,
    },
    Replace {
        columns: Vec<String>,
        replacements: Vec<(Literal, Literal)>,
    },
}

/// `DataFrame.stat`, `describe` and `summary`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Statistic {
    Describe {
        columns: Vec<String>,
    },
    Summary {
        statistics: Vec<String>,
    },
    Crosstab {
        rows: String,
        columns: String,
    },
    Covariance {
        left: String,
        right: String,
    },
    /// Pearson's.
    Correlation {
        left: String,
        right: String,
    },
    ApproxQuantile {
        columns: Vec<String>,
        probabilities: Vec<Real>,
        relative_error: Real,
    },
    FrequentItems {
        columns: Vec<String>,
        support: Option<Real>,
    },
    SampleBy {
        column: Expr,
        fractions: Vec<(Literal, Real)>,
        seed: Option<i64>,
    },
}
