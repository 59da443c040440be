//! Tells each scan of files which fields of its structs the plan reads, so that it decodes no
//! other.
//!
//! No type changes: the fields that nobody reads come as nulls.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::datatypes::DataType as Arrow;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};
use keyfold_types::{DataType, Field, Schema};

use super::table::FileTable;

/// What is read of a value.
#[derive(Clone)]
enum Use {
    Whole,
    /// Of a struct, or of the structs in a list, by position.
    Fields(BTreeMap<usize, Use>),
}

/// By the names of columns. Two of one name share an entry, which only makes them read more.
type Uses = HashMap<String, Use>;

pub(crate) fn narrow_structs(plan: LogicalPlan) -> Result<LogicalPlan> {
    let scans_structs = |node: &LogicalPlan| {
        let mut fields = node.schema().fields().iter();
        Ok(matches!(node, LogicalPlan::TableScan(_)) && fields.any(|f| has_fields(f.data_type())))
    };
    match plan.exists(scans_structs)? {
        true => Ok(narrow(plan, None)?.data),
        false => Ok(plan),
    }
}

fn has_fields(data_type: &Arrow) -> bool {
    match data_type {
        Arrow::List(item) => has_fields(item.data_type()),
        other => matches!(other, Arrow::Struct(_)),
    }
}

/// Without `above`, all of the node's output is read.
fn narrow(node: LogicalPlan, above: Option<&Uses>) -> Result<Transformed<LogicalPlan>> {
    let beneath = match (&node, above) {
        (LogicalPlan::TableScan(scan), Some(above)) => {
            return Ok(match narrowed(scan, above) {
                Some(scan) => Transformed::yes(LogicalPlan::TableScan(scan)),
                None => Transformed::no(node),
            });
        }
        (LogicalPlan::Projection(projection), _) => {
            let mut uses = Uses::new();
            for (expression, field) in projection.expr.iter().zip(projection.schema.fields()) {
                let of_result = above.and_then(|above| above.get(field.name()));
                add(
                    expression,
                    of_result.cloned().unwrap_or(Use::Whole),
                    &mut uses,
                )?;
            }
            Some(uses)
        }
        (LogicalPlan::Aggregate(_), _) => Some(with_expressions(&node, Uses::new())?),
        (
            LogicalPlan::Filter(_)
            | LogicalPlan::Sort(_)
            | LogicalPlan::Limit(_)
            | LogicalPlan::Join(_),
            Some(above),
        ) => Some(with_expressions(&node, above.clone())?),
        _ => None,
    };
    node.map_children(|child| narrow(child, beneath.as_ref()))
}

fn with_expressions(node: &LogicalPlan, mut uses: Uses) -> Result<Uses> {
    node.apply_expressions(|expression| add(expression, Use::Whole, &mut uses))?;
    Ok(uses)
}

/// Adds what `expression` reads, given what is read of its result.
fn add(expression: &Expr, of_result: Use, uses: &mut Uses) -> Result<TreeNodeRecursion> {
    if let Some((base, position)) = as_field(expression) {
        return add(base, Use::Fields([(position, of_result)].into()), uses);
    }
    match expression {
        Expr::Alias(alias) => add(&alias.expr, of_result, uses),
        Expr::Column(column) => {
            let known = uses.entry(column.name.clone());
            known.or_insert_with(Use::nothing).merge(of_result);
            Ok(TreeNodeRecursion::Continue)
        }
        _ => expression.apply_children(|child| add(child, Use::Whole, uses)),
    }
}

fn as_field(expression: &Expr) -> Option<(&Expr, usize)> {
    let Expr::ScalarFunction(call) = expression else {
        return None;
    };
    match (call.name(), &call.args[..]) {
        ("field" | "field_of_each", [base, Expr::Literal(ScalarValue::Int32(position), _)]) => {
            Some((base, (*position)?.try_into().ok()?))
        }
        _ => None,
    }
}

fn narrowed(scan: &TableScan, uses: &Uses) -> Option<TableScan> {
    let table = source_as_provider(&scan.source).ok()?;
    let source = &table.downcast_ref::<FileTable>()?.source;
    let column = |field: &Field| uses.get(&field.name).unwrap_or(&Use::Whole).of(field);
    let read: Schema = source.schema().iter().map(column).collect();
    let table = FileTable::new(source.reading_only(&read)?);
    Some(TableScan {
        source: provider_as_source(Arc::new(table)),
        ..scan.clone()
    })
}

impl Use {
    fn nothing() -> Self {
        Self::Fields(BTreeMap::new())
    }

    fn merge(&mut self, other: Self) {
        let (Self::Fields(these), Self::Fields(others)) = (&mut *self, other) else {
            *self = Self::Whole;
            return;
        };
        for (position, other) in others {
            let known = these.entry(position);
            known.or_insert_with(Self::nothing).merge(other);
        }
    }

    /// The field, with only what is read of it.
    fn of(&self, field: &Field) -> Field {
        Field {
            data_type: self.of_type(&field.data_type),
            ..field.clone()
        }
    }

    fn of_type(&self, data_type: &DataType) -> DataType {
        match (self, data_type) {
            (Self::Fields(read), DataType::Struct(fields)) => {
                let field = |(&at, within): (&usize, &Self)| Some(within.of(fields.get(at)?));
                DataType::Struct(read.iter().filter_map(field).collect())
            }
            (Self::Fields(_), DataType::Array { element, .. }) => {
                DataType::array(self.of_type(element), true)
            }
            _ => data_type.clone(),
        }
    }
}
