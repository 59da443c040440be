//! A query, rearranged by how its aggregates get their rows.
//!
//! Rows come from a *source*: the input, or an inner fold that finds the distinct values of some
//! aggregates. An inner fold is keyed by key and value, so it spreads a whale by itself. Each source
//! has *feeds*, which are the columns that some of its aggregates need, and which travel together.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use keyfold_types::Result;

use super::feed::{Feed, Kind, Member};
use super::sizes::Sizes;
use super::{Column, Measure, Query};
use crate::aggregate::{Aggregate, Diet, Holistic, Method, States};
use crate::column::{Shape, coded_numbers};
use crate::key::{Domain, Form, Interner, KeyColumn, Layout};
use crate::memory::Memory;

pub(super) struct Plan {
    pub layout: Layout,
    pub aggregates: Vec<Aggregate>,
    /// The input's key columns.
    pub keys: Vec<usize>,
    /// Source `i + 1`. Its output starts with the keys.
    pub inner: Vec<Inner>,
    pub feeds: Vec<Feed>,
    /// The numbers of each source's feeds.
    pub feeds_of: Vec<Vec<usize>>,
    pub memory: Arc<Memory>,
    pub sizes: Sizes,
    pub enough_groups: Option<usize>,
}

pub(super) struct Inner {
    pub plan: Arc<Plan>,
    /// The input's columns whose distinct values it finds, and the filter on them.
    pub values: Vec<usize>,
    pub filter: Option<usize>,
}

impl Plan {
    pub fn new(query: &Query, memory: &Arc<Memory>, threads: usize) -> Result<Arc<Self>> {
        let describe = |column: &Column| {
            // Coded numbers are looked up before they are packed or folded.
            let stored = coded_numbers(&column.stored).unwrap_or(&column.stored);
            KeyColumn {
                data_type: column.data_type.clone(),
                stored: stored.clone(),
                domain: column.domain.clone(),
                interner: matches!(stored, DataType::Dictionary(..)).then(|| {
                    let given = match &column.domain {
                        Domain::Dictionary(given) => Some(Arc::clone(given)),
                        _ => None,
                    };
                    let max_bytes = memory.limit() / 32 / query.keys.len().max(1);
                    Arc::new(Interner::new(given, max_bytes))
                }),
            }
        };
        let columns: Vec<KeyColumn> = query.columns.iter().map(describe).collect();
        let folds = 1 + query
            .measures
            .iter()
            .filter(|m| m.aggregate.distinct)
            .count();
        let states = query.measures.iter().map(|m| m.aggregate.state_bytes());
        let sizes = Sizes::new(memory.limit() / threads, folds, states.sum());
        let plan = Self::arrange(&columns, &query.keys, &query.measures, memory, sizes)?;
        Ok(Arc::new(Self {
            enough_groups: query.enough_groups,
            ..plan
        }))
    }

    fn arrange(
        columns: &[KeyColumn],
        keys: &[usize],
        measures: &[Measure],
        memory: &Arc<Memory>,
        sizes: Sizes,
    ) -> Result<Self> {
        let key_column = |&key: &usize| {
            let mut column = columns[key].clone();
            if keys.len() > 1 && column.stored == DataType::Utf8View {
                column.interner =
                    Some(Arc::new(Interner::for_plain_text(sizes.table / keys.len())));
            }
            column
        };
        let mut plan = Self {
            layout: Layout::new(keys.iter().map(key_column).collect())?,
            aggregates: measures
                .iter()
                .map(|m| {
                    m.aggregate
                        .for_stored(m.inputs.first().map(|&i| &columns[i].stored))
                })
                .collect(),
            keys: keys.to_vec(),
            inner: Vec::new(),
            feeds: Vec::new(),
            feeds_of: vec![Vec::new()],
            memory: Arc::clone(memory),
            sizes,
            enough_groups: None,
        };
        let types: Vec<_> = columns.iter().map(|c| (&c.data_type, &c.stored)).collect();
        for (index, measure) in measures.iter().enumerate() {
            match measure.aggregate.distinct {
                true => plan.add_distinct(index, measures, columns)?,
                false => plan.add(index, measure, 0, &types)?,
            }
        }
        if measures.is_empty() {
            plan.feed(0, Kind::Combined);
        }
        Ok(plan)
    }

    fn add_distinct(
        &mut self,
        index: usize,
        measures: &[Measure],
        columns: &[KeyColumn],
    ) -> Result<()> {
        let Measure {
            aggregate,
            inputs,
            filter,
        } = &measures[index];
        let inner_keys: Vec<usize> = self
            .keys
            .iter()
            .chain(inputs)
            .chain(filter)
            .copied()
            .collect();
        let known = self
            .inner
            .iter()
            .position(|i| (&i.values, &i.filter) == (inputs, filter));
        if known.is_none() {
            let is_counted = |m: &Measure| {
                m.aggregate.diet == Diet::Counted && (&m.inputs, &m.filter) == (inputs, filter)
            };
            let count = measures.iter().any(is_counted).then(|| Measure {
                aggregate: Aggregate::count_rows(),
                inputs: Vec::new(),
                filter: None,
            });
            let columns: Vec<_> = inner_keys.iter().map(|&key| columns[key].clone()).collect();
            let keys: Vec<usize> = (0..columns.len()).collect();
            self.feeds_of.push(Vec::new());
            self.inner.push(Inner {
                plan: Self::arrange(&columns, &keys, count.as_slice(), &self.memory, self.sizes)?
                    .into(),
                values: inputs.clone(),
                filter: *filter,
            });
        }

        let values = self.keys.len()..self.keys.len() + inputs.len();
        let count = (aggregate.diet == Diet::Counted).then_some(inner_keys.len());
        let measure = Measure {
            aggregate: aggregate.clone(),
            filter: filter.map(|_| values.end),
            inputs: values.chain(count).collect(),
        };
        let types = inner_keys
            .iter()
            .map(|&key| &columns[key].data_type)
            .chain([&DataType::Int64]);
        let types: Vec<_> = types.map(|data_type| (data_type, data_type)).collect();
        self.add(
            index,
            &measure,
            known.map_or(self.inner.len(), |inner| inner + 1),
            &types,
        )
    }

