//! Relations: one table of every kind of message, and what each becomes.

use std::borrow::Borrow;

use keyfold_protocol as proto;
use keyfold_protocol::relation::RelType;
use keyfold_syntax::{Expr, Plan, Relation, Statement};
use keyfold_types::{Error, Result};
use recursive::recursive;

use super::data_type::schema;
use super::message::uploaded_whole;
use super::operator::{self, read};
use super::{Translator, required, statistic, unsupported_extension};

impl Translator {
    pub(super) fn input(&mut self, message: &Option<impl Borrow<proto::Relation>>) -> Result<Plan> {
        self.relation(required(message.as_ref(), "relation")?.borrow())
    }

    #[recursive]
    pub(super) fn relation(&mut self, message: &proto::Relation) -> Result<Plan> {
        let plan = match (
            self.sql(message)?,
            required(message.rel_type.as_ref(), "relation")?,
        ) {
            (Some(Statement::Query(plan)), _) => plan,
            (Some(Statement::Command(_)), _) => {
                return Err(Error::unsupported("a SQL command inside a query"));
            }
            (None, RelType::WithRelations(with)) => {
                self.refer_to(&with.references)?;
                self.input(&with.root)?
            }
            (None, other) => self.node(other)?.into(),
        };
        Ok(plan.with_id(message.common.as_ref().and_then(|common| common.plan_id)))
    }

    /// Lets subqueries refer to these plans.
    pub(super) fn refer_to(&mut self, references: &[proto::Relation]) -> Result<Vec<Plan>> {
        let plans = references.iter().map(|reference| {
            let plan = self.relation(reference)?;
            self.references
                .extend(plan.id().map(|id| (id, plan.clone())));
            Ok(plan)
        });
        plans.collect()
    }

