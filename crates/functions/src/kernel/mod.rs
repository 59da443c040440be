//! Runs a function's kernel inside DataFusion.
//!
//! A kernel is a plain function from [`Args`] to an array. A bound call is nothing but that
//! function's name, the types and the settings, so equal calls compare equal, and a call can be
//! rebuilt on another machine.

mod args;
mod column;
mod nested;
mod recipe;

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use arrow::array::{ArrayRef, new_empty_array};
use arrow::datatypes::{DataType as ArrowType, Field, FieldRef};
use datafusion_common::ScalarValue;
use datafusion_expr::expr::HigherOrderFunction;
use datafusion_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion_expr::{
    ColumnarValue, Expr, HigherOrderFunctionArgs, HigherOrderReturnFieldArgs, HigherOrderSignature,
    HigherOrderUDF, HigherOrderUDFImpl, LambdaArgument, LambdaParametersProgress,
    ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature, ValueOrLambda,
    Volatility,
};
use keyfold_types::{DataType, Error, MAX_DECIMAL_PRECISION, Result, Semantics};

pub(crate) use args::{Args, Fill};
pub(crate) use column::{Blobs, Texts, Values, integers, narrowed, primitive, with_nulls};
pub(crate) use nested::{
    Gathered, Keys, Lists, Pick, Sought, make_lists, make_struct_array, pairs, picked, taken,
};
pub use recipe::Recipe;

use crate::CastMode;
use crate::registry::{Function, Nulls, Varies};
use crate::text::Zone;

type FusionResult<T> = datafusion_common::Result<T>;

#[derive(Debug)]
pub(crate) struct Kernel {
    function: &'static Function,
    types: Vec<DataType>,
    result: DataType,
    mode: CastMode,
    semantics: Semantics,
    zone: Zone,
    arrow_result: ArrowType,
    signature: Signature,
    /// Numbers the rows where the plan gives no row id.
    rows_seen: AtomicI64,
}

impl Kernel {
    pub fn new(
        function: &'static Function,
        types: Vec<DataType>,
        result: DataType,
        mode: CastMode,
        semantics: &Semantics,
    ) -> Result<Self> {
        let volatility = match function.varies {
            Varies::Never => Volatility::Immutable,
            Varies::ByQuery => Volatility::Stable,
            Varies::ByRow => Volatility::Volatile,
        };
        let signature = match types.len() {
            0 => Signature::nullary(volatility),
            count => Signature::any(count, volatility),
        };
        Ok(Self {
            function,
            arrow_result: result.to_arrow(),
            types,
            result,
            mode,
            semantics: semantics.clone(),
            zone: Zone::parse(&semantics.time_zone)?,
            signature,
            rows_seen: AtomicI64::new(0),
        })
    }

    /// The call as an expression. On literals it runs at once, but a failure waits for run time,
    /// since the call may be in a branch that no row takes.
    pub fn into_expr(self, mut args: Vec<Expr>, lambdas: Vec<(Expr, Vec<DataType>)>) -> Expr {
        if !lambdas.is_empty() {
            let (lambdas, parameters): (Vec<_>, _) = lambdas.into_iter().unzip();
            args.extend(lambdas);
            let function = self.with_lambdas(parameters);
            return Expr::HigherOrderFunction(HigherOrderFunction::new(function.into(), args));
        }
        let literals = args
            .iter()
            .map(|arg| Some(ColumnarValue::Scalar(arg.as_literal()?.clone())));
        if self.function.varies == Varies::Never
            && let Some(literals) = literals.collect()
            && let Ok(ColumnarValue::Scalar(value)) = self.evaluate(literals, &[], 1)
        {
            return Expr::Literal(value, None);
        }
        ScalarUDF::new_from_impl(self).call(args)
    }

    fn with_lambdas(self, parameters: Vec<Vec<DataType>>) -> HigherOrderUDF {
        let signature = HigherOrderSignature::variadic_any(self.signature.volatility);
        HigherOrderUDF::new_from_impl(WithLambdas {
            kernel: self,
            parameters,
            signature,
        })
    }

