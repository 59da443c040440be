//! The check that a scalar subquery gave at most one row.

use arrow::array::AsArray;
use arrow::compute::max;
use arrow::datatypes::{DataType, Int64Type};
use datafusion_common::{Result, utils::take_function_args};
use datafusion_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use keyfold_types::{Error, ErrorKind};

/// Passes a value through, and fails if the count of rows beside it is above one.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct SingleRow(Signature);

impl SingleRow {
    pub fn function() -> ScalarUDF {
        Self(Signature::any(2, Volatility::Immutable)).into()
    }

    pub(crate) fn call(value: Expr, rows: Expr) -> Expr {
        Self::function().call(vec![value, rows])
    }
}

impl ScalarUDFImpl for SingleRow {
    fn name(&self) -> &str {
        "single_row"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let [value, _] = take_function_args(self.name(), arguments)?;
        Ok(value.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [value, rows] = take_function_args(self.name(), call.args)?;
        let rows = rows.into_array(call.number_rows)?;
        if rows.as_primitive_opt::<Int64Type>().and_then(max) > Some(1) {
            let message = "A subquery that is used as a value gave more than one row.";
            return Err(Error::new(
                ErrorKind::Execution,
                "SCALAR_SUBQUERY_TOO_MANY_ROWS",
                message,
            )
            .with_hint("Aggregate in the subquery, or give it LIMIT 1.")
            .into());
        }
        Ok(value)
    }
}
