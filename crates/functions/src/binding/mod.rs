//! Binding a call: checking and casting its arguments, naming it, and building its expression.

mod lambda;
mod param;

use datafusion_common::ScalarValue;
use datafusion_common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion_expr::Expr;
use keyfold_types::limits::PARTS;
use keyfold_types::{DataType, Error, Result, Semantics};

pub(crate) use param::{Omitted, Param};

use crate::coercion::can_coerce;
use crate::kernel::Kernel;
use crate::registry::{Function, LambdaBinder, Naming, Nulls, lookup};
use crate::{CastMode, Typed, cast, common_type};

/// A call on its way to becoming an expression.
pub(crate) struct Call<'a> {
    function: &'static Function,
    /// The name by which it was called, in lower case.
    pub called: String,
    pub args: Vec<Typed>,
    pub mode: CastMode,
    pub semantics: &'a Semantics,
    /// The result's name, which a binder may replace.
    pub name: String,
    /// Set by a binder to override the declaration.
    pub nullable: Option<bool>,
    pub row_id: Option<Typed>,
    /// The parameter names of each lambda.
    pub lambdas: Vec<Vec<String>>,
    pub lambda_binder: Option<&'a mut LambdaBinder<'a>>,
    /// The lambdas bound so far, and the types of their parameters.
    bound: Vec<(Expr, Vec<DataType>)>,
}

/// Calls any function of the registry, internal ones too.
pub(crate) fn invoke(
    name: &str,
    args: Vec<Typed>,
    mode: CastMode,
    semantics: &Semantics,
) -> Result<Typed> {
    Call::new(lookup(name)?, name, args, mode, semantics).bind()
}

pub(crate) fn listed(args: &[Typed]) -> String {
    args.iter()
        .map(|arg| arg.name.as_str())
        .collect::<Vec<_>>()
        .join(", ")
}

impl<'a> Call<'a> {
    pub fn new(
        function: &'static Function,
        called: &str,
        args: Vec<Typed>,
        mode: CastMode,
        semantics: &'a Semantics,
    ) -> Self {
        Self {
            function,
            called: called.into(),
            args,
            mode: if function.tries { CastMode::Try } else { mode },
            semantics,
            name: called.into(),
            nullable: None,
            row_id: None,
            lambdas: Vec::new(),
            lambda_binder: None,
            bound: Vec::new(),
        }
    }

    pub fn bind(mut self) -> Result<Typed> {
        let function = self.function;
        self.check_counts()?;
        let missing = function.params.len().saturating_sub(self.args.len());
        let defaults = &function.defaults[function.defaults.len().saturating_sub(missing)..];
        self.args
            .extend(defaults.iter().map(|default| match *default {
                Omitted::Null => Typed::null(DataType::Null),
                Omitted::True => Typed::boolean(true),
                Omitted::False => Typed::boolean(false),
                Omitted::Number(number) => Typed::int(number),
                Omitted::Word(word) => Typed::string(word),
                Omitted::NoSeconds => Typed::int(0).named("0.000000"),
            }));
        self.name_after(self.args.len());
        for index in 0..self.args.len() {
            self.require(index, function.params[index.min(function.params.len() - 1)])?;
        }
        let result = match function.binder {
            Some(binder) => binder(&mut self)?,
            None => {
                let first = self.args.first().filter(|_| function.result == Param::Any);
                let given = first.map_or(DataType::Null, |first| first.data_type.clone());
                self.finish(function.result.target(&given).unwrap_or(given))?
            }
        };
        Ok(Typed {
            nullable: self.nullable.unwrap_or(result.nullable),
            name: self.name,
            ..result
        })
    }

    fn check_counts(&self) -> Result<()> {
        let Function {
            params,
            optional,
            variadic,
            lambdas,
            ..
        } = *self.function;
        if lambdas == 0 && !self.lambdas.is_empty() {
            return Err(Error::analysis(
                "INVALID_LAMBDA_FUNCTION_CALL.NON_HIGHER_ORDER_FUNCTION",
                format!("`{}` takes no lambda.", self.called),
            )
            .with_hint("Lambdas go with functions such as transform and filter."));
        }
        let (least, count) = (params.len() - optional, self.args.len());
        if count >= least && (variadic || count <= params.len()) && self.lambdas.len() <= lambdas {
            return Ok(());
        }
        Err(self.wrong_count(&match (variadic, optional, lambdas) {
            (true, ..) => format!("at least {least}"),
            (_, 0, 0) => least.to_string(),
            (_, 0, _) => format!("{least} plain and then lambda"),
            _ => format!("{least} to {}", params.len()),
        }))
    }

