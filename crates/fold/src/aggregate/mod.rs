//! Aggregate functions: what they accept, and how each gets from a group's values to its result.
//!
//! There are two methods. A *mergeable* aggregate keeps a small state for each group, and is folded
//! before the exchange. A *holistic* one sees all of a group's values after it. Either may run over
//! the group's distinct values. Grouped, global, spilled and windowed runs share each function.

mod bridge;
mod call;
mod cells;
mod choice;
mod frames;
mod functions;
mod halves;
mod holistic;
mod moving;
mod reduction;
mod registry;
mod sliding;
mod states;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

pub use bridge::{Bridge, Operands};
pub use call::{Argument, Call};
pub use frames::Running;
pub use functions::top::{Ranking, top_rows};
pub use holistic::Elements;
pub(crate) use holistic::{Cutoff, Holistic, Lists, list_array};
pub use registry::{bind, is_aggregate, reference};
pub(crate) use states::States;

use crate::column::Shape;

/// A column that an aggregate reads: one of its call's arguments, cast to `data_type`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Input {
    pub argument: usize,
    pub data_type: DataType,
}

#[derive(Clone)]
pub(crate) enum Method {
    Mergeable(Arc<dyn Fn() -> Box<dyn States> + Send + Sync>),
    Holistic(Arc<dyn Holistic>),
}

/// What a method is given for each group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Diet {
    /// The inputs in their own types.
    Values,
    /// The inputs, of which integers may be narrower than their type.
    Numbers,
    /// Columns that are null where the inputs are, and mean nothing else.
    Presence,
    /// The inputs, and then each row's position in the fold's input.
    Positioned,
    /// Each distinct input once, and then how often it occurred.
    Counted,
}

/// What the state of a group grows with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Growth {
    /// Nothing: it has this many bytes, or is one value or a sketch of bounded size.
    Fixed(Option<usize>),
    /// It keeps this many leading rows, and those that tie with them.
    Leaders(usize),
    /// The group's row of a pivot, which has this many columns.
    Pivot(usize),
    DistinctValues,
    Rows,
}

impl Growth {
    pub fn is_fixed(self) -> bool {
        !matches!(self, Self::DistinctValues | Self::Rows)
    }
}

/// The row whose value `first` or `last` gives.
#[derive(Clone, Copy, Debug)]
pub struct End {
    pub is_last: bool,
    pub skips_nulls: bool,
}

/// A checked aggregate. Two are equal if they give the same result from the same inputs.
#[derive(Clone)]
pub struct Aggregate {
    title: String,
    /// Everything in the call that bears on the result.
    signature: Arc<str>,
    inputs: Vec<Input>,
    data_type: DataType,
    nullable: bool,
    depends_on_order: bool,
    pub(crate) distinct: bool,
    pub(crate) diet: Diet,
    pub(crate) method: Method,
    /// What a result takes even for a group of one row, where that can be far more than its state.
    pub(crate) least_result_bytes: usize,
    /// A cheaper method for an integer input that is stored in 32 bits or fewer.
    narrow: Option<Method>,
    end: Option<End>,
}

impl Aggregate {
    /// An aggregate of the first arguments of `call`, cast to `inputs`, named as it was called.
    fn new(call: &Call, inputs: &[DataType], data_type: DataType, method: Method) -> Self {
        let input = |(argument, data_type): (usize, &DataType)| Input {
            argument,
            data_type: data_type.clone(),
        };
        Self {
            title: call.title(&call.name, inputs.len(), &[]),
            signature: call.signature().into(),
            inputs: inputs.iter().enumerate().map(input).collect(),
            data_type,
            nullable: true,
            depends_on_order: false,
            distinct: call.distinct,
            diet: Diet::Values,
            method,
            least_result_bytes: 0,
            narrow: None,
            end: None,
        }
    }

    fn titled(self, title: String) -> Self {
        Self { title, ..self }
    }

    fn never_null(self) -> Self {
        Self {
            nullable: false,
            ..self
        }
    }

    fn fed(self, diet: Diet) -> Self {
        Self {
            distinct: self.distinct || diet == Diet::Counted,
            depends_on_order: self.depends_on_order || diet == Diet::Positioned,
            diet,
            ..self
        }
    }

    /// Spark's default column name, without any FILTER clause.
    pub fn title(&self) -> &str {
        &self.title
    }

    /// May be empty, as for `count(1)`.
    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    pub fn nullable(&self) -> bool {
        self.nullable
    }

    /// Whether the order in which a group's rows arrive shows in the result.
    pub fn depends_on_order(&self) -> bool {
        self.depends_on_order && !self.distinct
    }

    /// Set if the result is the value in the first or the last row.
    pub fn end(&self) -> Option<End> {
        self.end
    }

    /// Whether a group's state stays small however many rows it has.
    pub fn is_mergeable(&self) -> bool {
        !self.distinct && matches!(self.method, Method::Mergeable(_))
    }

    /// The same aggregate, for a first input that arrives as `stored`.
    pub(crate) fn for_stored(&self, stored: Option<&DataType>) -> Self {
        let is_narrow = matches!(
            stored,
            Some(DataType::Int8 | DataType::Int16 | DataType::Int32)
        );
        let narrow = self.narrow.as_ref().filter(|_| is_narrow);
        Self {
            method: narrow.unwrap_or(&self.method).clone(),
            ..self.clone()
        }
    }

    /// About what the state of a small group takes.
    pub(crate) fn state_bytes(&self) -> usize {
        let bytes = |shape| match shape {
            Shape::Fixed(width) => width,
            Shape::Varying => size_of::<cells::Cell>(),
        };
        self.state_shapes().into_iter().map(bytes).sum()
    }

    /// The lanes of a page that its states take.
    pub(crate) fn state_shapes(&self) -> Vec<Shape> {
        match &self.method {
            Method::Mergeable(states) => states().shapes(),
            Method::Holistic(_) => Vec::new(),
        }
    }

    pub fn growth(&self) -> Growth {
        match &self.method {
            _ if self.distinct => Growth::DistinctValues,
            Method::Mergeable(_) => {
                let varies = self.state_shapes().contains(&Shape::Varying);
                Growth::Fixed((!varies).then(|| self.state_bytes()))
            }
            Method::Holistic(holistic) => match holistic.cutoff() {
                Some(cutoff) => Growth::Leaders(cutoff.rows),
                None if holistic.is_pivot() => Growth::Pivot(holistic.result_width()),
                None => Growth::Rows,
            },
        }
    }

    /// Whether a whale's result is a list that comes in pieces. See [`crate::Whale`].
    pub fn streams_whales(&self) -> bool {
        matches!(&self.method, Method::Holistic(holistic) if holistic.streams())
    }
}

impl PartialEq for Aggregate {
    fn eq(&self, other: &Self) -> bool {
        self.signature == other.signature
    }
}

impl Eq for Aggregate {}

impl Hash for Aggregate {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.signature.hash(state);
    }
}

impl fmt::Debug for Aggregate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.title)
    }
}
