//! Expressions as bytes. DataFusion's format carries the tree, and each function in it travels as
//! what it was bound from.

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{ScalarValue, TableReference, not_impl_err};
use datafusion::error::Result as FusionResult;
use datafusion::execution::TaskContext;
use datafusion::functions_window::all_default_window_functions;
use datafusion::logical_expr::{
    AggregateUDF, Expr, Extension, HigherOrderUDF, LogicalPlan, ScalarUDF,
    WindowFunctionDefinition, WindowUDF,
};
use datafusion_proto::logical_plan::LogicalExtensionCodec;
use datafusion_proto::logical_plan::from_proto::parse_expr;
use datafusion_proto::logical_plan::to_proto::serialize_expr;
use datafusion_proto::protobuf::{self, ArrowType, LogicalExprNode};
use keyfold_fold::{Argument, Call};
use keyfold_functions::{Recipe, Sealed};
use keyfold_resolve::{FoldFunction, Half, SingleRow};
use keyfold_types::{Error, Result};
use prost::Message;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{decode, encode, unsendable};
use crate::cluster::partition_number;
use crate::cluster::range_function::RangeFunction;

pub(super) fn pack(expression: &Expr) -> Result<ByteBuf> {
    // DataFusion drops the errors of a codec, so they are looked for first.
    expression.apply(|part| {
        match part {
            // Its body is looked through when it is packed. Twice would double at each level.
            Expr::ScalarFunction(call) if call.func.inner().is::<Sealed>() => {}
            Expr::ScalarFunction(call) => drop(Scalar::of(&call.func)?),
            Expr::HigherOrderFunction(call) => drop(higher_order(&call.func)?),
            Expr::AggregateFunction(call) => drop(Fold::of(&call.func)?),
            Expr::WindowFunction(call) => {
                if let WindowFunctionDefinition::AggregateUDF(function) = &call.fun {
                    Fold::of(function)?;
                }
            }
            _ => {}
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    let node = serialize_expr(expression, &Functions::default()).map_err(Error::internal)?;
    Ok(node.encode_to_vec().into())
}

pub(super) fn unpack(bytes: &[u8], context: &TaskContext) -> Result<Expr> {
    unpack_for(partition_number(context, 0), bytes, context)
}

fn unpack_for(partition: usize, bytes: &[u8], context: &TaskContext) -> Result<Expr> {
    let node: LogicalExprNode = message(bytes)?;
    parse_expr(&node, context, &Functions { partition }).map_err(Error::internal)
}

pub(super) fn message<M: Message + Default>(bytes: &[u8]) -> Result<M> {
    M::decode(bytes).map_err(Error::internal)
}

/// One of DataFusion's messages, from the value that it describes.
pub(super) fn described<M, T>(value: T) -> Result<ByteBuf>
where
    M: Message + TryFrom<T, Error: std::fmt::Display>,
{
    let message = M::try_from(value).map_err(Error::internal)?;
    Ok(message.encode_to_vec().into())
}

#[derive(Serialize, Deserialize)]
enum Scalar {
    Kernel(Recipe),
    SingleRow,
    Range(RangeFunction),
    /// Its body and the type of its result.
    Sealed(ByteBuf, ByteBuf),
}

impl Scalar {
    fn of(function: &ScalarUDF) -> Result<Self> {
        let inner = function.inner();
        if let Some(Sealed { body, result, .. }) = inner.downcast_ref() {
            return Ok(Self::Sealed(
                pack(body)?,
                described::<ArrowType, _>(result)?,
            ));
        }
        let kernel = Recipe::of_scalar(function).map(Self::Kernel);
        kernel
            .or_else(|| inner.downcast_ref::<SingleRow>().map(|_| Self::SingleRow))
            .or_else(|| inner.downcast_ref().cloned().map(Self::Range))
            .ok_or_else(|| unsendable(format_args!("the function {}", function.name())))
    }

    fn bind(self, partition: usize) -> Result<ScalarUDF> {
        match self {
            Self::Kernel(recipe) => recipe.scalar(partition),
            Self::SingleRow => Ok(SingleRow::function()),
            Self::Range(function) => Ok(function.into()),
            Self::Sealed(body, result) => {
                let body = unpack_for(partition, &body, &TaskContext::default())?;
                let result = DataType::try_from(&message::<ArrowType>(&result)?);
                Ok(Sealed::new(body, result.map_err(Error::internal)?).into())
            }
        }
    }
}

fn higher_order(function: &HigherOrderUDF) -> Result<Recipe> {
    Recipe::of_higher_order(function)
        .ok_or_else(|| unsendable(format_args!("the function {}", function.name())))
}

/// A [`FoldFunction`].
#[derive(Serialize, Deserialize)]
struct Fold {
    name: String,
    /// The name, type and constant value of each.
    arguments: Vec<(String, ByteBuf, Option<ByteBuf>)>,
    distinct: bool,
    ignore_nulls: Option<bool>,
    /// Whether each key descends, and has its nulls first.
    within_group: Vec<(bool, bool)>,
    ansi: bool,
    /// Whether each half that was taken is the first.
    halves: Vec<bool>,
}

impl Fold {
    fn of(function: &AggregateUDF) -> Result<Self> {
        let FoldFunction { call, halves, .. } = FoldFunction::of(function)
            .ok_or_else(|| unsendable(format_args!("the aggregate {}", function.name())))?;
        let Call {
            name,
            arguments,
            distinct,
            ignore_nulls,
            within_group,
            ansi,
        } = call.as_ref();
        let argument = |argument: &Argument| {
            let constant = argument.constant.as_ref().map(|value| {
                described::<protobuf::ScalarValue, _>(&ScalarValue::try_from_array(value, 0)?)
            });
            let data_type = described::<ArrowType, _>(&argument.data_type)?;
            Ok((argument.name.clone(), data_type, constant.transpose()?))
        };
        let order = within_group.iter();
        Ok(Self {
            name: name.clone(),
            arguments: arguments.iter().map(argument).collect::<Result<_>>()?,
            distinct: *distinct,
            ignore_nulls: *ignore_nulls,
            within_group: order.map(|key| (key.descending, key.nulls_first)).collect(),
            ansi: *ansi,
            halves: halves.iter().map(|half| *half == Half::First).collect(),
        })
    }

    fn bind(self) -> Result<FoldFunction> {
        let argument = |(name, data_type, constant): (String, ByteBuf, Option<ByteBuf>)| {
            let constant = constant.map(|value| {
                let value = ScalarValue::try_from(&message::<protobuf::ScalarValue>(&value)?);
                Ok::<_, Error>(value.map_err(Error::internal)?.to_array()?)
            });
            let data_type = DataType::try_from(&message::<ArrowType>(&data_type)?);
            Ok(Argument {
                name,
                data_type: data_type.map_err(Error::internal)?,
                constant: constant.transpose()?,
            })
        };
        let (arguments, order) = (self.arguments.into_iter(), self.within_group.into_iter());
        let whole = FoldFunction::bind(Call {
            name: self.name,
            arguments: arguments.map(argument).collect::<Result<_>>()?,
            distinct: self.distinct,
            ignore_nulls: self.ignore_nulls,
            within_group: order.map(|key| SortOptions::new(key.0, key.1)).collect(),
            ansi: self.ansi,
        })?;
        let halve = |function: FoldFunction, first| {
            function.half(if first { Half::First } else { Half::Second })
        };
        let half = self.halves.into_iter().try_fold(whole, halve);
        half.ok_or_else(|| Error::internal("An aggregate has no halves."))
    }
}

fn append(value: &impl Serialize, bytes: &mut Vec<u8>) -> FusionResult<()> {
    bytes.extend_from_slice(&encode(value)?);
    Ok(())
}

#[derive(Debug, Default)]
struct Functions {
    /// That of the task that decodes.
    partition: usize,
}

impl LogicalExtensionCodec for Functions {
    fn try_encode_udf(&self, function: &ScalarUDF, bytes: &mut Vec<u8>) -> FusionResult<()> {
        append(&Scalar::of(function)?, bytes)
    }

    fn try_decode_udf(&self, _: &str, bytes: &[u8]) -> FusionResult<Arc<ScalarUDF>> {
        Ok(decode::<Scalar>(bytes)?.bind(self.partition)?.into())
    }

    fn try_encode_higher_order_function(
        &self,
        function: &HigherOrderUDF,
        bytes: &mut Vec<u8>,
    ) -> FusionResult<()> {
        append(&higher_order(function)?, bytes)
    }

    fn try_decode_higher_order_function(
        &self,
        _: &str,
        bytes: &[u8],
    ) -> FusionResult<Arc<HigherOrderUDF>> {
        Ok(decode::<Recipe>(bytes)?.higher_order()?.into())
    }

    fn try_encode_udaf(&self, function: &AggregateUDF, bytes: &mut Vec<u8>) -> FusionResult<()> {
        append(&Fold::of(function)?, bytes)
    }

    fn try_decode_udaf(&self, _: &str, bytes: &[u8]) -> FusionResult<Arc<AggregateUDF>> {
        Ok(Arc::new(decode::<Fold>(bytes)?.bind()?.into()))
    }

    /// These are DataFusion's own, of which the planner reads only the name.
    fn try_decode_udwf(&self, name: &str, _: &[u8]) -> FusionResult<Arc<WindowUDF>> {
        let mut known = all_default_window_functions().into_iter();
        let function = known.find(|function| function.name() == name);
        Ok(function.ok_or_else(|| unsendable(format_args!("the window function {name}")))?)
    }

    fn try_encode(&self, _: &Extension, _: &mut Vec<u8>) -> FusionResult<()> {
        no_plans()
    }

    fn try_decode(&self, _: &[u8], _: &[LogicalPlan], _: &TaskContext) -> FusionResult<Extension> {
        no_plans()
    }

    fn try_encode_table_provider(
        &self,
        _: &TableReference,
        _: Arc<dyn TableProvider>,
        _: &mut Vec<u8>,
    ) -> FusionResult<()> {
        no_plans()
    }

    fn try_decode_table_provider(
        &self,
        _: &[u8],
        _: &TableReference,
        _: SchemaRef,
        _: &TaskContext,
    ) -> FusionResult<Arc<dyn TableProvider>> {
        no_plans()
    }
}

/// The resolver leaves no subquery in an expression.
fn no_plans<T>() -> FusionResult<T> {
    not_impl_err!("a plan inside an expression")
}
