//! Expressions to typed values.
//!
//! What DataFusion cannot evaluate in place (a window function, a subquery, a generator) becomes
//! steps of the [`Site`], and the value then reads the column that those steps give.

mod aggregate;
mod call;
mod chain;
mod column;
mod decorrelate;
mod file_name;
mod flatten;
mod frame;
mod generator;
mod grouping;
mod literal;
mod named;
mod positional;
mod sql_function;
mod star;
mod subquery;
mod time_window;
mod window;

pub(crate) use aggregate::{Fold, is_first_or_last};
pub(crate) use call::refuse_aggregate_clauses;
pub(crate) use column::{Enclosing, given_name};
use datafusion_expr::{Expr as Value, Operator, SortExpr};
pub(crate) use generator::generator_in;
pub(crate) use grouping::{Grouping, GroupingId};
use keyfold_functions::{CastMode, Typed};
pub(crate) use keyfold_syntax::without_alias;
use keyfold_syntax::{self as syntax, Expr, SortOrder};
use keyfold_types::limits::check_type;
use keyfold_types::{DataType, Error, Result, quote_if_needed};
use recursive::recursive;
pub(crate) use subquery::conjuncts;
pub(crate) use time_window::session_window_in;
pub(crate) use window::Over;

use crate::resolver::{Resolver, Rows, invalid};
use crate::scope::{Aliases, ColumnRef, Scope};
use crate::steps::{StepId, is_deep, is_rewritten};

/// Where an expression stands, which decides what it may hold and how its names are found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Clause {
    Select,
    Where,
    GroupBy,
    Having,
    Qualify,
    OrderBy,
    AggregateArgument,
    /// A place with no rules of its own, and what to call it in errors.
    Other(&'static str),
}

impl Clause {
    pub const JOIN: Self = Self::Other("a join's condition");

    /// Whether it stands above a finished select list, and may still use what that list left out.
    fn looks_beneath(self) -> bool {
        matches!(self, Self::Where | Self::Qualify | Self::OrderBy)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Select => "SELECT",
            Self::Where => "WHERE",
            Self::GroupBy => "GROUP BY",
            Self::Having => "HAVING",
            Self::Qualify => "QUALIFY",
            Self::OrderBy => "ORDER BY",
            Self::AggregateArgument => "an aggregate's argument",
            Self::Other(name) => name,
        }
    }
}

/// The rows over which expressions are evaluated, and the names that they can use.
#[derive(Clone)]
pub(crate) struct Site {
    /// Moves on as expressions add the steps that they need.
    pub step: StepId,
    pub scope: Scope,
    pub clause: Clause,
    /// Set where the rows are groups.
    pub grouping: Option<GroupingId>,
    /// The aliases so far of the select list at hand.
    pub aliases: Aliases,
    /// The parameters of the lambdas around the expression, innermost last.
    parameters: Vec<(String, Typed)>,
    /// In the body of a SQL function, its parameters.
    arguments: Vec<(String, Typed)>,
    /// The one call of `window` or `session_window`, and its column.
    time_window: Option<(syntax::Call, ColumnRef)>,
}

impl Site {
    pub fn new(rows: &Rows, clause: Clause) -> Self {
        Self {
            step: rows.step,
            scope: rows.scope.clone(),
            clause,
            grouping: clause
                .looks_beneath()
                .then(|| rows.scope.grouping())
                .flatten(),
            aliases: Aliases::default(),
            parameters: Vec::new(),
            arguments: Vec::new(),
            time_window: None,
        }
    }
}