    fn node(&mut self, message: &RelType) -> Result<Relation> {
        let refuse = |what: &str| Err(Error::unsupported(what));
        Ok(match message {
            RelType::Read(source) => read(source)?,
            RelType::LocalRelation(local) => operator::local(local)?,
            RelType::ChunkedCachedLocalRelation(cached) => Relation::CachedLocal {
                data: cached.data_hashes.clone(),
                schema: cached.schema_hash.clone(),
            },
            RelType::CachedLocalRelation(cached) => uploaded_whole(&cached.hash),
            RelType::CachedRemoteRelation(cached) => Relation::CachedRemote {
                id: cached.relation_id.clone(),
            },
            RelType::Range(range) => Relation::Range {
                start: range.start(),
                end: range.end,
                step: range.step,
                partitions: range.num_partitions,
            },
            RelType::UnresolvedTableValuedFunction(function) => Relation::TableFunction {
                name: function.function_name.clone(),
                arguments: self.expressions(&function.arguments)?,
            },

            RelType::Project(project) => self.project(project)?,
            RelType::WithColumns(with) => self.with_columns(with)?,
            RelType::WithColumnsRenamed(rename) => Relation::Rename {
                input: self.input(&rename.input)?,
                renames: operator::renames(rename),
            },
            RelType::Drop(drop) => Relation::Drop {
                input: self.input(&drop.input)?,
                columns: self.expressions(&drop.columns)?,
                names: drop.column_names.clone(),
            },
            RelType::ToDf(to) => Relation::ToDf {
                input: self.input(&to.input)?,
                names: to.column_names.clone(),
            },
            RelType::ToSchema(to) => Relation::ToSchema {
                input: self.input(&to.input)?,
                schema: schema(&to.schema)?,
            },

            RelType::Filter(filter) => Relation::Filter {
                input: self.input(&filter.input)?,
                condition: self.operand(&filter.condition)?,
            },
            RelType::Sort(sort) => self.sort(sort)?,
            RelType::Limit(limit) => Relation::Limit {
                input: self.input(&limit.input)?,
                count: Expr::literal(limit.limit),
            },
            RelType::Offset(offset) => Relation::Offset {
                input: self.input(&offset.input)?,
                count: Expr::literal(offset.offset),
            },
            RelType::Tail(tail) => Relation::Tail {
                input: self.input(&tail.input)?,
                count: tail.limit,
            },
            RelType::Sample(sample) => self.sample(sample)?,
            RelType::Deduplicate(unique) if unique.within_watermark() => {
                return refuse("streaming (dropDuplicatesWithinWatermark)");
            }
            RelType::Deduplicate(unique) => Relation::Deduplicate {
                input: self.input(&unique.input)?,
                columns: (!unique.all_columns_as_keys()).then(|| unique.column_names.clone()),
            },

            RelType::Aggregate(aggregate) => self.aggregate(aggregate)?,
            RelType::Unpivot(unpivot) => self.unpivot(unpivot)?,
            RelType::Transpose(transpose) => Relation::Transpose {
                input: self.input(&transpose.input)?,
                index: self.expressions(&transpose.index_columns)?,
            },
            RelType::Join(join) => self.join(join)?,
            RelType::LateralJoin(join) => self.lateral_join(join)?,
            RelType::SetOp(operation) => self.set_operation(operation)?,

            RelType::Repartition(repartition) => Relation::Repartition {
                input: self.input(&repartition.input)?,
                partitions: Some(repartition.num_partitions),
                by: Vec::new(),
                shuffle: repartition.shuffle(),
            },
            RelType::RepartitionByExpression(repartition) => self.repartition_by(repartition)?,
            RelType::Hint(hint) => Relation::Hint {
                input: self.input(&hint.input)?,
                name: hint.name.clone(),
                parameters: self.expressions(&hint.parameters)?,
            },
            // A batch has no late rows, so a watermark means as little as an unknown hint.
            RelType::WithWatermark(watermark) => Relation::Hint {
                input: self.input(&watermark.input)?,
                name: "watermark".into(),
                parameters: Vec::new(),
            },
            RelType::SubqueryAlias(alias) if !alias.qualifier.is_empty() => {
                return refuse("an alias with a qualifier");
            }
            RelType::SubqueryAlias(alias) => Relation::Alias {
                input: self.input(&alias.input)?,
                name: alias.alias.clone(),
            },
            RelType::ShowString(show) => Relation::ShowString {
                input: self.input(&show.input)?,
                rows: show.num_rows,
                truncate: show.truncate,
                vertical: show.vertical,
            },
            RelType::HtmlString(show) => Relation::HtmlString {
                input: self.input(&show.input)?,
                rows: show.num_rows,
                truncate: show.truncate,
            },

            RelType::FillNa(fill) => statistic::fill(self.input(&fill.input)?, fill)?,
            RelType::DropNa(drop) => statistic::drop(self.input(&drop.input)?, drop),
            RelType::Replace(replace) => statistic::replace(self.input(&replace.input)?, replace)?,
            RelType::Describe(stat) => statistic::describe(self.input(&stat.input)?, stat),
            RelType::Summary(stat) => statistic::summary(self.input(&stat.input)?, stat),
            RelType::Crosstab(stat) => statistic::crosstab(self.input(&stat.input)?, stat),
            RelType::Cov(stat) => statistic::covariance(self.input(&stat.input)?, stat),
            RelType::Corr(stat) => statistic::correlation(self.input(&stat.input)?, stat)?,
            RelType::ApproxQuantile(stat) => statistic::quantiles(self.input(&stat.input)?, stat),
            RelType::FreqItems(stat) => statistic::frequent_items(self.input(&stat.input)?, stat),
            RelType::SampleBy(stat) => {
                statistic::sample_by(self.input(&stat.input)?, self.operand(&stat.col)?, stat)?
            }

            RelType::CollectMetrics(observe) => self.observe(observe)?,

            RelType::MapPartitions(map) => self.map_partitions(map)?,
            RelType::GroupMap(map) => self.group_map(map)?,
            RelType::CoGroupMap(map) => self.cogroup_map(map)?,
            RelType::CommonInlineUserDefinedTableFunction(call) => self.python_table(call)?,
            RelType::CommonInlineUserDefinedDataSource(_) => return refuse("Python data sources"),
            RelType::ApplyInPandasWithState(_) => {
                return refuse("streaming (applyInPandasWithState)");
            }
            RelType::Parse(_) => return refuse("reading CSV, JSON or XML from a DataFrame"),
            RelType::AsOfJoin(_) => return refuse("as-of joins"),
            RelType::NearestByJoin(_) => return refuse("nearestByJoin"),
            RelType::Zip(_) => return refuse("DataFrame.zip"),
            RelType::RelationChanges(_) => return refuse("reading a table's changes"),
            RelType::MlRelation(_) => return refuse("Spark ML"),
            RelType::Catalog(_) => return refuse("a catalog call inside a query"),
            RelType::Extension(extension) => return Err(unsupported_extension(extension)),
            RelType::Unknown(_) => return refuse("a relation of unknown type"),
            RelType::Sql(_) | RelType::WithRelations(_) => {
                return Err(Error::internal(
                    "SQL and references are not nodes of the tree",
                ));
            }
        })
    }
}
