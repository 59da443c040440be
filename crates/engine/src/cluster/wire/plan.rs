//! A logical plan as plain data, which comes back node for node and with the same schemas.
//!
//! DataFusion's own format builds a plan anew, and so derives other column names than the
//! resolver chose.

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchemaRef, JoinConstraint, NullEquality};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{
    Aggregate, EmptyRelation, Expr, Filter, Join, Limit, LogicalPlan, Projection, Sort, SortExpr,
    TableScan, Union, Unnest, UserDefinedLogicalNode, Values, Window,
};
use datafusion_proto::protobuf::{self, DfSchema};
use itertools::Itertools;
use keyfold_resolve::{Arrange, Arrangement, Derive, Expand, NumberRows, PythonStep};
use keyfold_types::{Error, Result};
use keyfold_workers::Stage;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::functions::{described, message, pack, unpack};
use super::unsendable;
use crate::cluster::cut::extension;

/// Each node comes after its inputs.
#[derive(Serialize, Deserialize)]
pub(crate) struct PackedPlan(Vec<Packed>);

#[derive(Serialize, Deserialize)]
struct Packed {
    node: Node,
    inputs: usize,
    schema: ByteBuf,
}

type Value = ByteBuf;

/// A key, whether it ascends, and whether its nulls come first.
type Key = (Value, bool, bool);

#[derive(Serialize, Deserialize)]
enum Node {
    Leaf,
    Empty {
        one_row: bool,
    },
    Values(Vec<Vec<Value>>),
    Project(Vec<Value>),
    Filter(Value),
    Aggregate {
        keys: Vec<Value>,
        calls: Vec<Value>,
    },
    Window(Vec<Value>),
    Join {
        keys: [Vec<Value>; 2],
        filter: Option<Value>,
        join_type: i32,
        nulls_match: bool,
        null_aware: bool,
    },
    Sort(Vec<Key>, Option<usize>),
    Limit {
        skip: Option<Value>,
        fetch: Option<Value>,
    },
    Unnest {
        columns: Vec<Value>,
        options: ByteBuf,
    },
    Union,
    Expand(Vec<Vec<Value>>),
    Derive(Vec<(String, Value)>),
    NumberRows(String),
    Python {
        stage: Arc<Stage>,
        keys: Vec<Value>,
        arguments: Vec<Value>,
        kept: Vec<Value>,
    },
    RoundRobin(Option<usize>),
    Hash(Vec<Value>, Option<usize>),
    ById(Value, usize),
    Range(Vec<Key>, Option<usize>),
    Coalesce(usize),
    SortPartitions(Vec<Key>),
    Tail(usize),
}

