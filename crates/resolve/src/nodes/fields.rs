//! Finds and types columns in time that does not grow with a schema's width. DataFusion's own
//! schema searches all of its fields for each column.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{Field, FieldRef};
use datafusion_common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion_common::{Column, DFSchema, DFSchemaRef, ExprSchema, TableReference};
use datafusion_common::{Result as FusionResult, internal_datafusion_err};
use datafusion_expr::{Expr, ExprSchemable};
use keyfold_types::Result;

/// A search of so few fields costs less than an index of them.
const FEW: usize = 32;

/// A field, and the table that it belongs to.
type Qualified = (Option<TableReference>, FieldRef);

/// A schema with an index.
#[derive(Debug)]
pub struct Fields<'a> {
    schema: &'a DFSchema,
    /// `None` if the fields are few, or if only their tables tell some apart.
    positions: Option<HashMap<&'a str, usize>>,
    added: HashMap<&'a str, FieldRef>,
}

impl<'a> Fields<'a> {
    pub fn new(schema: &'a DFSchema) -> Self {
        let (fields, added) = (schema.fields(), HashMap::new());
        let names = fields.iter().map(|field| field.name().as_str());
        let positions = (fields.len() > FEW).then(|| names.zip(0..).collect::<HashMap<_, _>>());
        Self {
            schema,
            positions: positions.filter(|positions| positions.len() == fields.len()),
            added,
        }
    }

    /// Lets later expressions read a column that the schema lacks.
    pub(crate) fn add(&mut self, name: &'a str, field: FieldRef) {
        self.added.insert(name, field);
    }

    pub fn position(&self, column: &Column) -> Option<usize> {
        let Some(positions) = &self.positions else {
            return self.schema.maybe_index_of_column(column);
        };
        let position = *positions.get(column.name.as_str())?;
        let (table, _) = self.schema.qualified_field(position);
        (column.relation.is_none() || column.relation.as_ref() == table).then_some(position)
    }

    /// Adds the positions of those columns of `value` that are here, with repeats.
    pub fn note_reads(&self, value: &Expr, positions: &mut Vec<usize>) {
        // The visitor never fails.
        let _ = value.apply(|part| {
            positions.extend(part.try_as_col().and_then(|column| self.position(column)));
            Ok(TreeNodeRecursion::Continue)
        });
    }

    /// `positions` and those of the columns that `values` read, in order and each once.
    pub fn read_by<'e>(
        &self,
        values: impl IntoIterator<Item = &'e Expr>,
        mut positions: Vec<usize>,
    ) -> Vec<usize> {
        for value in values {
            self.note_reads(value, &mut positions);
        }
        positions.sort_unstable();
        positions.dedup();
        positions
    }

    /// The field of the column that `value` gives.
    pub fn of(&self, value: &Expr) -> Result<Qualified> {
        Ok(match value {
            Expr::Column(column) => {
                let field = self.field_from_column(column)?;
                (column.relation.clone(), field.clone())
            }
            Expr::Alias(alias) => {
                let field = Field::clone(&self.of(&alias.expr)?.1).with_name(&alias.name);
                (alias.relation.clone(), Arc::new(field))
            }
            _ => value.to_field(self)?,
        })
    }

    /// The schema of the columns that `values` give.
    pub fn schema_of<'e>(&self, values: impl IntoIterator<Item = &'e Expr>) -> Result<DFSchemaRef> {
        let fields = values.into_iter().map(|value| self.of(value));
        let (fields, metadata) = (fields.collect::<Result<_>>()?, self.schema.metadata());
        Ok(DFSchema::new_with_metadata(fields, metadata.clone())?.into())
    }
}

impl ExprSchema for Fields<'_> {
    fn field_from_column(&self, column: &Column) -> FusionResult<&FieldRef> {
        let given = || Some(&self.schema.fields()[self.position(column)?]);
        let field = self.added.get(column.name.as_str()).or_else(given);
        field.ok_or_else(|| internal_datafusion_err!("no step gives the column {column}"))
    }
}
