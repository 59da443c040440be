//! An expression together with what Spark knows about it.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{DFSchema, ScalarValue};
use datafusion_expr::execution_props::ExecutionProps;
use datafusion_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion_expr::{ColumnarValue, Expr};
use keyfold_types::{DataType, Result, Semantics};

use crate::text::{Style, to_text};

/// `expr` gives arrays of `data_type.to_arrow()`.
#[derive(Clone, Debug)]
pub struct Typed {
    pub expr: Expr,
    pub data_type: DataType,
    pub nullable: bool,
    /// What Spark calls a column that holds this expression, such as `(a + 1)`.
    pub name: String,
}

impl Typed {
    pub fn new(expr: Expr, data_type: DataType, nullable: bool, name: impl Into<String>) -> Self {
        Self {
            expr,
            data_type,
            nullable,
            name: name.into(),
        }
    }

    /// A constant, named as Spark names it. `value` has the Arrow type of `data_type`.
    pub fn literal(value: ScalarValue, data_type: DataType, semantics: &Semantics) -> Self {
        let name =
            literal_name(&value, &data_type, semantics).unwrap_or_else(|_| value.to_string());
        Self::of(value, data_type, name)
    }

    fn of(value: ScalarValue, data_type: DataType, name: impl Into<String>) -> Self {
        let nullable = value.is_null();
        Self::new(Expr::Literal(value, None), data_type, nullable, name)
    }

    pub fn null(data_type: DataType) -> Self {
        let value = ScalarValue::try_new_null(&data_type.to_arrow()).unwrap_or(ScalarValue::Null);
        Self::of(value, data_type, "NULL")
    }

    pub fn boolean(value: bool) -> Self {
        Self::of(value.into(), DataType::Boolean, value.to_string())
    }

    pub fn int(value: i32) -> Self {
        Self::of(value.into(), DataType::Integer, value.to_string())
    }

    pub fn long(value: i64) -> Self {
        Self::of(value.into(), DataType::Long, value.to_string())
    }

    pub fn double(value: f64) -> Self {
        let mut name = String::new();
        crate::text::write_double(value, &mut name);
        Self::of(value.into(), DataType::Double, name)
    }

    pub fn string(value: &str) -> Self {
        Self::of(
            ScalarValue::Utf8View(Some(value.into())),
            DataType::String,
            value,
        )
    }

    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// The value, if it depends on no row and on no chance.
    pub fn constant(&self) -> Result<Option<ScalarValue>> {
        if let Some(value) = self.as_literal() {
            return Ok(Some(value.clone()));
        }
        let varies = |expr: &Expr| {
            Ok(expr.is_volatile_node()
                || matches!(
                    expr,
                    Expr::Column(_)
                        | Expr::OuterReferenceColumn(..)
                        | Expr::Placeholder(_)
                        | Expr::AggregateFunction(_)
                        | Expr::WindowFunction(_)
                        | Expr::ScalarSubquery(_)
                        | Expr::Exists(_)
                        | Expr::InSubquery(_)
                ))
        };
        if self.expr.exists(varies)? {
            return Ok(None);
        }
        let schema = DFSchema::empty();
        // Planning fails for a lambda's variable outside its lambda, which is no constant either.
        let Ok(physical) = datafusion_physical_expr::create_physical_expr(
            &with_clock(self.expr.clone())?,
            &schema,
            &ExecutionProps::new(),
            &PhysicalPlanningContext::default(),
        ) else {
            return Ok(None);
        };
        let one_row = RecordBatchOptions::new().with_row_count(Some(1));
        let batch =
            RecordBatch::try_new_with_options(Arc::clone(schema.inner()), vec![], &one_row)?;
        Ok(Some(match physical.evaluate(&batch)? {
            ColumnarValue::Scalar(value) => value,
            ColumnarValue::Array(array) => ScalarValue::try_from_array(&array, 0)?,
        }))
    }

    /// The value, if this is a constant integer that is not null.
    pub fn constant_integer(&self) -> Result<Option<i64>> {
        Ok(self.constant()?.as_ref().and_then(integer))
    }

    /// The value, if this is a constant string that is not null.
    pub fn constant_string(&self) -> Result<Option<String>> {
        Ok(self
            .constant()?
            .and_then(|value| Some(value.try_as_str()??.to_owned())))
    }

    pub(crate) fn as_literal(&self) -> Option<&ScalarValue> {
        match &self.expr {
            Expr::Literal(value, _) => Some(value),
            _ => None,
        }
    }

    pub(crate) fn literal_integer(&self) -> Option<i64> {
        self.as_literal().and_then(integer)
    }

    /// Whether evaluating it costs nothing and cannot fail.
    pub(crate) fn is_trivial(&self) -> bool {
        matches!(
            self.expr,
            Expr::Literal(..) | Expr::Column(_) | Expr::LambdaVariable(_)
        )
    }
}

fn integer(value: &ScalarValue) -> Option<i64> {
    match *value {
        ScalarValue::Int8(value) => value.map(Into::into),
        ScalarValue::Int16(value) => value.map(Into::into),
        ScalarValue::Int32(value) => value.map(Into::into),
        ScalarValue::Int64(value) => value,
        _ => None,
    }
}

/// Replaces `current_timestamp` by the time now, as the optimiser would.
fn with_clock(expr: Expr) -> Result<Expr> {
    let context = SimplifyContext::builder().with_current_time().build();
    let replace = |expr: Expr| {
        if let Expr::ScalarFunction(call) = &expr
            && call.args.is_empty()
            && let ExprSimplifyResult::Simplified(value) = call.func.simplify(vec![], &context)?
        {
            return Ok(Transformed::yes(value));
        }
        Ok(Transformed::no(expr))
    };
    Ok(expr.transform_up(replace)?.data)
}

fn literal_name(
    value: &ScalarValue,
    data_type: &DataType,
    semantics: &Semantics,
) -> Result<String> {
    if value.is_null() {
        return Ok("NULL".into());
    }
    let array = value.to_array()?;
    let nested = |array: &arrow::array::ArrayRef, index, data_type: &DataType| {
        let name = literal_name(
            &ScalarValue::try_from_array(array, index)?,
            data_type,
            semantics,
        )?;
        Ok(if *data_type == DataType::String {
            format!("'{name}'")
        } else {
            name
        })
    };
    if let DataType::Array { element, .. } = data_type {
        let elements = crate::kernel::Lists::of(&array).elements;
        let names = (0..elements.len()).map(|index| nested(&elements, index, element));
        return Ok(format!(
            "ARRAY({})",
            names.collect::<Result<Vec<_>>>()?.join(", ")
        ));
    }
    let style = match data_type {
        DataType::Decimal(..) => Style::LegacyCast,
        _ => Style::Show,
    };
    let texts = to_text(&array, data_type, style, semantics)?;
    let text = texts.value(0);
    Ok(match data_type {
        DataType::Date | DataType::Timestamp | DataType::TimestampNtz => {
            format!("{} '{text}'", data_type.sql())
        }
        DataType::CalendarInterval => format!("INTERVAL '{text}'"),
        DataType::Binary => format!("X'{}'", text.replace(['[', ' ', ']'], "")),
        _ => text.to_owned(),
    })
}
