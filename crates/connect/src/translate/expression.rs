//! Expressions.

use std::borrow::Borrow;
use std::sync::Arc;

use keyfold_protocol as proto;
use keyfold_protocol::expression::cast::{CastToType, EvalMode};
use keyfold_protocol::expression::sort_order::{NullOrdering, SortDirection};
use keyfold_protocol::expression::window::window_frame::frame_boundary::Boundary;
use keyfold_protocol::expression::window::window_frame::{FrameBoundary, FrameType};
use keyfold_protocol::expression::{self as message, ExprType};
use keyfold_protocol::subquery_expression::SubqueryType;
use keyfold_syntax::{
    Bound, Call, CastMode, Expr, Frame, FrameUnit, Name, SortOrder, Subquery, Window,
    parse_column_name, parse_data_type, parse_expression, parse_name,
};
use keyfold_types::{Error, Result};
use recursive::recursive;

use super::data_type::known_type;
use super::literal::literal;
use super::{Translator, malformed, required};

impl Translator {
    pub(super) fn operand(&self, message: &Option<impl Borrow<proto::Expression>>) -> Result<Expr> {
        self.expression(required(message.as_ref(), "expression")?.borrow())
    }

    pub(super) fn optional(
        &self,
        message: &Option<impl Borrow<proto::Expression>>,
    ) -> Result<Option<Expr>> {
        message
            .as_ref()
            .map(|message| self.expression(message.borrow()))
            .transpose()
    }

    pub(super) fn expressions(&self, messages: &[proto::Expression]) -> Result<Vec<Expr>> {
        messages
            .iter()
            .map(|message| self.expression(message))
            .collect()
    }

    #[recursive]
    pub(super) fn expression(&self, message: &proto::Expression) -> Result<Expr> {
        Ok(match required(message.expr_type.as_ref(), "expression")? {
            ExprType::Literal(value) => Expr::Literal(literal(value)?),
            ExprType::UnresolvedAttribute(column) if column.is_metadata_column() => {
                return Err(Error::unsupported("metadata columns"));
            }
            ExprType::UnresolvedAttribute(column) => Expr::Column {
                name: parse_column_name(&column.unparsed_identifier)?,
                plan_id: column.plan_id,
            },
            ExprType::UnresolvedStar(star) => Expr::Star {
                target: star
                    .unparsed_target
                    .as_deref()
                    .map(star_target)
                    .transpose()?,
                except: Vec::new(),
                plan_id: star.plan_id,
            },
            ExprType::UnresolvedRegex(regex) => Expr::Regex {
                pattern: regex.col_name.clone(),
                plan_id: regex.plan_id,
            },
            ExprType::UnresolvedFunction(call) => Expr::from(Call {
                distinct: call.is_distinct,
                ..Call::new(
                    function_name(&call.function_name),
                    self.expressions(&call.arguments)?,
                )
            }),
            ExprType::CallFunction(call) => Expr::call(
                parse_name(&call.function_name)?.join("."),
                self.expressions(&call.arguments)?,
            ),
            ExprType::NamedArgumentExpression(argument) => Expr::NamedArgument {
                name: argument.key.clone(),
                value: self.operand(&argument.value)?.into(),
            },
            ExprType::ExpressionString(text) => parse_expression(&text.expression)?,
            ExprType::Alias(alias) => self.alias(alias)?,
            ExprType::Cast(cast) => self.cast(cast)?,
            ExprType::SortOrder(order) => Expr::Sort(self.sort_order(order)?.into()),
            ExprType::Window(window) => Expr::Window(self.window(window)?.into()),
            ExprType::UnresolvedExtractValue(extract) => Expr::Extract {
                value: self.operand(&extract.child)?.into(),
                key: self.operand(&extract.extraction)?.into(),
            },
            ExprType::UpdateFields(update) => Expr::UpdateField {
                structure: self.operand(&update.struct_expression)?.into(),
                path: parse_column_name(&update.field_name)?,
                value: self.optional(&update.value_expression)?.map(Arc::new),
            },
            ExprType::LambdaFunction(lambda) => Expr::Lambda {
                parameters: lambda
                    .arguments
                    .iter()
                    .map(|name| name.name_parts.join("."))
                    .collect(),
                body: self.operand(&lambda.function)?.into(),
            },
            ExprType::UnresolvedNamedLambdaVariable(name) => {
                Expr::LambdaVariable(name.name_parts.clone())
            }
            ExprType::SubqueryExpression(subquery) => self.subquery(subquery)?,
            ExprType::CommonInlineUserDefinedFunction(call) => self.python_call(call)?,
            ExprType::TypedAggregateExpression(_) => {
                return Err(Error::unsupported("Scala aggregators"));
            }
            ExprType::MergeAction(_) => return Err(Error::unsupported("mergeInto")),
            ExprType::DirectShufflePartitionId(_) => {
                return Err(malformed("a partition id outside repartitionById"));
            }
            ExprType::Extension(extension) => return Err(super::unsupported_extension(extension)),
        })
    }