    /// Names the result after only the first `count` arguments.
    pub fn name_after(&mut self, count: usize) {
        let args = &self.args[..count.min(self.args.len())];
        self.name = match (self.function.naming, args) {
            (Naming::Infix(symbol), [left, right]) => {
                format!("({} {symbol} {})", left.name, right.name)
            }
            (Naming::Infix(symbol), [only]) => format!("({symbol} {})", only.name),
            (Naming::Fixed(name), _) => format!("{name}({})", listed(args)),
            (Naming::Capitalized, _) if self.called == self.function.name() => {
                format!("{}({})", self.called.to_uppercase(), listed(args))
            }
            _ => format!("{}({})", self.called, listed(args)),
        };
    }

    pub fn data_type(&self, index: usize) -> DataType {
        self.args[index].data_type.clone()
    }

    /// The element type of an array argument, and whether an element may be null.
    pub fn element(&self, index: usize) -> Result<(DataType, bool)> {
        match &self.args[index].data_type {
            DataType::Array {
                element,
                contains_null,
            } => Ok((DataType::clone(element), *contains_null)),
            _ => Err(self.unexpected(index, "an array")),
        }
    }

    /// The key and value types of a map argument, and whether a value may be null.
    pub fn entry(&self, index: usize) -> Result<(DataType, DataType, bool)> {
        match &self.args[index].data_type {
            DataType::Map {
                key,
                value,
                value_contains_null,
            } => Ok((
                DataType::clone(key),
                DataType::clone(value),
                *value_contains_null,
            )),
            _ => Err(self.unexpected(index, "a map")),
        }
    }

    /// Casts an argument to what a parameter accepts, or fails.
    pub fn require(&mut self, index: usize, param: Param) -> Result<()> {
        let given = &self.args[index].data_type;
        match param
            .target(given)
            .filter(|target| can_coerce(given, target, self.semantics))
        {
            Some(target) => self.cast(index, &target),
            None => Err(self.unexpected(index, &param.description())),
        }
    }

    pub fn cast(&mut self, index: usize, target: &DataType) -> Result<()> {
        if self.args[index].data_type != *target {
            let arg = std::mem::replace(&mut self.args[index], Typed::null(DataType::Null));
            let mode = if self.mode == CastMode::Try {
                self.mode
            } else {
                CastMode::of(self.semantics)
            };
            let name = arg.name.clone();
            self.args[index] = cast(arg, target, mode, self.semantics)?.named(name);
        }
        Ok(())
    }

    /// Casts the arguments at these indices to their common type.
    pub fn unify(&mut self, indices: impl Iterator<Item = usize> + Clone) -> Result<DataType> {
        let types = indices.clone().map(|index| &self.args[index].data_type);
        let Some(common) = common_type(types.clone(), self.semantics) else {
            let types: Vec<_> = types.map(DataType::sql).collect();
            return Err(self.mismatch(
                "DATATYPE_MISMATCH.DATA_DIFF_TYPES",
                format!("{} have no common type", types.join(", ")),
            ));
        };
        indices
            .into_iter()
            .try_for_each(|index| self.cast(index, &common))?;
        Ok(common)
    }

    pub fn unify_all(&mut self) -> Result<DataType> {
        self.unify(0..self.args.len())
    }

    pub fn require_order(&self, data_type: &DataType) -> Result<()> {
        if data_type.is_orderable() {
            return Ok(());
        }
        Err(self.mismatch(
            "DATATYPE_MISMATCH.INVALID_ORDERING_TYPE",
            format!("values of {} cannot be compared", data_type.sql()),
        ))
    }

    /// The value of an argument that must be a constant.
    pub fn constant(&self, index: usize) -> Result<ScalarValue> {
        self.args[index].constant()?.ok_or_else(|| {
            self.mismatch(
                "DATATYPE_MISMATCH.NON_FOLDABLE_INPUT",
                format!("{} must be a constant", self.args[index].name),
            )
        })
    }

