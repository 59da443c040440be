//! An aggregate of the `fold` crate, as it appears in a DataFusion plan.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use arrow::array::new_empty_array;
use arrow::datatypes::DataType;
use datafusion_common::{Result, ScalarValue, internal_err};
use datafusion_expr::function::AccumulatorArgs;
use datafusion_expr::utils::AggregateOrderSensitivity;
use datafusion_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility};
use keyfold_fold::{Aggregate, Call};
use keyfold_functions::any_arguments;

/// The function of every `Expr::AggregateFunction`, and of every aggregate over a window.
///
/// Its arguments are `aggregate.inputs()`, already cast. `DISTINCT` and `WITHIN GROUP` are inside
/// the aggregate; only `FILTER` is in the call. It has no accumulator: the engine folds it.
#[derive(Clone, Debug)]
pub struct FoldFunction {
    pub aggregate: Aggregate,
    /// What it was bound from, and then which halves were taken in turn. From these another machine
    /// makes it again.
    pub call: Arc<Call>,
    pub halves: Vec<Half>,
}

/// One of [`Aggregate::halves`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Half {
    /// Gives the state of its rows.
    First,
    /// Merges states and finishes them.
    Second,
}

impl PartialEq for FoldFunction {
    fn eq(&self, other: &Self) -> bool {
        self.aggregate == other.aggregate
    }
}

impl Eq for FoldFunction {}

impl Hash for FoldFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.aggregate.hash(state);
    }
}

impl FoldFunction {
    pub fn bind(call: Call) -> keyfold_types::Result<Self> {
        Ok(Self {
            aggregate: keyfold_fold::bind(&call)?,
            call: Arc::new(call),
            halves: Vec::new(),
        })
    }

    /// `None` unless the aggregate is mergeable.
    pub fn half(&self, half: Half) -> Option<Self> {
        let (first, second) = self.aggregate.halves()?;
        Some(Self {
            aggregate: if half == Half::First { first } else { second },
            call: self.call.clone(),
            halves: [&self.halves[..], &[half]].concat(),
        })
    }

    /// The fold behind a function of a resolved plan.
    pub fn of(function: &AggregateUDF) -> Option<&Self> {
        function.inner().downcast_ref()
    }
}

impl AggregateUDFImpl for FoldFunction {
    /// Never the name of a function that DataFusion's optimiser believes it understands.
    fn name(&self) -> &str {
        "fold"
    }

    fn signature(&self) -> &Signature {
        static ANY: LazyLock<Signature> = LazyLock::new(|| any_arguments(Volatility::Immutable));
        &ANY
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.aggregate.data_type().clone())
    }

    fn is_nullable(&self) -> bool {
        self.aggregate.nullable()
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        internal_err!(
            "{} reached DataFusion's aggregation",
            self.aggregate.title()
        )
    }

    /// The result over no rows.
    fn default_value(&self, _: &DataType) -> Result<ScalarValue> {
        let inputs = self.aggregate.inputs().iter();
        let inputs: Vec<_> = inputs
            .map(|input| new_empty_array(&input.data_type))
            .collect();
        let result = self
            .aggregate
            .over_frames(&inputs, None, 0, std::slice::from_ref(&(0..0)))?;
        ScalarValue::try_from_array(&result, 0)
    }
}