    /// `types` are those of the source's columns: their own, and as stored.
    fn add(
        &mut self,
        index: usize,
        measure: &Measure,
        source: usize,
        types: &[(&DataType, &DataType)],
    ) -> Result<()> {
        let kind = match &measure.aggregate.method {
            Method::Mergeable(_) => Kind::Combined,
            Method::Holistic(holistic) => match holistic.cutoff() {
                Some(cutoff) if measure.filter.is_none() => Kind::Gated(cutoff),
                _ => Kind::Whole,
            },
        };
        self.feed(source, kind).add(index, measure, types)
    }

    fn feed(&mut self, source: usize, kind: Kind) -> &mut Feed {
        let shares = |&feed: &usize| {
            matches!(
                (self.feeds[feed].kind, kind),
                (Kind::Combined, Kind::Combined) | (Kind::Whole, Kind::Whole)
            )
        };
        let known = self.feeds_of[source].iter().copied().find(shares);
        let index = known.unwrap_or_else(|| {
            self.feeds_of[source].push(self.feeds.len());
            self.feeds.push(Feed::new(source, kind));
            self.feeds.len() - 1
        });
        &mut self.feeds[index]
    }

    /// The forms that keys may have.
    pub fn forms(&self) -> impl Iterator<Item = Form> {
        self.layout
            .packing()
            .map(|packing| packing.form())
            .into_iter()
            .chain([Form::Spelled])
    }

    /// Whether every aggregate folds the input itself, into a state of a fixed size.
    pub fn has_only_fixed_states(&self) -> bool {
        let is_fixed =
            |it: &Aggregate| it.is_mergeable() && !it.state_shapes().contains(&Shape::Varying);
        self.aggregates.iter().all(is_fixed)
    }

    pub fn needs_positions(&self) -> bool {
        self.aggregates
            .iter()
            .any(|aggregate| aggregate.diet == Diet::Positioned)
    }

    /// Empty states for each aggregate that has any.
    pub fn states(&self) -> Vec<Option<Box<dyn States>>> {
        let states = |aggregate: &Aggregate| match &aggregate.method {
            Method::Mergeable(states) => Some(states()),
            Method::Holistic(_) => None,
        };
        self.aggregates.iter().map(states).collect()
    }

    /// The feed of a source's mergeable aggregates.
    pub fn combined(&self, source: usize) -> Option<&Feed> {
        self.combined_index(source).map(|feed| &self.feeds[feed])
    }

    pub fn combined_index(&self, source: usize) -> Option<usize> {
        let mut feeds = self.feeds_of[source].iter().copied();
        feeds.find(|&feed| self.feeds[feed].is_combined())
    }

    /// The aggregates whose states cross the exchange together, since one source feeds them.
    pub fn merged(&self, source: usize) -> impl Iterator<Item = usize> {
        let members = self.combined(source).into_iter().flat_map(|it| &it.members);
        members.map(|member| member.aggregate)
    }

    /// What those of `states` take.
    pub fn state_bytes(&self, source: usize, states: &[Option<Box<dyn States>>]) -> usize {
        let own = self.merged(source).flat_map(|aggregate| &states[aggregate]);
        own.map(|states| states.bytes()).sum()
    }

    /// The rows that some aggregate of a holistic feed sees, if they are few. The others need not
    /// cross the exchange, provided that a mergeable aggregate keeps their groups in being.
    pub fn few_rows_seen(&self, feed: &Feed, columns: &[ArrayRef]) -> Option<UInt32Array> {
        if !matches!(feed.kind, Kind::Whole) || self.combined(feed.source).is_none() {
            return None;
        }
        let mut seen: Option<BooleanBuffer> = None;
        for member in &feed.members {
            let own = member
                .rows_for(self.holistic(member)?, columns)?
                .into_inner();
            seen = Some(seen.map_or_else(|| own.clone(), |seen| &seen | &own));
        }
        let seen = seen.filter(|seen| seen.count_set_bits() <= seen.len() / 2)?;
        Some(UInt32Array::from_iter_values(seen.set_indices_u32()))
    }

    pub fn holistic(&self, member: &Member) -> Option<&dyn Holistic> {
        match &self.aggregates[member.aggregate].method {
            Method::Holistic(holistic) => Some(&**holistic),
            Method::Mergeable(_) => None,
        }
    }
}
