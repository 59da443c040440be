//! The functions by which machines agree on ranges of a sort's keys.

use std::sync::{Arc, LazyLock};

use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};
use itertools::Itertools;
use keyfold_operators::sort::{ranges_of, sortable_bytes};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// Its arguments are the keys.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct RangeFunction {
    /// Whether each key descends, and has its nulls first.
    pub order: Vec<(bool, bool)>,
    /// Without these, it gives bytes that compare as the keys do. With them, which are such bytes
    /// in ascending order, it gives how many lie before the keys.
    pub bounds: Option<Vec<ByteBuf>>,
}

impl ScalarUDFImpl for RangeFunction {
    fn name(&self) -> &str {
        "range_of"
    }

    fn signature(&self) -> &Signature {
        static ANY: LazyLock<Signature> =
            LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));
        &ANY
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(match self.bounds {
            Some(_) => DataType::Int32,
            None => DataType::Binary,
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let keys = call.args.iter().map(|key| key.to_array(call.number_rows));
        let order = self.order.iter().map(|key| SortOptions::new(key.0, key.1));
        let bytes = sortable_bytes(&keys.collect::<Result<Vec<_>>>()?, &order.collect_vec())?;
        Ok(ColumnarValue::Array(match &self.bounds {
            Some(bounds) => {
                let bounds = bounds.iter().map(|bound| bound.as_slice()).collect_vec();
                Arc::new(ranges_of(&bytes, &bounds))
            }
            None => Arc::new(bytes),
        }))
    }
}
