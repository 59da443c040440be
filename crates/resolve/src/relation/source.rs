//! The leaves of a plan: views, common table expressions, inline rows and what the engine supplies.

use datafusion_common::DFSchema;
use datafusion_expr::{EmptyRelation, LogicalPlan, Values};
use itertools::Itertools;
use keyfold_functions::Typed;
use keyfold_syntax::{Call, Expr, Name, Options, Plan, Relation};
use keyfold_types::{DataType, Error, Result, quote, quote_parts};

use crate::expression::{Clause, Site, generator_in};
use crate::extent::ID_BYTES;
use crate::resolver::{Resolver, Rows, invalid};
use crate::scope::{Column, ColumnRef, Scope};
use crate::steps::{Step, reads};
use crate::{Resolved, View};

/// A named query of a `WITH` clause. Each use resolves it again, and so has ids of its own.
pub(crate) struct CommonTable {
    name: String,
    definition: View,
    /// How many queries enclosed its definition.
    pub(super) depth: usize,
    /// Tells it from any other of the query.
    pub(super) number: usize,
}

impl Resolver<'_> {
    pub(super) fn source(&mut self, plan: &Plan) -> Result<Rows> {
        let source = self.catalog.source(plan)?;
        let rows = self.adopt(source)?;
        if let Relation::Read(read) = plan.relation() {
            self.reads.insert(rows.step, read.clone());
        }
        Ok(rows)
    }

    /// Gives the columns of a finished plan new ids.
    pub(super) fn adopt(
        &mut self,
        Resolved {
            plan,
            schema,
            scope,
            repeats,
        }: Resolved,
    ) -> Result<Rows> {
        // A query that must wait for room does so before it holds a wide table's columns.
        let bytes = self.extent.bytes(&self.steps) + schema.len() * ID_BYTES;
        self.catalog.keep_going(bytes)?;
        self.repeats.add(repeats);
        let columns = schema
            .iter()
            .map(|field| Column::new(self.steps.new_id(&field.name), field.clone()));
        let columns: Vec<_> = columns.collect();
        let ids = columns.iter().map(|column| column.id.clone()).collect();
        let scope = match scope {
            Some(old) => {
                let pairs = old.columns.iter().zip(&columns);
                old.succeed(
                    pairs
                        .map(|(old, new)| old.with(new.id.clone(), new.field.clone()))
                        .collect(),
                )
            }
            None => Scope::new(columns),
        };
        Ok(Rows {
            step: self.steps.push(Step::Source {
                plan: plan.into(),
                ids,
            }),
            scope,
        })
    }

    pub(super) fn with(&mut self, tables: &[(String, Plan)], input: &Plan) -> Result<Rows> {
        let (outside, depth) = (self.tables.len(), self.enclosing.len());
        for (name, plan) in tables {
            self.define_table(name, View::Query(plan.clone().into()), depth);
        }
        let rows = self.relation(input);
        self.tables.truncate(outside);
        rows
    }

    fn define_table(&mut self, name: &str, definition: View, depth: usize) {
        self.tables_defined += 1;
        self.tables.push(CommonTable {
            name: name.into(),
            definition,
            depth,
            number: self.tables_defined,
        });
    }

    /// Resolves `input` where `name` stands for rows at hand.
    pub(super) fn with_rows(&mut self, name: &str, rows: Resolved, input: &Plan) -> Result<Rows> {
        self.define_table(name, View::Fixed(rows), 0);
        let rows = self.relation(input);
        self.tables.pop();
        rows
    }

    pub(super) fn table(&mut self, name: &Name, options: &Options) -> Result<Rows> {
        if let Some(option) = options.keys().next() {
            return Err(Error::unsupported(format_args!(
                "the option `{option}` on a table"
            )));
        }
        let rows = match self.common_table(name) {
            Some(position) => {
                let CommonTable {
                    definition, depth, ..
                } = &self.tables[position];
                match definition.clone() {
                    View::Query(plan) => self.where_defined(&plan, position, *depth)?,
                    View::Fixed(rows) => self.adopt(rows)?,
                }
            }
            None => self.view(name)?,
        };
        // The frames inside a view are not those of the query that uses it.
        Ok(Rows {
            scope: Scope::new(rows.scope.columns.clone()),
            step: rows.step,
        }
        .qualified(name))
    }

    /// The position of the common table that a name stands for.
    pub(super) fn common_table(&self, name: &Name) -> Option<usize> {
        let [name] = &name[..] else { return None };
        self.tables
            .iter()
            .rposition(|table| self.same_name(name, &table.name))
    }

    fn view(&mut self, name: &Name) -> Result<Rows> {
        let quoted = quote_parts(name);
        match self.catalog.view(name)? {
            Some(View::Fixed(resolved)) => self.adopt(resolved),
            Some(View::Query(_)) if self.open_views.contains(name) => Err(invalid(
                "RECURSIVE_VIEW",
                format!("The view {quoted} is defined in terms of itself."),
                "Give the new view another name.",
            )),
            Some(View::Query(plan)) => {
                self.open_views.push(name.clone());
                let rows = self.where_defined(&plan, 0, 0);
                self.open_views.pop();
                rows
            }
            None => Err(invalid(
                "TABLE_OR_VIEW_NOT_FOUND",
                format!("There is no table or view named {quoted}."),
                "Register a DataFrame with createOrReplaceTempView; SHOW TABLES lists what there is.",
            )
            .with_parameter("relationName", quoted)),
        }
    }

    /// Resolves a plan that sees only the first so many common tables and enclosing queries.
    fn where_defined(&mut self, plan: &Plan, tables: usize, depth: usize) -> Result<Rows> {
        let mut later_tables = self.tables.split_off(tables);
        let mut inner_queries = self.enclosing.split_off(depth.min(self.enclosing.len()));
        let rows = self.relation(plan);
        self.tables.append(&mut later_tables);
        self.enclosing.append(&mut inner_queries);
        rows
    }

    pub(super) fn values(&mut self, rows: &[Vec<Expr>]) -> Result<Rows> {
        let mut site = Site::new(&self.one_row(), Clause::Other("VALUES"));
        let width = rows.first().map_or(0, Vec::len);
        let mut values = Vec::with_capacity(rows.len());
        for row in rows {
            let row: Vec<_> = row
                .iter()
                .map(|value| self.value(&mut site, value))
                .try_collect()?;
            if row.len() != width {
                let message = format!("VALUES has rows of both {width} and {} columns.", row.len());
                return Err(invalid(
                    "INVALID_INLINE_TABLE.NUM_COLUMNS_MISMATCH",
                    message,
                    "Fill the gaps with NULL.",
                ));
            }
            if let Some(value) = row.iter().find(|value| !reads(&value.expr).is_empty()) {
                let message = format!("\"{}\" in VALUES is not a constant.", value.name);
                return Err(invalid(
                    "INVALID_INLINE_TABLE.CANNOT_EVALUATE_EXPRESSION_IN_INLINE_TABLE",
                    message,
                    "Use SELECT with UNION ALL instead.",
                ));
            }
            values.push(row);
        }
        let mut columns = Vec::new();
        for position in 0..width {
            let name = match rows.first().map(|row| &row[position]) {
                Some(Expr::Alias { names, .. }) => names.concat(),
                _ => format!("col{}", position + 1),
            };
            let cells: Vec<_> = values.iter().map(|row| &row[position]).collect();
            columns.push(self.common_column(
                &name,
                &cells,
                "INVALID_INLINE_TABLE.INCOMPATIBLE_TYPES_IN_INLINE_TABLE",
            )?);
        }
        self.constant_rows(columns, values)
    }

    pub(super) fn constant_rows(
        &mut self,
        columns: Vec<ColumnRef>,
        rows: Vec<Vec<Typed>>,
    ) -> Result<Rows> {
        let values: Vec<_> = rows
            .into_iter()
            .map(|row| self.fit(row, &columns))
            .try_collect()?;
        let fields = columns
            .iter()
            .map(|column| column.field.to_arrow().with_name(&column.id));
        let schema =
            DFSchema::from_unqualified_fields(fields.collect(), Default::default())?.into();
        let plan = Box::new(match values.is_empty() {
            true => LogicalPlan::EmptyRelation(EmptyRelation {
                produce_one_row: false,
                schema,
            }),
            false => LogicalPlan::Values(Values { schema, values }),
        });
        let ids = columns.iter().map(|column| column.id.clone()).collect();
        Ok(Rows {
            step: self.steps.push(Step::Source { plan, ids }),
            scope: Scope::new(columns),
        })
    }

    pub(super) fn table_function(&mut self, name: &str, arguments: &[Expr]) -> Result<Rows> {
        if name.eq_ignore_ascii_case("range") {
            return self.range(arguments);
        }
        if let Some(defined) = self.defined(name) {
            return self.defined_table(&Call::new(name, arguments.to_vec()), &defined);
        }
        let rows = self.one_row();
        self.generated(&rows, name, arguments, false)
    }

    /// The columns of a generator in `FROM`, for each of `rows`.
    pub(super) fn generated(
        &mut self,
        rows: &Rows,
        name: &str,
        arguments: &[Expr],
        outer: bool,
    ) -> Result<Rows> {
        if let Some(function) = self.catalog.python_function(name, true) {
            let call = Call::of_python(function, arguments.to_vec());
            return self.generated(rows, "inline", &[call.into()], outer);
        }
        if [
            "collations",
            "python_worker_logs",
            "sql_keywords",
            "variant_explode",
            "variant_explode_outer",
        ]
        .contains(&name.to_lowercase().as_str())
        {
            return Err(Error::unsupported(format_args!(
                "the table function `{name}`"
            )));
        }
        let unnamed = arguments.iter().map(|argument| match argument {
            Expr::NamedArgument { value, .. } if arguments.len() == 1 => Expr::clone(value),
            _ => argument.clone(),
        });
        let call = Call::new(name, unnamed).into();
        let Some((call, _)) = generator_in(&call) else {
            return Err(invalid(
                "UNRESOLVABLE_TABLE_VALUED_FUNCTION",
                format!("{} is not a function that gives a table.", quote(name)),
                "Those are range, explode, posexplode, inline, stack and json_tuple. To read a \
                 file, write FROM 'path'.",
            ));
        };
        let mut site = Site::new(rows, Clause::Other("FROM"));
        let columns = self.generate(&mut site, call, &[], outer)?;
        Ok(Rows {
            step: site.step,
            scope: Scope::new(columns),
        })
    }

    fn range(&mut self, arguments: &[Expr]) -> Result<Rows> {
        let mut numbers = Vec::new();
        for argument in arguments {
            let value = self.constant(argument, "range")?;
            numbers.push(self.cast(value, &DataType::Long)?.constant_integer()?);
        }
        let (start, end, step, partitions) = match numbers[..] {
            [Some(end)] => (0, end, 1, None),
            [Some(start), Some(end)] => (start, end, 1, None),
            [Some(start), Some(end), Some(step)] => (start, end, step, None),
            [Some(start), Some(end), Some(step), Some(partitions)] => {
                (start, end, step, partitions.try_into().ok())
            }
            _ => {
                return Err(invalid(
                    "WRONG_NUM_ARGS.WITHOUT_SUGGESTION",
                    "`range` takes one to four constant numbers.",
                    "Write range(end) or range(start, end[, step[, partitions]]).",
                ));
            }
        };
        self.source(
            &Relation::Range {
                start,
                end,
                step,
                partitions,
            }
            .into(),
        )
    }
}