impl Resolver<'_> {
    /// A whole expression, ready to be used in a step on top of the site's.
    pub fn value(&mut self, site: &mut Site, expr: &Expr) -> Result<Typed> {
        let value = self.part(site, expr)?;
        self.regroup(site, value)
    }

    /// An expression that reads no row.
    pub fn constant(&mut self, expr: &Expr, place: &'static str) -> Result<Typed> {
        let rows = self.one_row();
        self.value(&mut Site::new(&rows, Clause::Other(place)), expr)
    }

    pub fn condition(&mut self, site: &mut Site, expr: &Expr) -> Result<Typed> {
        let value = self.value(site, expr)?;
        if matches!(value.data_type, DataType::Boolean | DataType::Null) {
            return self.coerce(value, &DataType::Boolean);
        }
        let condition = match site.clause {
            Clause::AggregateArgument => "INVALID_AGGREGATE_FILTER.NOT_BOOLEAN",
            Clause::Other(_) => "JOIN_CONDITION_IS_NOT_BOOLEAN_TYPE",
            _ => "DATATYPE_MISMATCH.FILTER_NOT_BOOLEAN",
        };
        let message = format!(
            "The condition \"{}\" has the type {}, not boolean.",
            value.name, value.data_type
        );
        Err(invalid(condition, message, "Compare it with something."))
    }

    /// Sorts NaN last and treats both zeros alike, as Spark does.
    pub fn sort_key(&self, value: Typed, order: &SortOrder) -> Result<SortExpr> {
        if !value.data_type.is_orderable() {
            return Err(invalid(
                "DATATYPE_MISMATCH.INVALID_ORDERING_TYPE",
                format!(
                    "\"{}\" has the type {}, which has no order.",
                    value.name, value.data_type
                ),
                "Sort by a part of it instead.",
            ));
        }
        Ok(self
            .normalize(value)?
            .expr
            .sort(!order.descending, order.nulls_first))
    }

    /// A part of an expression. Over groups, it may still read columns of the ungrouped rows.
    #[recursive]
    fn part(&mut self, site: &mut Site, expr: &Expr) -> Result<Typed> {
        let is_rigid = !site.parameters.is_empty() || site.clause == Clause::JOIN;
        self.keep_going()?;
        self.extent.enter_expression(expr, is_rigid)?;
        let value = self.part_of_kind(site, expr);
        self.extent.leave_expression(is_rigid);
        let value = value?;
        if let Expr::Call(_) | Expr::UpdateField { .. } = expr {
            check_type(&value.data_type)?;
        }
        match is_rigid && !is_join_key_or_term(&value) && is_deep(&value.expr) {
            true => self.seal(site, value),
            false => Ok(value),
        }
    }

    /// Hides the depth of a part that cannot be cut out as a column.
    fn seal(&self, site: &Site, value: Typed) -> Result<Typed> {
        // Keys cannot be found in it later. If it reads other columns, it may be part of a key.
        let value = self.regroup(site, value.clone()).unwrap_or(value);
        keyfold_functions::seal(value, &is_rewritten)
    }

    fn part_of_kind(&mut self, site: &mut Site, expr: &Expr) -> Result<Typed> {
        match expr {
            Expr::Literal(literal) => self.literal(literal),
            Expr::TypedLiteral { data_type, text } => self.typed_literal(data_type, text),
            Expr::Column { name, plan_id } => Ok(self.column(site, name, *plan_id)?.0),
            Expr::LambdaVariable(name) => Ok(self.column(site, name, None)?.0),
            Expr::Call(call) => self.function(site, call),
            Expr::Window(window) => {
                self.refuse_aliases(
                    site,
                    [expr],
                    "UNSUPPORTED_FEATURE.LATERAL_COLUMN_ALIAS_IN_WINDOW",
                )?;
                self.refuse_parameters(site, [expr], "a window function")?;
                self.window(site, window)
            }
            Expr::Subquery { plan, kind } => self.subquery(site, plan, kind),
            Expr::Alias { value, names, .. } => {
                let value = self.part(site, value)?;
                let name = format!("{} AS {}", value.name, quote_if_needed(only_name(names)?));
                Ok(value.named(name))
            }
            Expr::Cast {
                value,
                data_type,
                mode,
            } => {
                let mode = match mode {
                    None => CastMode::of(&self.semantics),
                    Some(syntax::CastMode::Ansi) => CastMode::Ansi,
                    Some(syntax::CastMode::Legacy) => CastMode::Legacy,
                    Some(syntax::CastMode::Try) => CastMode::Try,
                };
                keyfold_functions::cast(self.part(site, value)?, data_type, mode, &self.semantics)
            }
            Expr::Extract { value, key } => {
                let (value, key) = (self.part(site, value)?, self.part(site, key)?);
                keyfold_functions::extract(value, key, &self.semantics)
            }
            Expr::UpdateField {
                structure,
                path,
                value,
            } => {
                let structure = self.part(site, structure)?;
                let value = value
                    .as_ref()
                    .map(|value| self.part(site, value))
                    .transpose()?;
                keyfold_functions::with_field(structure, path, value, &self.semantics)
            }
            Expr::Ordinal(position) => Ok(Typed::int(*position)),
            Expr::All => self.part(site, &Expr::column("all")),
            Expr::Star { .. } | Expr::Regex { .. } => Err(invalid(
                "INVALID_USAGE_OF_STAR_OR_REGEX",
                format!(
                    "A star or a pattern stands for several columns, but {} needs one here.",
                    site.clause.name()
                ),
                "Name the column.",
            )),
            Expr::Lambda { .. } => Err(invalid(
                "INVALID_LAMBDA_FUNCTION_CALL.NON_HIGHER_ORDER_FUNCTION",
                "A lambda stands where a value is needed.",
                "Pass it to a function that takes one, such as transform or filter.",
            )),
            Expr::NamedArgument { name, .. } => Err(Error::unsupported(format_args!(
                "the named argument `{name}`"
            ))),
            Expr::Sort(_) => Err(invalid(
                "UNSUPPORTED_EXPR_FOR_OPERATOR",
                format!(
                    "A sort order stands in {}, which needs a value.",
                    site.clause.name()
                ),
                "Use asc() and desc() only in orderBy.",
            )),
        }
    }
}

/// Whether the optimiser may look at its sides, for the keys of a join.
fn is_join_key_or_term(value: &Typed) -> bool {
    use Operator::{And, Eq, IsNotDistinctFrom};
    matches!(&value.expr, Value::BinaryExpr(test) if matches!(test.op, And | Eq | IsNotDistinctFrom))
}

/// The name of an alias that is not a generator's.
pub(crate) fn only_name(names: &[String]) -> Result<&str> {
    match names {
        [name] => Ok(name),
        _ => Err(invalid(
            "MULTI_ALIAS_WITHOUT_GENERATOR",
            format!("One value was given the names ({}).", names.join(", ")),
            "Only a generator, such as explode, gives several columns.",
        )),
    }
}
