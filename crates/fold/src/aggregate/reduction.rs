//! Aggregates whose state is a few numbers. Each says how to fold one value, and [`Reducer`] makes
//! the loops, skips nulls and moves the states.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, NullBufferBuilder};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use bytemuck::Pod;
use keyfold_types::Result;

use super::states::count_for;
use super::{Aggregate, Call, Diet, Method, States};
use crate::column::{Lane, Number, Shape, without_nulls};
use crate::cpu::vectorised;
use crate::table::Groups;

/// `merge` must be associative and commutative, with `EMPTY` as its identity, and folding a value
/// must equal merging the state of that value alone. A row with a null input is skipped. `fold`
/// must bear any value without a panic, since it also sees what stands under a null.
pub(super) trait Reduction: Clone + Send + Sync + 'static {
    type Value: Row;
    type State: Pod + Send;
    type Result: Number;

    const EMPTY: Self::State;

    /// Set where the state cannot tell that it has no values, and the result is then null.
    const NULL_IF_EMPTY: bool = false;

    fn fold(state: &mut Self::State, value: Self::Value);
    fn merge(state: &mut Self::State, other: &Self::State);
    fn finish(&self, state: &Self::State) -> Result<Option<Self::Result>>;

    /// The aggregate of the first arguments of `call`, cast to `inputs`.
    fn bind(self, call: &Call, inputs: &[DataType], result: DataType) -> Aggregate {
        let data_type = result.clone();
        let states = move || {
            Box::new(Reducer {
                reduction: self.clone(),
                data_type: data_type.clone(),
                states: Vec::new(),
                seen: None,
            }) as Box<dyn States>
        };
        Aggregate::new(call, inputs, result, Method::Mergeable(Arc::new(states))).fed(Diet::Numbers)
    }
}

/// What a reduction reads from one row.
pub(super) trait Row: Copy {
    type Columns;

    fn columns(inputs: &[ArrayRef]) -> Result<Self::Columns>;
    fn read(columns: &mut Self::Columns, rows: Range<usize>) -> impl Iterator<Item = Self>;
}

impl Row for () {
    type Columns = ();

    fn columns(_: &[ArrayRef]) -> Result<()> {
        Ok(())
    }

    fn read((): &mut (), rows: Range<usize>) -> impl Iterator<Item = ()> {
        rows.map(drop)
    }
}

impl<T: Number> Row for (T,) {
    type Columns = (T::Column, Vec<T>);

    fn columns(inputs: &[ArrayRef]) -> Result<Self::Columns> {
        Ok((T::column(&inputs[0])?, Vec::new()))
    }

    fn read(
        (column, scratch): &mut Self::Columns,
        rows: Range<usize>,
    ) -> impl Iterator<Item = Self> {
        T::read(column, rows, scratch).iter().map(|&value| (value,))
    }
}

impl<T: Number> Row for (T, T) {
    type Columns = [<(T,) as Row>::Columns; 2];

    fn columns(inputs: &[ArrayRef]) -> Result<Self::Columns> {
        Ok([<(T,)>::columns(inputs)?, <(T,)>::columns(&inputs[1..])?])
    }

    fn read([a, b]: &mut Self::Columns, rows: Range<usize>) -> impl Iterator<Item = Self> {
        let (a, b) = (<(T,)>::read(a, rows.clone()), <(T,)>::read(b, rows));
        a.zip(b).map(|((a,), (b,))| (a, b))
    }
}

/// Narrow values are widened this many at a time, which keeps them in the first-level cache.
const STRIDE: usize = 1024;

/// How many states share the rows of a hot key.
const FAN_OUT: usize = 8;

struct Reducer<R: Reduction> {
    reduction: R,
    data_type: DataType,
    states: Vec<R::State>,
    /// Which states have a value. `None` while all have, or where the reduction doesn't ask.
    seen: Option<Vec<bool>>,
}

impl<R: Reduction> Reducer<R> {
    /// Adds states without a value up to `count`.
    fn grow(&mut self, count: usize) {
        if count > self.states.len() {
            if R::NULL_IF_EMPTY {
                let seen = self
                    .seen
                    .get_or_insert_with(|| vec![true; self.states.len()]);
                seen.resize(count, false);
            }
            self.states.resize(count, R::EMPTY);
        }
    }

    /// Calls `update` with the states and the one that each row belongs in. Spare states follow
    /// those of the groups. Rows that `valid` nulls go to the first, so that the loop needs no
    /// branch. The others take the rows of a hot key in turn, since one state would make each row
    /// wait for the last.
    fn update(
        &mut self,
        groups: Groups,
        valid: Option<&NullBuffer>,
        update: impl FnOnce(&mut [R::State], &[u32]),
    ) {
        self.grow(groups.known);
        let count = groups.count;
        let mut targets = Cow::Borrowed(groups.of_rows);
        if let Some(valid) = valid {
            let targets = targets.to_mut();
            (!valid.inner())
                .set_indices()
                .for_each(|row| targets[row] = count as u32);
        }
        if R::NULL_IF_EMPTY && (valid.is_some() || self.seen.is_some()) {
            let before = || {
                groups
                    .occupied
                    .map_or_else(|| vec![true; self.states.len()], <[bool]>::to_vec)
            };
            let seen = self.seen.get_or_insert_with(before);
            seen.resize(count + 1, false);
            targets
                .iter()
                .for_each(|&group| seen[group as usize] = true);
            seen.truncate(count);
        }
        let is_lone = count == 1 && valid.is_none();
        let hot = hot_target(&targets).filter(|_| !is_lone);
        if let Some(hot) = hot {
            fan_out(targets.to_mut(), hot, count as u32 + 1);
        }
        self.states
            .resize(if is_lone { 1 } else { count + 1 + FAN_OUT }, R::EMPTY);
        update(&mut self.states, &targets);
        if let Some(hot) = hot {
            let (states, spares) = self.states.split_at_mut(count + 1);
            spares
                .iter()
                .for_each(|spare| R::merge(&mut states[hot as usize], spare));
        }
        self.states.truncate(count);
    }