    pub(super) fn alias(&self, alias: &message::Alias) -> Result<Expr> {
        if alias.name.is_empty() {
            return Err(malformed("an alias without a name"));
        }
        Ok(Expr::Alias {
            value: self.operand(&alias.expr)?.into(),
            names: alias.name.clone(),
            metadata: alias
                .metadata
                .as_deref()
                .filter(|json| !json.is_empty())
                .map(Into::into),
        })
    }

    fn cast(&self, cast: &message::Cast) -> Result<Expr> {
        Ok(Expr::Cast {
            value: self.operand(&cast.expr)?.into(),
            data_type: match required(cast.cast_to_type.as_ref(), "type to cast to")? {
                CastToType::Type(message) => known_type(message)?,
                CastToType::TypeStr(text) => parse_data_type(text)?,
            },
            mode: match cast.eval_mode() {
                EvalMode::Unspecified => None,
                EvalMode::Legacy => Some(CastMode::Legacy),
                EvalMode::Ansi => Some(CastMode::Ansi),
                EvalMode::Try => Some(CastMode::Try),
            },
        })
    }

    pub(super) fn sort_orders(&self, orders: &[message::SortOrder]) -> Result<Vec<SortOrder>> {
        orders.iter().map(|order| self.sort_order(order)).collect()
    }

    fn sort_order(&self, order: &message::SortOrder) -> Result<SortOrder> {
        let descending = order.direction() == SortDirection::Descending;
        Ok(SortOrder {
            value: self.operand(&order.child)?,
            descending,
            nulls_first: match order.null_ordering() {
                NullOrdering::SortNullsFirst => true,
                NullOrdering::SortNullsLast => false,
                NullOrdering::SortNullsUnspecified => !descending,
            },
        })
    }

    fn window(&self, window: &message::Window) -> Result<Window> {
        let frame = window.frame_spec.as_ref().map(|frame| {
            Ok::<_, Error>(Frame {
                unit: match frame.frame_type() {
                    FrameType::Row => FrameUnit::Rows,
                    FrameType::Range => FrameUnit::Range,
                    FrameType::Undefined => return Err(malformed("a window frame of no type")),
                },
                lower: self.bound(frame.lower.as_deref())?,
                upper: self.bound(frame.upper.as_deref())?,
            })
        });
        Ok(Window {
            function: self.operand(&window.window_function)?,
            partition_by: self.expressions(&window.partition_spec)?,
            order_by: self.sort_orders(&window.order_spec)?,
            frame: frame.transpose()?,
        })
    }

    fn bound(&self, bound: Option<&FrameBoundary>) -> Result<Bound> {
        Ok(
            match required(
                bound.and_then(|bound| bound.boundary.as_ref()),
                "frame bound",
            )? {
                Boundary::CurrentRow(_) => Bound::CurrentRow,
                Boundary::Unbounded(_) => Bound::Unbounded,
                Boundary::Value(offset) => Bound::Offset(self.expression(offset)?),
            },
        )
    }

    fn subquery(&self, subquery: &proto::SubqueryExpression) -> Result<Expr> {
        let kind = match subquery.subquery_type() {
            SubqueryType::Scalar => Subquery::Scalar,
            SubqueryType::Exists => Subquery::Exists,
            SubqueryType::In => Subquery::In(self.expressions(&subquery.in_subquery_values)?),
            SubqueryType::TableArg => return Err(Error::unsupported("table arguments (asTable)")),
            SubqueryType::Unknown => return Err(malformed("a subquery of no type")),
        };
        let plan = required(
            self.references.get(&subquery.plan_id),
            "plan for a subquery",
        )?;
        Ok(Expr::Subquery {
            plan: plan.clone(),
            kind,
        })
    }
}

fn star_target(text: &str) -> Result<Name> {
    let target = text.strip_suffix(".*");
    parse_column_name(target.ok_or_else(|| malformed(format_args!("the star {text}, without .*")))?)
}

/// The client passes on the words of `agg({"x": "mean"})`, which PySpark with a JVM reads as `avg`.
fn function_name(sent: &str) -> &str {
    match sent {
        "mean" | "average" => "avg",
        other => other,
    }
}
