//! Resolves calls of Python functions, whether sent with the call or registered by name.

use std::sync::Arc;

use datafusion_common::tree_node::TreeNode;
use datafusion_expr::{AggregateUDF, Expr as Value, ScalarUDF};
use itertools::Itertools;
use keyfold_functions::Typed;
use keyfold_syntax::{Call, Expr};
use keyfold_types::{DataType, PythonFunction, Result};

use super::PythonCall;
use crate::expression::{Clause, Fold, Site, refuse_aggregate_clauses};
use crate::resolver::{Resolver, invalid};
use crate::steps::{Step, reads};

impl Resolver<'_> {
    /// The Python function that a call means. A registered one hides a built-in of its name.
    pub fn python(&self, call: &Call) -> Option<Arc<PythonFunction>> {
        let registered = || self.catalog.python_function(&call.name, false);
        call.python.clone().or_else(registered)
    }

    pub fn is_aggregate(&self, call: &Call) -> bool {
        match self.python(call) {
            Some(function) => function.role.is_aggregate(),
            None => keyfold_fold::is_aggregate(&call.name.to_lowercase()),
        }
    }

    pub fn python_scalar(
        &mut self,
        site: &mut Site,
        call: &Call,
        function: Arc<PythonFunction>,
    ) -> Result<Typed> {
        let (bound, mut arguments, title) = self.python_arguments(site, call, &function)?;
        for argument in &arguments {
            if argument.exists(|part| Ok(matches!(part, Value::LambdaVariable(_))))? {
                return Err(invalid(
                    "UNSUPPORTED_FEATURE.LAMBDA_FUNCTION_WITH_PYTHON_UDF",
                    format!("The Python function {title} stands in a lambda."),
                    "Give it the whole array, or explode the array first.",
                ));
            }
        }
        // Reading the row's number keeps a call apart from its like, and a filter on it in place.
        let varies = !function.deterministic || arguments.iter().all(|a| reads(a).is_empty());
        if varies && !matches!(site.clause, Clause::Other(_)) {
            let row = self.new_column("row", DataType::Long, false);
            site.step = self.steps.push(Step::NumberRows {
                input: site.step,
                id: row.id.clone(),
            });
            arguments.push(row.expr());
        }
        let value = ScalarUDF::new_from_impl(bound).call(arguments);
        Ok(Typed::new(value, function.return_type.clone(), true, title))
    }

    pub fn python_fold(
        &mut self,
        site: &mut Site,
        call: &Call,
        function: Arc<PythonFunction>,
    ) -> Result<Fold> {
        let (bound, arguments, name) = self.python_arguments(site, call, &function)?;
        if arguments.is_empty() {
            return Err(invalid(
                "WRONG_NUM_ARGS.WITHOUT_SUGGESTION",
                format!("The aggregate {name} was given no argument."),
                "Pass the columns that it aggregates.",
            ));
        }
        let regroup = |argument| {
            let argument = Typed::new(argument, DataType::Null, true, "");
            Ok(self.regroup(site, argument)?.expr)
        };
        Ok(Fold {
            function: Arc::new(AggregateUDF::new_from_impl(bound)),
            arguments: arguments.into_iter().map(regroup).collect::<Result<_>>()?,
            filter: None,
            data_type: function.return_type.clone(),
            nullable: true,
            name,
        })
    }

    /// Also gives what Spark calls the result.
    fn python_arguments(
        &mut self,
        site: &mut Site,
        call: &Call,
        function: &Arc<PythonFunction>,
    ) -> Result<(PythonCall, Vec<Value>, String)> {
        refuse_aggregate_clauses(call)?;
        let (mut names, mut values, mut shown) = (Vec::new(), Vec::new(), Vec::new());
        for argument in call.arguments.iter() {
            let (name, argument) = match argument {
                Expr::NamedArgument { name, value } => (Some(name.clone()), value.as_ref()),
                argument => (None, argument),
            };
            check_keyword(&function.name, &names, &name)?;
            for value in self.arguments(site, std::slice::from_ref(argument))? {
                shown.push(name.iter().chain([&value.name]).join(" => "));
                names.push(name.clone());
                values.push(value.expr);
            }
        }
        let bound = PythonCall {
            call: keyfold_workers::Call {
                function: function.clone(),
                names,
                chained: Vec::new(),
            },
            environment: self.catalog.python_environment(),
        };
        Ok((
            bound,
            values,
            format!("{}({})", function.name, shown.join(", ")),
        ))
    }
}

fn check_keyword(function: &str, before: &[Option<String>], name: &Option<String>) -> Result<()> {
    match name {
        None if before.iter().any(Option::is_some) => Err(invalid(
            "UNEXPECTED_POSITIONAL_ARGUMENT",
            format!("`{function}` has an argument without a name after one with a name."),
            "Put the named arguments last.",
        )),
        Some(keyword) if before.contains(name) => Err(invalid(
            "DUPLICATE_ROUTINE_PARAMETER_ASSIGNMENT.DOUBLE_NAMED_ARGUMENT_REFERENCE",
            format!("`{function}` is given `{keyword}` twice."),
            "Pass it once.",
        )),
        _ => Ok(()),
    }
}