    fn validity(&self, groups: Range<usize>) -> Option<NullBuffer> {
        self.seen
            .as_ref()
            .map(|seen| NullBuffer::from(&seen[groups]))
    }
}

/// A target that most rows of a sample have.
fn hot_target(targets: &[u32]) -> Option<u32> {
    const SAMPLE: usize = 16;
    if targets.len() < STRIDE {
        return None;
    }
    // An odd step keeps out of time with keys that come in turns.
    let sample: [u32; SAMPLE] = std::array::from_fn(|i| targets[i * (STRIDE / SAMPLE - 3)]);
    let is_hot = |target: &u32| sample.iter().filter(|&other| other == target).count() > SAMPLE / 2;
    sample[..4].iter().copied().find(is_hot)
}

fn fan_out(targets: &mut [u32], hot: u32, first_spare: u32) {
    vectorised(
        #[inline(always)]
        || {
            for (row, target) in targets.iter_mut().enumerate() {
                let spare = first_spare + (row % FAN_OUT) as u32;
                *target = if *target == hot { spare } else { *target };
            }
        },
    );
}

impl<R: Reduction> States for Reducer<R> {
    fn fold(
        &mut self,
        groups: Groups,
        inputs: &[ArrayRef],
        mask: Option<&NullBuffer>,
    ) -> Result<()> {
        let mut columns = R::Value::columns(inputs)?;
        self.update(
            groups,
            without_nulls(mask, inputs).as_ref(),
            |states, targets| {
                for (stride, targets) in targets.chunks(STRIDE).enumerate() {
                    let start = stride * STRIDE;
                    let values = R::Value::read(&mut columns, start..start + targets.len());
                    if let [only] = states {
                        // A lone state stays in registers.
                        *only = vectorised(
                            #[inline(always)]
                            || {
                                let mut state = *only;
                                values.for_each(|value| R::fold(&mut state, value));
                                state
                            },
                        );
                        continue;
                    }
                    for (&group, value) in targets.iter().zip(values) {
                        R::fold(&mut states[group as usize], value);
                    }
                }
            },
        );
        Ok(())
    }

    fn shapes(&self) -> Vec<Shape> {
        vec![Shape::Fixed(size_of::<R::State>())]
    }

    fn export(&mut self, groups: &[u32]) -> Result<Vec<Lane>> {
        self.grow(count_for(groups));
        let states: Vec<_> = groups
            .iter()
            .map(|&group| self.states[group as usize])
            .collect();
        let seen = |seen: &Vec<bool>| groups.iter().map(|&group| seen[group as usize]).collect();
        Ok(vec![Lane::copy_of(&states, self.seen.as_ref().map(seen))])
    }

    fn merge(&mut self, groups: Groups, others: &[Lane]) -> Result<()> {
        let cells = others[0].data().chunks_exact(size_of::<R::State>());
        self.update(groups, others[0].nulls(), |states, targets| {
            for (&group, cell) in targets.iter().zip(cells) {
                R::merge(
                    &mut states[group as usize],
                    &bytemuck::pod_read_unaligned(cell),
                );
            }
        });
        Ok(())
    }

    fn merge_within(&mut self, pairs: &[(u32, u32)], count: usize) {
        self.grow(count);
        for &(into, from) in pairs {
            let other = self.states[from as usize];
            R::merge(&mut self.states[into as usize], &other);
            if let Some(seen) = &mut self.seen {
                seen[into as usize] |= seen[from as usize];
            }
        }
    }

    fn finish(&mut self, groups: Range<usize>) -> Result<ArrayRef> {
        self.grow(groups.end);
        let mut results = vec![R::Result::default(); groups.len()];
        let mut undefined = Vec::new();
        for (row, (result, state)) in results
            .iter_mut()
            .zip(&self.states[groups.clone()])
            .enumerate()
        {
            match self.reduction.finish(state)? {
                Some(value) => *result = value,
                None => undefined.push(row),
            }
        }
        let mut defined = NullBufferBuilder::new(groups.len());
        defined.append_n_non_nulls(groups.len());
        undefined
            .iter()
            .for_each(|&row| defined.set_bit(row, false));
        let nulls = NullBuffer::union(defined.finish().as_ref(), self.validity(groups).as_ref());
        R::Result::array(results, nulls, &self.data_type)
    }

    fn clear(&mut self) {
        self.states.clear();
        self.seen = None;
    }

    fn bytes(&self) -> usize {
        size_of_val(self.states.as_slice()) + self.seen.as_ref().map_or(0, Vec::len)
    }
}
