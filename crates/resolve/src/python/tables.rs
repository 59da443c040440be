//! `mapInPandas`, `applyInPandas`, `cogroup` and their Arrow forms: functions from rows to rows.

use std::sync::Arc;

use itertools::Itertools;
use keyfold_functions::Typed;
use keyfold_syntax::{Expr, Plan};
use keyfold_types::{DataType, PythonFunction, PythonRole, Result};
use keyfold_workers::{Call, Shape, Stage};

use crate::PythonStep;
use crate::build::extension;
use crate::expression::{Clause, Site, without_alias};
use crate::resolver::{Resolver, Rows, invalid};
use crate::scope::{ColumnRef, Scope};
use crate::steps::{Step, StepId};

/// The rows that a function is applied to.
struct Side {
    step: StepId,
    keys: Vec<Typed>,
    columns: Vec<ColumnRef>,
}

impl Resolver<'_> {
    /// `inputs` are one plan or the two of a cogroup, each with its keys.
    pub fn apply(
        &mut self,
        function: &Arc<PythonFunction>,
        inputs: &[(Plan, Vec<Expr>)],
    ) -> Result<Rows> {
        let DataType::Struct(schema) = &function.return_type else {
            return Err(invalid(
                "DATATYPE_MISMATCH.UNEXPECTED_RETURN_TYPE",
                format!(
                    "{} must give rows, not {}.",
                    function.name, function.return_type
                ),
                "Give it a schema, such as 'id long, total double'.",
            ));
        };
        let sides = inputs.iter().map(|(plan, keys)| self.side(plan, keys));
        let mut sides: Vec<_> = sides.try_collect()?;
        let left = (sides.len() == 2).then(|| sides[0].columns.len());
        let first = sides.remove(0);
        let mut side = match sides.pop() {
            Some(second) => self.mixed(first, second)?,
            None => first,
        };
        let mut keys = Vec::new();
        for key in side.keys {
            let key = self.normalize(key)?;
            keys.push(self.store(&mut side.step, key));
        }

        // The step's own columns are all new, so the rest of the query sees it as a source.
        let read = side
            .columns
            .iter()
            .chain(&keys)
            .unique_by(|column| &column.id);
        let read = read.cloned().collect_vec();
        let input = self.steps.lower(side.step, &read, self.catalog)?;
        let results = schema.iter().map(|field| {
            let id = self.steps.new_id(&field.name);
            crate::scope::Column::new(id, field.clone())
        });
        let results = results.collect_vec();
        let is_grouped = function.role != PythonRole::Map;
        let names = side.columns.iter().map(|column| Some(column.name().into()));
        let stage = Stage {
            shape: if is_grouped {
                Shape::Groups { left }
            } else {
                Shape::Partitions
            },
            calls: vec![Call {
                function: function.clone(),
                names: names.collect(),
                chained: Vec::new(),
            }],
            environment: self.catalog.python_environment(),
        };
        let [keys, arguments] =
            [keys, side.columns].map(|all| all.iter().map(|c| c.expr()).collect());
        let fields = results
            .iter()
            .map(|column| column.field.to_arrow().with_name(&column.id).into());
        let step = PythonStep {
            needs_grouping: is_grouped,
            ..PythonStep::try_new(
                input,
                stage,
                [keys, arguments, Vec::new()],
                fields.collect(),
            )?
        };
        let source = Step::Source {
            plan: Box::new(extension(step)),
            ids: results.iter().map(|column| column.id.clone()).collect(),
        };
        Ok(Rows {
            step: self.steps.push(source),
            scope: Scope::new(results),
        })
    }

    fn side(&mut self, plan: &Plan, keys: &[Expr]) -> Result<Side> {
        let rows = self.relation(plan)?;
        let mut site = Site::new(&rows, Clause::GroupBy);
        let mut values = Vec::new();
        for key in keys {
            values.extend(self.arguments(&mut site, std::slice::from_ref(without_alias(key)))?);
        }
        Ok(Side {
            step: site.step,
            keys: values,
            columns: rows.scope.columns.to_vec(),
        })
    }

    /// The rows of both sides together: a column that is true on the left, then those of the left
    /// and those of the right, which are null on the other side.
    fn mixed(&mut self, left: Side, right: Side) -> Result<Side> {
        if left.keys.len() != right.keys.len() {
            let (left, right) = (left.keys.len(), right.keys.len());
            return Err(invalid(
                "INVALID_PARAMETER_VALUE.LENGTH",
                format!("Cogroup keys must have same size: {left} != {right}."),
                "Group both sides by as many columns.",
            ));
        }
        let mut rows = [true, false].map(|is_left| vec![Typed::boolean(is_left)]);
        for (owner, side) in [&left, &right].into_iter().enumerate() {
            for column in &side.columns {
                rows[owner].push(column.typed());
                rows[1 - owner]
                    .push(Typed::null(column.field.data_type.clone()).named(column.name()));
            }
        }
        let width = rows[0].len();
        for pair in left
            .keys
            .into_iter()
            .zip(right.keys)
            .map(<[Typed; 2]>::from)
        {
            let [a, b] = [&pair[0].data_type, &pair[1].data_type];
            let common = keyfold_functions::wider_type(a, b, &self.semantics).ok_or_else(|| {
                invalid(
                    "INCOMPATIBLE_COLUMN_TYPE",
                    format!("A key of a cogroup is {a} on the left and {b} on the right."),
                    "Cast one of them.",
                )
            })?;
            for (row, key) in rows.iter_mut().zip(pair) {
                row.push(self.coerce(key, &common)?);
            }
        }
        let nullable = |value: &Typed| self.new_column(&value.name, value.data_type.clone(), true);
        let mut columns = rows[0].iter().map(nullable).collect_vec();
        let values = rows.map(|row| row.into_iter().map(|value| value.expr).collect());
        let step = self.steps.push(Step::Union {
            ids: columns.iter().map(|column| column.id.clone()).collect(),
            inputs: [left.step, right.step].into_iter().zip(values).collect(),
        });
        let keys = columns.split_off(width);
        Ok(Side {
            step,
            keys: keys.iter().map(|key| key.typed()).collect(),
            columns,
        })
    }
}
