//! Statements that define a variable or a function, set one, or drop one.

use itertools::Itertools;
use keyfold_types::{DataType, Error, Result, Schema, quote};

use super::parser::Parser;
use super::tokens::Kind;
use crate::{
    Assigned, Definition, Expr, FunctionBody, Literal, Parameter, Plan, Relation, SqlFunction,
    Subquery, in_session,
};

/// What a function may say about itself that changes no answer.
const TRAITS: &[&str] = &[
    "CALLED ON NULL INPUT",
    "CONTAINS SQL",
    "DETERMINISTIC",
    "LANGUAGE SQL",
    "NOT DETERMINISTIC",
    "READS SQL DATA",
];

impl Parser<'_> {
    /// The statement that comes next, if it is one of these.
    pub fn definition(&mut self) -> Result<Option<Definition>> {
        let creations = [
            ("CREATE TEMPORARY FUNCTION", false),
            ("CREATE TEMP FUNCTION", false),
            ("CREATE OR REPLACE TEMPORARY FUNCTION", true),
            ("CREATE OR REPLACE TEMP FUNCTION", true),
        ];
        Ok(Some(if self.eat("DECLARE") {
            self.declaration()?
        } else if self.eat_any(&["SET VARIABLE", "SET VAR"]) {
            self.assignments()?
        } else if self.eat_dropping(&["VARIABLE", "VAR"]) {
            Definition::DropVariable {
                if_exists: self.eat("IF EXISTS"),
                name: self.table_name()?,
            }
        } else if self.eat_dropping(&["FUNCTION"]) {
            Definition::DropFunction {
                if_exists: self.eat("IF EXISTS"),
                name: self.table_name()?,
            }
        } else if let Some(replace) = self.choose(&creations) {
            let function = self.sql_function()?.into();
            Definition::CreateFunction { function, replace }
        } else {
            return Ok(None);
        }))
    }

    fn eat_dropping(&mut self, kinds: &[&str]) -> bool {
        let found = self.peek_at(2).is_any(kinds) && self.eat_any(&["DROP TEMPORARY", "DROP TEMP"]);
        self.position += usize::from(found);
        found
    }

    fn declaration(&mut self) -> Result<Definition> {
        let replace = self.eat("OR REPLACE");
        if self.peek_at(1).is_identifier() && !self.peek_at(1).is("DEFAULT") {
            self.eat_any(&["VARIABLE", "VAR"]);
        }
        let names = self.list(Self::table_name)?;
        let is_typed = self.peek().kind == Kind::Word && !self.at("DEFAULT");
        let data_type = is_typed.then(|| self.data_type()).transpose()?;
        let default = match self.default_value()? {
            Some(default) => default,
            None if is_typed => Expr::Literal(Literal::Null(DataType::Null)),
            None => {
                return Err(self.error(
                    "INVALID_SQL_SYNTAX.VARIABLE_TYPE_OR_DEFAULT_REQUIRED",
                    "A variable needs a type or a value.",
                    "Write it as in DECLARE least INT DEFAULT 3.",
                ));
            }
        };
        Ok(Definition::Declare {
            names,
            data_type,
            default,
            replace,
        })
    }

    fn default_value(&mut self) -> Result<Option<Expr>> {
        let is_given = self.eat_any(&["DEFAULT", "="]);
        let value = is_given.then(|| self.expression()).transpose()?;
        let is_query = |part: &Expr| matches!(part, Expr::Subquery { .. });
        if value.iter().flat_map(Expr::parts).any(is_query) {
            let message = "A default value cannot hold a subquery.";
            return Err(
                Error::analysis("INVALID_DEFAULT_VALUE.SUBQUERY_EXPRESSION", message).with_hint(
                    "Declare a variable with its type, and then SET VAR it to the subquery.",
                ),
            );
        }
        Ok(value)
    }

    fn assignments(&mut self) -> Result<Definition> {
        if self.at("(") {
            let names = self.tuple(Self::name)?;
            self.expect("=")?;
            let values = Assigned::Row(self.parenthesized(Self::query)?);
            return Ok(Definition::Assign { names, values });
        }
        let pairs = self.list(|parser| {
            let name = parser.name()?;
            parser.expect("=")?;
            let is_default = parser.eat("DEFAULT");
            Ok((
                name,
                (!is_default).then(|| parser.expression()).transpose()?,
            ))
        })?;
        let (names, values) = pairs.into_iter().unzip();
        let values = Assigned::Values(values);
        Ok(Definition::Assign { names, values })
    }

    fn sql_function(&mut self) -> Result<SqlFunction> {
        if self.at("IF NOT EXISTS") {
            return Err(self.error(
                "INVALID_SQL_SYNTAX.CREATE_TEMP_FUNC_WITH_IF_NOT_EXISTS",
                "A temporary function cannot have IF NOT EXISTS.",
                "Use CREATE OR REPLACE.",
            ));
        }
        let name = self.table_name()?;
        let name = in_session(&name).ok_or_else(|| {
            self.error(
                "INVALID_TEMP_OBJ_QUALIFIER",
                "A temporary function belongs to no database.",
                "Give it a name without dots.",
            )
        })?;
        self.refuse(&[("AS", "functions of Java classes")])?;
        let parameters = match self.eat("( )") {
            true => Vec::new(),
            false => self.tuple(Self::parameter_of_function)?,
        };
        check_parameters(&parameters)?;
        let body = if self.eat("RETURNS TABLE") {
            let columns = self.at("(").then(|| self.tuple(Self::field)).transpose()?;
            self.up_to_body()?;
            FunctionBody::Table(self.query()?, columns.map(Schema::new))
        } else {
            let data_type = self.after("RETURNS", Self::data_type)?;
            self.up_to_body()?;
            let value = match self.query_at(0) && !self.at("(") {
                true => value_of(self.query()?),
                false => self.expression()?,
            };
            FunctionBody::Value(value, data_type)
        };
        Ok(SqlFunction {
            name: name.into(),
            parameters,
            body,
        })
    }

    fn parameter_of_function(&mut self) -> Result<Parameter> {
        let parameter = Parameter {
            name: self.new_name()?,
            data_type: self.data_type()?,
            default: self.default_value()?,
        };
        self.after("COMMENT", Self::string)?;
        Ok(parameter)
    }

    fn up_to_body(&mut self) -> Result<()> {
        while self.eat_any(TRAITS) || self.after("COMMENT", Self::string)?.is_some() {}
        self.refuse(&[
            ("LANGUAGE", "CREATE FUNCTION in another language than SQL"),
            ("RETURNS NULL", "RETURNS NULL ON NULL INPUT"),
        ])?;
        self.expect("RETURN")
    }
}

/// `SELECT x + 1` is just its value.
fn value_of(plan: Plan) -> Expr {
    match plan.relation() {
        Relation::Project { input, expressions }
            if *input.relation() == Relation::OneRow && expressions.len() == 1 =>
        {
            expressions[0].clone()
        }
        _ => Expr::Subquery {
            plan,
            kind: Subquery::Scalar,
        },
    }
}

fn check_parameters(parameters: &[Parameter]) -> Result<()> {
    let names = parameters.iter().map(|each| each.name.to_lowercase());
    if let Some(name) = names.duplicates().next() {
        let message = format!("Two parameters are named {}.", quote(&name));
        return Err(
            Error::analysis("DUPLICATE_ROUTINE_PARAMETER_NAMES", message)
                .with_hint("Rename one of them."),
        );
    }
    if !parameters.is_sorted_by_key(|parameter| parameter.default.is_some()) {
        return Err(Error::analysis(
            "USER_DEFINED_FUNCTIONS.NOT_A_VALID_DEFAULT_PARAMETER_POSITION",
            "A parameter without a default follows one that has a default.",
        )
        .with_hint("Put those with defaults last."));
    }
    Ok(())
}
