//! A part of an expression as one opaque call of the columns and lambda variables that it reads.
//!
//! DataFusion types a `CASE` or a lambda twice for each one around it, so a nest of them plans in
//! exponential time. It does not look inside a call. Unlike a column, a call can read a lambda's
//! variable or both sides of a join, and runs only for the rows that reach it.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{DFSchema, Result};
use datafusion_expr::execution_props::ExecutionProps;
use datafusion_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, ident,
};
use datafusion_physical_expr::{PhysicalExprRef, create_physical_expr};
use foldhash::quality::FixedState;

use crate::{Typed, any_arguments};

/// The function of a sealed part.
#[derive(Debug)]
pub struct Sealed {
    /// It reads the arguments as the columns `0`, `1` and so on.
    pub body: Expr,
    pub result: DataType,
    digest: u64,
    signature: Signature,
    planned: OnceLock<(PhysicalExprRef, SchemaRef)>,
}

/// The same value as one call. The parts that `stay_outside` become arguments too.
pub fn seal(value: Typed, stay_outside: &dyn Fn(&Expr) -> bool) -> keyfold_types::Result<Typed> {
    let mut arguments = Vec::new();
    let body = with_arguments(value.expr, &[], stay_outside, &mut arguments)?.data;
    let function = ScalarUDF::from(Sealed::new(body, value.data_type.to_arrow()));
    Ok(Typed {
        expr: function.call(arguments),
        ..value
    })
}

/// `bound` names the variables of the lambdas that are themselves being sealed.
fn with_arguments(
    part: Expr,
    bound: &[String],
    stay_outside: &dyn Fn(&Expr) -> bool,
    arguments: &mut Vec<Expr>,
) -> Result<Transformed<Expr>> {
    let is_argument = match &part {
        Expr::Column(_) => true,
        Expr::LambdaVariable(variable) => !bound.contains(&variable.name),
        other => stay_outside(other),
    };
    if is_argument {
        let known = arguments.iter().position(|known| *known == part);
        let position = known.unwrap_or(arguments.len());
        arguments.extend(known.is_none().then_some(part));
        return Ok(Transformed::yes(ident(position.to_string())));
    }
    let bound = match &part {
        Expr::Lambda(lambda) => &[bound, &lambda.params].concat(),
        _ => bound,
    };
    part.map_children(|child| with_arguments(child, bound, stay_outside, arguments))
}

impl Sealed {
    pub fn new(body: Expr, result: DataType) -> Self {
        let volatility = match body.is_volatile() {
            true => Volatility::Volatile,
            false => Volatility::Immutable,
        };
        Self {
            digest: FixedState::default().hash_one(&body),
            signature: any_arguments(volatility),
            planned: OnceLock::new(),
            body,
            result,
        }
    }

    /// Planned at the first call, which tells the types of the arguments.
    fn planned_for(&self, arguments: &[ArrayRef]) -> Result<&(PhysicalExprRef, SchemaRef)> {
        if let Some(planned) = self.planned.get() {
            return Ok(planned);
        }
        let field = |(position, argument): (usize, &ArrayRef)| {
            Field::new(position.to_string(), argument.data_type().clone(), true)
        };
        let fields: Vec<_> = arguments.iter().enumerate().map(field).collect();
        let schema = Arc::new(Schema::new(fields));
        let body = create_physical_expr(
            &self.body,
            &DFSchema::try_from(schema.clone())?,
            &ExecutionProps::new(),
            &PhysicalPlanningContext::default(),
        )?;
        Ok(self.planned.get_or_init(|| (body, schema)))
    }
}

impl PartialEq for Sealed {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest && self.body == other.body
    }
}

impl Eq for Sealed {}

impl Hash for Sealed {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.digest);
    }
}

impl ScalarUDFImpl for Sealed {
    fn name(&self) -> &str {
        "nested"
    }

    /// DataFusion tells columns apart by this text.
    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        let names = arguments.iter().map(|it| it.schema_name().to_string());
        let names = names.collect::<Vec<_>>().join(", ");
        Ok(format!("nested_{:x}({names})", self.digest))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let rows = call.number_rows;
        let arguments = call.args.into_iter().map(|it| it.into_array(rows));
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        let (body, schema) = self.planned_for(&arguments)?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(schema.clone(), arguments, &options)?;
        Ok(body.evaluate(&batch)?.into_array(rows)?.into())
    }
}
