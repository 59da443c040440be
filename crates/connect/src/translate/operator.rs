//! The relations that take more than copying fields, such as reads, aggregations and joins.

use keyfold_protocol as proto;
use keyfold_protocol::aggregate::GroupType;
use keyfold_protocol::expression::ExprType;
use keyfold_protocol::join::JoinType as JoinMessage;
use keyfold_protocol::read::ReadType;
use keyfold_protocol::set_operation::SetOpType;
use keyfold_syntax::{
    Aggregate, Expr, Join, JoinCondition, JoinType, Pivot, Read, Real, Relation, Sample,
    SetOperation, SetOperator, SortOrder, Unpivot, UnpivotValue, cube, parse_data_type, parse_name,
    parse_schema, rollup,
};
use keyfold_types::{DataType, Error, Field, Result, Schema};

use super::literal::literals;
use super::{Observation, Translator, malformed, options, required};

pub fn read(read: &proto::Read) -> Result<Relation> {
    if read.is_streaming {
        return Err(Error::unsupported("streaming (readStream)"));
    }
    match required(read.read_type.as_ref(), "source")? {
        ReadType::NamedTable(table) => Ok(Relation::Table {
            name: parse_name(&table.unparsed_identifier)?,
            options: options(&table.options),
        }),
        ReadType::DataSource(source) if !source.predicates.is_empty() => {
            Err(Error::unsupported("JDBC"))
        }
        ReadType::DataSource(source) => {
            // The client sends an empty string for what was not given.
            let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
            Ok(Relation::Read(Read {
                format: given(&source.format),
                paths: source.paths.clone(),
                schema: given(&source.schema)
                    .as_deref()
                    .map(parse_schema)
                    .transpose()?,
                options: options(&source.options),
            }))
        }
    }
}

pub fn local(local: &proto::LocalRelation) -> Result<Relation> {
    Ok(Relation::Local {
        data: local.data.as_deref().map(Into::into),
        schema: local.schema.as_deref().map(local_schema).transpose()?,
    })
}

/// `createDataFrame` takes any type for a schema, and calls a lone column `value`.
fn local_schema(text: &str) -> Result<Schema> {
    Ok(match parse_data_type(text)? {
        DataType::Struct(schema) => schema,
        other => Schema::new([Field::new("value", other, true)]),
    })
}

pub fn renames(message: &proto::WithColumnsRenamed) -> Vec<(String, String)> {
    let ordered = message.renames.iter();
    let ordered = ordered.map(|rename| (rename.col_name.clone(), rename.new_col_name.clone()));
    ordered
        .chain(options(&message.rename_columns_map))
        .collect()
}

impl Translator {
    pub(super) fn project(&mut self, project: &proto::Project) -> Result<Relation> {
        Ok(Relation::Project {
            input: match &project.input {
                Some(input) => self.relation(input)?,
                None => Relation::OneRow.into(),
            },
            expressions: self.expressions(&project.expressions)?,
        })
    }

    pub(super) fn with_columns(&mut self, with: &proto::WithColumns) -> Result<Relation> {
        let input = self.input(&with.input)?;
        let columns = with.aliases.iter().map(|alias| self.alias(alias));
        let columns = columns.collect::<Result<_>>()?;
        Ok(Relation::WithColumns { input, columns })
    }

    pub(super) fn sort(&mut self, sort: &proto::Sort) -> Result<Relation> {
        let or_ordinal = |order: SortOrder| SortOrder {
            value: order.value.or_ordinal(),
            ..order
        };
        Ok(Relation::Sort {
            input: self.input(&sort.input)?,
            order: self
                .sort_orders(&sort.order)?
                .into_iter()
                .map(or_ordinal)
                .collect(),
            global: sort.is_global(),
        })
    }

    pub(super) fn sample(&mut self, sample: &proto::Sample) -> Result<Relation> {
        Ok(Relation::Sample(Sample {
            input: self.input(&sample.input)?,
            lower: Real(sample.lower_bound),
            upper: Real(sample.upper_bound),
            with_replacement: sample.with_replacement(),
            seed: sample.seed,
            deterministic_order: sample.deterministic_order,
        }))
    }

    /// The rows pass unchanged, and the metrics become a query of their own.
    pub(super) fn observe(&mut self, observe: &proto::CollectMetrics) -> Result<Relation> {
        let input = self.input(&observe.input)?;
        let metrics = Relation::Aggregate(Aggregate {
            input: input.clone(),
            keys: Vec::new(),
            sets: None,
            outputs: self.expressions(&observe.metrics)?,
            having: None,
        });
        self.observations.push(Observation {
            name: observe.name.clone(),
            metrics: metrics.into(),
        });
        Ok(Relation::Project {
            input,
            expressions: vec![Expr::star()],
        })
    }

    pub(super) fn repartition_by(
        &mut self,
        message: &proto::RepartitionByExpression,
    ) -> Result<Relation> {
        let (input, partitions) = (self.input(&message.input)?, message.num_partitions);
        if let ([key], Some(partitions)) = (&message.partition_exprs[..], partitions)
            && let Some(id) = partition_id(key)
        {
            return Ok(Relation::RepartitionById {
                input,
                partitions,
                id: self.expression(id)?,
            });
        }
        Ok(Relation::Repartition {
            input,
            partitions,
            by: self.expressions(&message.partition_exprs)?,
            shuffle: true,
        })
    }

