//! An aggregate of the `fold` crate, as it appears in a DataFusion plan.

use std::sync::LazyLock;

use arrow::array::new_empty_array;
use arrow::datatypes::DataType;
use datafusion_common::{Result, ScalarValue, internal_err};
use datafusion_expr::function::AccumulatorArgs;
use datafusion_expr::utils::AggregateOrderSensitivity;
use datafusion_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Signature, TypeSignature, Volatility,
};
use keyfold_fold::Aggregate;

/// The function of every `Expr::AggregateFunction`, and of every aggregate over a window.
///
/// Its arguments are `aggregate.inputs()`, already cast. `DISTINCT` and `WITHIN GROUP` are inside
/// the aggregate; only `FILTER` is in the call. It has no accumulator: the engine folds it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FoldFunction {
    pub aggregate: Aggregate,
}

impl FoldFunction {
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
        static ANY: LazyLock<Signature> = LazyLock::new(|| {
            let forms = vec![TypeSignature::Nullary, TypeSignature::VariadicAny];
            Signature::one_of(forms, Volatility::Immutable)
        });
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
