//! Binding the lambdas of a higher-order function.

use datafusion_expr::Expr;
use datafusion_expr::expr::{Lambda, LambdaVariable};
use keyfold_types::{DataType, Error, Field, Result};

use super::{Call, listed};
use crate::{Typed, coerce};

impl Call<'_> {
    /// Resolves the next lambda, which takes at least `least` of these parameters, each a type and
    /// whether it may be null. `result` is the type to cast its body to, if any.
    pub fn lambda(
        &mut self,
        parameters: &[(DataType, bool)],
        least: usize,
        result: Option<&DataType>,
    ) -> Result<Typed> {
        let index = self.args.len() + self.bound.len();
        let (Some(names), Some(binder)) =
            (self.lambdas.get(self.bound.len()), &mut self.lambda_binder)
        else {
            return Err(self.wrong_count("a lambda among its"));
        };
        if !(least..=parameters.len()).contains(&names.len()) {
            return Err(Error::analysis(
                "INVALID_LAMBDA_FUNCTION_CALL.NUM_ARGS_MISMATCH",
                format!(
                    "The lambda of `{}` has {} parameters.",
                    self.called,
                    names.len()
                ),
            )
            .with_hint(format!("Give it {least}.")));
        }
        let variable = |(name, (data_type, nullable)): (&String, &(DataType, bool))| {
            let field = Field::new(name, data_type.clone(), true).to_arrow();
            let expr = Expr::LambdaVariable(LambdaVariable::new(name.clone(), Some(field.into())));
            Typed::new(expr, data_type.clone(), *nullable, "namedlambdavariable()")
        };
        let variables: Vec<_> = std::iter::zip(names, parameters).map(variable).collect();
        let mut body = binder(index, &variables)?;
        if let Some(result) = result {
            let widened = crate::wider_type(&body.data_type, result, self.semantics);
            if !widened.is_some_and(|widened| widened.same_type(result)) {
                let why = format!(
                    "the lambda gives {}, not {}",
                    body.data_type.sql(),
                    result.sql()
                );
                return Err(self.mismatch("DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE", why));
            }
            body = coerce(body, result, self.semantics)?;
        }
        self.name.pop();
        self.name += &format!(", lambdafunction({}, {}))", body.name, listed(&variables));
        let lambda = Expr::Lambda(Lambda::new(names.clone(), body.expr.clone()));
        self.bound.push((
            lambda,
            parameters
                .iter()
                .map(|(data_type, _)| data_type.clone())
                .collect(),
        ));
        Ok(body)
    }
}