    /// A constant reaches the kernel as an array of one row.
    fn evaluate(
        &self,
        values: Vec<ColumnarValue>,
        lambdas: &[LambdaArgument],
        rows: usize,
    ) -> Result<ColumnarValue> {
        let constant = self.function.varies == Varies::Never
            && lambdas.is_empty()
            && values
                .iter()
                .all(|value| matches!(value, ColumnarValue::Scalar(_)));
        if rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(&self.arrow_result)));
        }
        let values = values.into_iter().map(|value| value.into_array(1));
        let result = self.run(
            values.collect::<FusionResult<_>>()?,
            lambdas,
            if constant { 1 } else { rows },
        )?;
        Ok(if constant {
            ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?)
        } else {
            ColumnarValue::Array(result)
        })
    }

    pub fn run(
        &self,
        values: Vec<ArrayRef>,
        lambdas: &[LambdaArgument],
        rows: usize,
    ) -> Result<ArrayRef> {
        let name = self.function.name();
        // Kernels downcast their arguments without a second look.
        for (value, data_type) in std::iter::zip(&values, &self.types) {
            if !has_type(value, data_type) {
                return Err(Error::internal(format_args!(
                    "{name} got {} for {data_type}",
                    value.data_type()
                )));
            }
        }
        let kernel = self
            .function
            .kernel
            .ok_or_else(|| Error::internal(format_args!("{name} has no kernel")))?;
        kernel(&Args::new(self, values, lambdas, rows))
    }

    /// Counts the failures that queries guard against, not those that take an absurd value.
    fn may_fail(&self, args: &[Expr]) -> bool {
        let varies = |&at: &usize| args.get(at).is_some_and(|arg| arg.as_literal().is_none());
        match self.function.name() {
            _ if self.mode == CastMode::Try => false,
            _ if self.function.rejects.iter().any(varies) => true,
            "raise_error" => true,
            _ if self.mode == CastMode::Legacy => false,
            "cast" => {
                crate::cast::may_give_null(&self.types[0], &self.result)
                    || self.result.is_integral()
                    || self.result.is_nested()
            }
            "/" | "%" | "pmod" | "div" | "subscript" | "element_at" => true,
            "floor" | "ceil" => self.result == DataType::Long,
            "+" | "-" | "*" | "negative" | "abs" => match self.result {
                DataType::Decimal(precision, _) => precision == MAX_DECIMAL_PRECISION,
                _ => self.result.is_integral(),
            },
            _ => matches!(self.function.nulls, Nulls::OnFailure),
        }
    }

    fn next_rows(&self, rows: usize) -> i64 {
        self.rows_seen.fetch_add(rows as i64, Ordering::Relaxed)
    }

    fn identity(&self) -> impl Eq {
        (
            self.function.name(),
            &self.types,
            &self.result,
            self.mode,
            &self.semantics,
        )
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    /// The arguments are hashed beside it, and their types may be very wide.
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.function.name(), &self.result).hash(state);
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        self.function.name()
    }

    /// DataFusion tells columns apart by this text, so it holds all that can differ in one query.
    fn schema_name(&self, args: &[Expr]) -> FusionResult<String> {
        let args: Vec<_> = args
            .iter()
            .map(|arg| arg.schema_name().to_string())
            .collect();
        Ok(format!(
            "{}({}) {:?} {}",
            self.name(),
            args.join(", "),
            self.mode,
            self.result
        ))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[ArrowType]) -> FusionResult<ArrowType> {
        Ok(self.arrow_result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> FusionResult<ColumnarValue> {
        Ok(self.evaluate(call.args, &[], call.number_rows)?)
    }

    fn simplify(
        &self,
        args: Vec<Expr>,
        context: &SimplifyContext,
    ) -> FusionResult<ExprSimplifyResult> {
        Ok(
            match (self.function.varies, context.query_execution_start_time()) {
                (Varies::ByQuery, Some(start)) => {
                    let start = ScalarValue::TimestampMicrosecond(
                        Some(start.timestamp_micros()),
                        Some("UTC".into()),
                    );
                    ExprSimplifyResult::Simplified(Expr::Literal(start, None))
                }
                _ => ExprSimplifyResult::Original(args),
            },
        )
    }
}

/// A kernel that also takes lambdas, with the types of their parameters.
#[derive(Debug, PartialEq, Eq, Hash)]
struct WithLambdas {
    kernel: Kernel,
    parameters: Vec<Vec<DataType>>,
    signature: HigherOrderSignature,
}

/// A wide struct is known by its width, since a query may read each of its fields by a call.
fn has_type(value: &ArrayRef, data_type: &DataType) -> bool {
    const WIDE: usize = 256;
    match (value.data_type(), data_type) {
        (ArrowType::Struct(given), DataType::Struct(wanted)) if wanted.len() > WIDE => {
            given.len() == wanted.len()
        }
        (given, _) => given.equals_datatype(&data_type.to_arrow()),
    }
}

fn field_of(data_type: &DataType) -> FieldRef {
    Arc::new(Field::new("", data_type.to_arrow(), true))
}

impl HigherOrderUDFImpl for WithLambdas {
    fn name(&self) -> &str {
        self.kernel.function.name()
    }

    fn signature(&self) -> &HigherOrderSignature {
        &self.signature
    }

    fn lambda_parameters(
        &self,
        _: usize,
        _: &[ValueOrLambda<FieldRef, Option<FieldRef>>],
    ) -> FusionResult<LambdaParametersProgress> {
        let fields = self
            .parameters
            .iter()
            .map(|types| types.iter().map(field_of).collect());
        Ok(LambdaParametersProgress::Complete(fields.collect()))
    }

    fn return_field_from_args(&self, _: HigherOrderReturnFieldArgs) -> FusionResult<FieldRef> {
        Ok(field_of(&self.kernel.result))
    }

    /// The kernels visit only the elements of rows that are not null.
    fn clear_null_values(&self) -> bool {
        false
    }

    /// Nothing may be lifted out of a lambda.
    fn short_circuits(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, call: HigherOrderFunctionArgs) -> FusionResult<ColumnarValue> {
        let (mut values, mut lambdas) = (Vec::new(), Vec::new());
        for arg in call.args {
            match arg {
                ValueOrLambda::Value(value) => values.push(value),
                ValueOrLambda::Lambda(lambda) => lambdas.push(lambda),
            }
        }
        Ok(self.kernel.evaluate(values, &lambdas, call.number_rows)?)
    }
}

/// Whether an expression holds a kernel that may fail on some rows.
pub(crate) fn may_fail(expr: &Expr) -> bool {
    let is_fallible = |expr: &Expr| {
        Ok(match expr {
            Expr::ScalarFunction(call) => {
                let function = call.func.inner();
                let (kernel, sealed) = (function.downcast_ref::<Kernel>(), function.downcast_ref());
                kernel.is_some_and(|kernel| kernel.may_fail(&call.args))
                    || sealed.is_some_and(|sealed: &crate::Sealed| may_fail(&sealed.body))
            }
            Expr::HigherOrderFunction(_) => true,
            _ => false,
        })
    };
    datafusion_common::tree_node::TreeNode::exists(expr, is_fallible).unwrap_or(true)
}

/// The signature of a function whose arguments are already checked, however many they are.
pub fn any_arguments(volatility: Volatility) -> Signature {
    let forms = vec![TypeSignature::Nullary, TypeSignature::VariadicAny];
    Signature::one_of(forms, volatility)
}