    /// The value of an argument that must be a constant string, unless it is null.
    pub fn constant_text(&self, index: usize) -> Result<Option<String>> {
        Ok(self
            .constant(index)?
            .try_as_str()
            .flatten()
            .map(str::to_owned))
    }

    /// Calls another function in this call's mode.
    pub fn invoke(&self, name: &str, args: Vec<Typed>) -> Result<Typed> {
        invoke(name, args, self.mode, self.semantics)
    }

    /// Calls another function on the arguments at these indices.
    pub fn invoke_on(&self, name: &str, indices: &[usize]) -> Result<Typed> {
        let args = indices.iter().map(|&index| self.copy(index));
        self.invoke(name, args.collect::<Result<_>>()?)
    }

    /// An argument that is used more than once. Calls that do so double in size as they nest.
    pub fn copy(&self, index: usize) -> Result<Typed> {
        /// Leaves room under the limit for the copies, and for those that planning makes.
        const SHARE: usize = 32;
        let mut parts = 0;
        self.args[index].expr.apply(|_| {
            parts += SHARE;
            PARTS.check(parts)?;
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(self.args[index].clone())
    }

    /// Hands all the arguments to another function.
    pub fn forward(&mut self, name: &str) -> Result<Typed> {
        let args = std::mem::take(&mut self.args);
        self.invoke(name, args)
    }

    pub fn any_nullable(&self) -> bool {
        self.args.iter().any(|arg| arg.nullable)
    }

    /// The function's own kernel on the arguments as they now are.
    pub fn finish(&mut self, data_type: DataType) -> Result<Typed> {
        let nullable = match self.function.nulls {
            Nulls::Never => false,
            Nulls::Always => true,
            Nulls::OnFailure => self.mode != CastMode::Ansi || self.any_nullable(),
            Nulls::WithArguments => self.mode == CastMode::Try || self.any_nullable(),
        };
        let (args, types) = self
            .args
            .drain(..)
            .map(|arg| (arg.expr, arg.data_type))
            .unzip();
        let kernel = Kernel::new(
            self.function,
            types,
            data_type.clone(),
            self.mode,
            self.semantics,
        )?;
        let expr = kernel.into_expr(args, std::mem::take(&mut self.bound));
        Ok(Typed::new(expr, data_type, nullable, ""))
    }

    /// One of DataFusion's own expressions, which is null when an argument is.
    pub fn native<const N: usize>(
        &mut self,
        data_type: DataType,
        build: impl FnOnce([Expr; N]) -> Expr,
    ) -> Result<Typed> {
        let nullable = self.any_nullable();
        let args: Vec<_> = self.args.drain(..).map(|arg| arg.expr).collect();
        let args = args
            .try_into()
            .map_err(|_| Error::internal("a miscounted argument list"))?;
        Ok(Typed::new(build(args), data_type, nullable, ""))
    }

    pub fn mismatch(&self, condition: &'static str, why: impl std::fmt::Display) -> Error {
        let message = format!("Cannot resolve \"{}\": {why}.", self.name);
        Error::analysis(condition, message)
            .with_parameter("sqlExpr", format!("\"{}\"", self.name))
            .with_hint("Check the arguments' types with printSchema(), and cast them to fit.")
    }

    pub fn unexpected(&self, index: usize, wanted: &str) -> Error {
        let Typed {
            name, data_type, ..
        } = &self.args[index];
        let why = format!(
            "argument {} must be {wanted}, but \"{name}\" is {}",
            index + 1,
            data_type.sql()
        );
        self.mismatch("DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE", why)
    }

    pub fn wrong_count(&self, wanted: &str) -> Error {
        let count = self.args.len() + self.lambdas.len();
        Error::analysis(
            "WRONG_NUM_ARGS.WITHOUT_SUGGESTION",
            format!(
                "`{}` takes {wanted} argument{}, but got {count}.",
                self.called,
                if wanted.rsplit(' ').next() == Some("1") {
                    ""
                } else {
                    "s"
                }
            ),
        )
        .with_hint(format!("{}: {}", self.called, self.function.summary()))
    }
}