impl PackedPlan {
    /// Leaves the scans out, and shows them to `on_leaf` in order.
    pub fn new(plan: &LogicalPlan, mut on_leaf: impl FnMut(&TableScan)) -> Result<Self> {
        let mut nodes = Vec::new();
        // Visiting the last input first and then reversing puts each node after its inputs.
        let mut pending = vec![plan];
        while let Some(plan) = pending.pop() {
            let inputs = plan.inputs();
            nodes.push(Packed {
                node: Node::of(plan)?,
                inputs: inputs.len(),
                schema: described::<DfSchema, _>(plan.schema())?,
            });
            pending.extend(inputs);
        }
        nodes.reverse();
        plan.apply(|node| {
            if let LogicalPlan::TableScan(scan) = node {
                on_leaf(scan);
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(Self(nodes))
    }

    /// `leaf` gives each scan in turn, with the schema that it must have.
    pub fn unpack(
        self,
        context: &TaskContext,
        mut leaf: impl FnMut(DFSchemaRef) -> Result<LogicalPlan>,
    ) -> Result<LogicalPlan> {
        let mut done: Vec<LogicalPlan> = Vec::new();
        for packed in self.0 {
            let schema = message::<DfSchema>(&packed.schema)?.try_into();
            let schema = schema.map_err(Error::internal)?;
            let inputs = done.split_off(done.len().saturating_sub(packed.inputs));
            done.push(match packed.node {
                Node::Leaf => leaf(schema)?,
                node => node.build(inputs, schema, context)?,
            });
        }
        done.pop().ok_or_else(malformed)
    }
}

fn malformed() -> Error {
    Error::internal("A plan was damaged on its way to an executor.")
}

fn pack_all<'a>(values: impl IntoIterator<Item = &'a Expr>) -> Result<Vec<Value>> {
    values.into_iter().map(pack).collect()
}

fn pack_keys(keys: &[SortExpr]) -> Result<Vec<Key>> {
    let key = |key: &SortExpr| Ok((pack(&key.expr)?, key.asc, key.nulls_first));
    keys.iter().map(key).collect()
}

impl Node {
    fn of(plan: &LogicalPlan) -> Result<Self> {
        Ok(match plan {
            LogicalPlan::TableScan(_) => Self::Leaf,
            LogicalPlan::EmptyRelation(empty) => Self::Empty {
                one_row: empty.produce_one_row,
            },
            LogicalPlan::Values(node) => {
                Self::Values(node.values.iter().map(pack_all).try_collect()?)
            }
            LogicalPlan::Projection(node) => Self::Project(pack_all(&node.expr)?),
            LogicalPlan::SubqueryAlias(node) => {
                let columns = node.input.schema().columns().into_iter();
                Self::Project(pack_all(&columns.map(Expr::Column).collect_vec())?)
            }
            LogicalPlan::Filter(node) => Self::Filter(pack(&node.predicate)?),
            LogicalPlan::Aggregate(node) => Self::Aggregate {
                keys: pack_all(&node.group_expr)?,
                calls: pack_all(&node.aggr_expr)?,
            },
            LogicalPlan::Window(node) => Self::Window(pack_all(&node.window_expr)?),
            LogicalPlan::Join(join) => Self::Join {
                keys: [
                    pack_all(join.on.iter().map(|(left, _)| left))?,
                    pack_all(join.on.iter().map(|(_, right)| right))?,
                ],
                filter: join.filter.as_ref().map(pack).transpose()?,
                join_type: protobuf::JoinType::from(join.join_type).into(),
                nulls_match: join.null_equality == NullEquality::NullEqualsNull,
                null_aware: join.null_aware,
            },
            LogicalPlan::Sort(node) => Self::Sort(pack_keys(&node.expr)?, node.fetch),
            LogicalPlan::Limit(node) => Self::Limit {
                skip: node.skip.as_deref().map(pack).transpose()?,
                fetch: node.fetch.as_deref().map(pack).transpose()?,
            },
            LogicalPlan::Unnest(node) => {
                let columns = node.exec_columns.iter().cloned();
                Self::Unnest {
                    columns: pack_all(&columns.map(Expr::Column).collect_vec())?,
                    options: described::<protobuf::UnnestOptions, _>(&node.options)?,
                }
            }
            LogicalPlan::Union(_) => Self::Union,
            LogicalPlan::Extension(extension) => Self::of_extension(extension.node.as_ref())?,
            other => return Err(unsendable(other.display())),
        })
    }

    fn of_extension(node: &dyn UserDefinedLogicalNode) -> Result<Self> {
        let any = node.as_any();
        if let Some(Expand { projections, .. }) = any.downcast_ref() {
            return Ok(Self::Expand(
                projections.iter().map(pack_all).try_collect()?,
            ));
        }
        if let Some(Derive { values, .. }) = any.downcast_ref() {
            let packed = |(name, value): &(String, Expr)| Ok((name.clone(), pack(value)?));
            return Ok(Self::Derive(
                values.iter().map(packed).collect::<Result<_>>()?,
            ));
        }
        if let Some(NumberRows { column, .. }) = any.downcast_ref() {
            return Ok(Self::NumberRows(column.clone()));
        }
        if let Some(step) = any.downcast_ref::<PythonStep>() {
            return Ok(Self::Python {
                stage: step.stage.clone(),
                keys: pack_all(&step.keys)?,
                arguments: pack_all(&step.arguments)?,
                kept: pack_all(&step.kept)?,
            });
        }
        let Some(Arrange { arrangement, .. }) = any.downcast_ref() else {
            return Err(unsendable(node.name()));
        };
        Ok(match arrangement {
            Arrangement::RoundRobin(count) => Self::RoundRobin(*count),
            Arrangement::Hash(keys, count) => Self::Hash(pack_all(keys)?, *count),
            Arrangement::ById(id, count) => Self::ById(pack(id)?, *count),
            Arrangement::Range(keys, count) => Self::Range(pack_keys(keys)?, *count),
            Arrangement::Coalesce(count) => Self::Coalesce(*count),
            Arrangement::SortPartitions(keys) => Self::SortPartitions(pack_keys(keys)?),
            Arrangement::Tail(rows) => Self::Tail(*rows),
        })
    }

    fn build(
        self,
        inputs: Vec<LogicalPlan>,
        schema: DFSchemaRef,
        context: &TaskContext,
    ) -> Result<LogicalPlan> {
        let value = |value: Value| unpack(&value, context);
        let values = |values: Vec<Value>| values.into_iter().map(value).collect::<Result<Vec<_>>>();
        let rows = |rows: Vec<_>| rows.into_iter().map(values).collect::<Result<Vec<_>>>();
        let key = |(key, asc, nulls_first)| Ok(SortExpr::new(value(key)?, asc, nulls_first));
        let keys = |keys: Vec<Key>| keys.into_iter().map(key).collect::<Result<Vec<_>>>();
        let input = || inputs.first().cloned().ok_or_else(malformed);
        let arranged = |arrangement| {
            let input = input()?;
            Ok::<_, Error>(extension(Arrange { input, arrangement }))
        };
        Ok(match self {
            Self::Leaf => return Err(malformed()),
            Self::Empty { one_row } => LogicalPlan::EmptyRelation(EmptyRelation {
                produce_one_row: one_row,
                schema,
            }),
            Self::Values(given) => LogicalPlan::Values(Values {
                schema,
                values: rows(given)?,
            }),
            Self::Project(columns) => LogicalPlan::Projection(Projection::try_new_with_schema(
                values(columns)?,
                input()?.into(),
                schema,
            )?),
            Self::Filter(condition) => {
                LogicalPlan::Filter(Filter::try_new(value(condition)?, input()?.into())?)
            }
            Self::Aggregate { keys, calls } => {
                LogicalPlan::Aggregate(Aggregate::try_new_with_schema(
                    input()?.into(),
                    values(keys)?,
                    values(calls)?,
                    schema,
                )?)
            }
            Self::Window(calls) => LogicalPlan::Window(Window {
                input: input()?.into(),
                window_expr: values(calls)?,
                schema,
            }),
            Self::Join {
                keys: [left, right],
                filter,
                join_type,
                nulls_match,
                null_aware,
            } => LogicalPlan::Join(Join {
                left: input()?.into(),
                right: inputs.last().cloned().ok_or_else(malformed)?.into(),
                on: std::iter::zip(values(left)?, values(right)?).collect(),
                filter: filter.map(value).transpose()?,
                join_type: protobuf::JoinType::try_from(join_type)
                    .map_err(Error::internal)?
                    .into(),
                join_constraint: JoinConstraint::On,
                schema,
                null_equality: match nulls_match {
                    true => NullEquality::NullEqualsNull,
                    false => NullEquality::NullEqualsNothing,
                },
                null_aware,
            }),
            Self::Sort(order, fetch) => LogicalPlan::Sort(Sort {
                expr: keys(order)?,
                input: input()?.into(),
                fetch,
            }),
            Self::Limit { skip, fetch } => LogicalPlan::Limit(Limit {
                skip: skip.map(value).transpose()?.map(Box::new),
                fetch: fetch.map(value).transpose()?.map(Box::new),
                input: input()?.into(),
            }),
            Self::Unnest { columns, options } => {
                let columns = values(columns)?;
                let columns = columns.iter().filter_map(Expr::try_as_col).cloned();
                let options = (&message::<protobuf::UnnestOptions>(&options)?).into();
                LogicalPlan::Unnest(Unnest::try_new(
                    input()?.into(),
                    columns.collect(),
                    options,
                )?)
            }
            Self::Union => LogicalPlan::Union(Union {
                inputs: inputs.iter().cloned().map(Arc::new).collect(),
                schema,
            }),
            Self::Expand(projections) => extension(Expand {
                input: input()?,
                projections: rows(projections)?,
                schema,
            }),
            Self::Derive(named) => {
                let unpacked = |(name, packed)| Ok((name, value(packed)?));
                extension(Derive {
                    input: input()?,
                    values: named.into_iter().map(unpacked).collect::<Result<_>>()?,
                    schema,
                })
            }
            Self::NumberRows(column) => extension(NumberRows::try_new(input()?, column)?),
            Self::Python {
                stage,
                keys,
                arguments,
                kept,
            } => extension(PythonStep {
                input: input()?,
                stage,
                keys: values(keys)?,
                arguments: values(arguments)?,
                kept: values(kept)?,
                schema,
                needs_grouping: false,
            }),
            Self::RoundRobin(count) => arranged(Arrangement::RoundRobin(count))?,
            Self::Hash(by, count) => arranged(Arrangement::Hash(values(by)?, count))?,
            Self::ById(id, count) => arranged(Arrangement::ById(value(id)?, count))?,
            Self::Range(order, count) => arranged(Arrangement::Range(keys(order)?, count))?,
            Self::Coalesce(count) => arranged(Arrangement::Coalesce(count))?,
            Self::SortPartitions(order) => arranged(Arrangement::SortPartitions(keys(order)?))?,
            Self::Tail(rows) => arranged(Arrangement::Tail(rows))?,
        })
    }
}
