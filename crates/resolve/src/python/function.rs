//! A Python function as it appears in a DataFusion expression, until it is lifted out.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use arrow::datatypes::DataType;
use datafusion_common::{Result, ScalarValue, internal_err};
use datafusion_expr::function::AccumulatorArgs;
use datafusion_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, ColumnarValue, Expr, ScalarFunctionArgs,
    ScalarUDFImpl, Signature, Volatility, WindowFunctionDefinition,
};
use keyfold_functions::any_arguments;
use keyfold_types::PythonRole;
use keyfold_workers::{Call, Environment};

/// Volatile, so that nothing tries to compute it while planning, and the optimiser never copies it.
static SIGNATURE: LazyLock<Signature> = LazyLock::new(|| any_arguments(Volatility::Volatile));

/// A scalar call may have one more argument than `call` has names, which only pins it in place.
#[derive(Clone, Debug)]
pub(super) struct PythonCall {
    pub call: Call,
    pub environment: Arc<Environment>,
}

/// A call that is being lifted.
#[derive(Clone)]
pub(super) struct Pending {
    pub function: PythonCall,
    pub arguments: Vec<Expr>,
}

impl Pending {
    /// The call that `expr` is, whether scalar, aggregate or over a window.
    pub fn of(expr: &Expr) -> Option<Self> {
        let (function, arguments) = parts(expr)?;
        Some(Self {
            arguments: arguments[..function.call.names.len()].to_vec(),
            function: function.clone(),
        })
    }

    pub fn role(&self) -> PythonRole {
        self.function.call.function.role
    }

    /// Whether one worker can run both. A function that drives an iterator needs its own.
    pub fn goes_with(&self, other: &Self) -> bool {
        use PythonRole::{Batches, StreamingAggregate, Table};
        self.role() == other.role() && !matches!(self.role(), Batches | StreamingAggregate | Table)
    }
}

/// Whether `expr` itself is a call of a Python function.
pub fn is_python(expr: &Expr) -> bool {
    parts(expr).is_some()
}

pub(crate) fn is_combiner(expr: &Expr) -> bool {
    parts(expr).is_some_and(|(python, _)| python.call.function.role == PythonRole::Combiner)
}

fn parts(expr: &Expr) -> Option<(&PythonCall, &[Expr])> {
    fn aggregate(function: &AggregateUDF) -> Option<&PythonCall> {
        function.inner().downcast_ref()
    }
    match expr {
        Expr::ScalarFunction(call) => Some((call.func.inner().downcast_ref()?, &call.args)),
        Expr::AggregateFunction(call) => Some((aggregate(&call.func)?, &call.params.args)),
        Expr::WindowFunction(call) => match &call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => {
                Some((aggregate(function)?, &call.params.args))
            }
            WindowFunctionDefinition::WindowUDF(_) => None,
        },
        _ => None,
    }
}

impl PartialEq for PythonCall {
    fn eq(&self, other: &Self) -> bool {
        self.call == other.call
    }
}

impl Eq for PythonCall {}

impl Hash for PythonCall {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.call.hash(state);
    }
}

/// The methods that DataFusion's traits for scalar and aggregate functions both ask for.
macro_rules! name_and_types {
    () => {
        /// Not the user's name for it, which could be that of a function that the planner knows.
        fn name(&self) -> &str {
            "python"
        }

        fn signature(&self) -> &Signature {
            &SIGNATURE
        }

        fn return_type(&self, _: &[DataType]) -> Result<DataType> {
            Ok(self.call.function.return_type.to_arrow())
        }
    };
}

impl ScalarUDFImpl for PythonCall {
    name_and_types!();

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let place = format_args!("the Python function {} here", self.call.function.name);
        Err(keyfold_types::Error::unsupported(place)
            .with_hint("Compute it with withColumn first, and use that column.")
            .into())
    }
}

impl AggregateUDFImpl for PythonCall {
    name_and_types!();

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        internal_err!("{:?} reached DataFusion's aggregation", self.call.function)
    }

    /// An empty cell of a pivot is null.
    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        ScalarValue::try_new_null(data_type)
    }
}