    pub(super) fn aggregate(&mut self, message: &proto::Aggregate) -> Result<Relation> {
        let input = self.input(&message.input)?;
        let keys = self.expressions(&message.grouping_expressions)?;
        let aggregates = self.expressions(&message.aggregate_expressions)?;
        let sets = match message.group_type() {
            GroupType::Groupby => None,
            GroupType::Rollup => Some(rollup(&keys)?),
            GroupType::Cube => Some(cube(&keys)?),
            GroupType::GroupingSets if message.grouping_sets.is_empty() => {
                return Err(Error::unsupported("groupingSets with no set")
                    .with_hint("Give at least one. [[]] is the set of no keys."));
            }
            GroupType::GroupingSets => {
                let sets = message.grouping_sets.iter();
                Some(
                    sets.map(|set| self.expressions(&set.grouping_set))
                        .collect::<Result<_>>()?,
                )
            }
            GroupType::Pivot => {
                let pivot = required(message.pivot.as_ref(), "pivot")?;
                return Ok(Relation::Pivot(Pivot {
                    input,
                    keys: Some(keys),
                    column: self.operand(&pivot.col)?,
                    values: literals(&pivot.values)?
                        .into_iter()
                        .map(Expr::Literal)
                        .collect(),
                    aggregates,
                }));
            }
            GroupType::Unspecified => return Err(malformed("a grouping of no type")),
        };
        let or_ordinals = |keys: Vec<Expr>| keys.into_iter().map(Expr::or_ordinal).collect();
        Ok(Relation::Aggregate(Aggregate {
            input,
            outputs: keys.iter().cloned().chain(aggregates).collect(),
            keys: or_ordinals(keys),
            sets: sets.map(|sets| sets.into_iter().map(or_ordinals).collect()),
            having: None,
        }))
    }

    pub(super) fn unpivot(&mut self, message: &proto::Unpivot) -> Result<Relation> {
        let values = message
            .values
            .as_ref()
            .map(|values| self.expressions(&values.values));
        let row = |column| UnpivotValue {
            columns: vec![column],
            label: None,
        };
        Ok(Relation::Unpivot(Unpivot {
            values: values
                .transpose()?
                .map(|values| values.into_iter().map(row).collect()),
            input: self.input(&message.input)?,
            ids: Some(self.expressions(&message.ids)?),
            variable_name: message.variable_column_name.clone(),
            value_names: vec![message.value_column_name.clone()],
            include_nulls: true,
        }))
    }

    pub(super) fn join(&mut self, join: &proto::Join) -> Result<Relation> {
        if join.join_data_type.is_some() {
            return Err(Error::unsupported("joinWith"));
        }
        Ok(Relation::Join(Join {
            left: self.input(&join.left)?,
            right: self.input(&join.right)?,
            join_type: join_type(join.join_type())?,
            condition: join_condition(self.optional(&join.join_condition)?, &join.using_columns)?,
            lateral: false,
        }))
    }

    pub(super) fn lateral_join(&mut self, join: &proto::LateralJoin) -> Result<Relation> {
        Ok(Relation::Join(Join {
            left: self.input(&join.left)?,
            right: self.input(&join.right)?,
            join_type: join_type(join.join_type())?,
            condition: join_condition(self.optional(&join.join_condition)?, &[])?,
            lateral: true,
        }))
    }

    pub(super) fn set_operation(&mut self, message: &proto::SetOperation) -> Result<Relation> {
        Ok(Relation::SetOperation(SetOperation {
            left: self.input(&message.left_input)?,
            right: self.input(&message.right_input)?,
            operator: match message.set_op_type() {
                SetOpType::Union => SetOperator::Union,
                SetOpType::Intersect => SetOperator::Intersect,
                SetOpType::Except => SetOperator::Except,
                SetOpType::Unspecified => return Err(malformed("a set operation of no type")),
            },
            all: message.is_all(),
            by_name: message.by_name(),
            allow_missing_columns: message.allow_missing_columns(),
        }))
    }
}

fn join_type(message: JoinMessage) -> Result<JoinType> {
    Ok(match message {
        JoinMessage::Inner => JoinType::Inner,
        JoinMessage::Cross => JoinType::Cross,
        JoinMessage::LeftOuter => JoinType::Left,
        JoinMessage::RightOuter => JoinType::Right,
        JoinMessage::FullOuter => JoinType::Full,
        JoinMessage::LeftSemi => JoinType::Semi,
        JoinMessage::LeftAnti => JoinType::Anti,
        JoinMessage::Unspecified => return Err(malformed("a join of no type")),
    })
}

fn join_condition(on: Option<Expr>, using: &[String]) -> Result<JoinCondition> {
    match (on, using) {
        (None, []) => Ok(JoinCondition::None),
        (Some(condition), []) => Ok(JoinCondition::On(condition)),
        (None, columns) => Ok(JoinCondition::Using(columns.to_vec())),
        (Some(_), _) => Err(malformed("a join with both a condition and columns")),
    }
}

/// The argument of `repartitionById`. A client that has no message for it sends a call.
fn partition_id(key: &proto::Expression) -> Option<&proto::Expression> {
    match key.expr_type.as_ref()? {
        ExprType::DirectShufflePartitionId(id) => id.child.as_deref(),
        ExprType::CallFunction(call) if call.function_name == "direct_shuffle_partition_id" => {
            call.arguments.first().filter(|_| call.arguments.len() == 1)
        }
        _ => None,
    }
}
