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

use super::sliding::{filled, slide};
use super::states::count_for;
use super::{Aggregate, Call, Diet, Method, States};
use crate::column::{Lane, Number, Shape, without_nulls};
use crate::cpu::{Targets, update_each, vectorised};
use crate::table::{Groups, hot_one};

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
    /// As `fold`, for a state that stands for fewer than [`EARLY_ROWS`] rows.
    #[inline(always)]
    fn fold_early(state: &mut Self::State, value: Self::Value) {
        Self::fold(state, value);
    }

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
                rows: 0,
            }) as Box<dyn States>
        };
        Aggregate::new(call, inputs, result, Method::Mergeable(Arc::new(states))).fed(Diet::Numbers)
    }
}

pub(super) const EARLY_ROWS: usize = 1 << 31;

/// What a reduction reads from one row.
pub(super) trait Row: Copy + Default {
    type Columns;

    fn columns(inputs: &[ArrayRef]) -> Result<Self::Columns>;
    fn read(columns: &mut Self::Columns, rows: Range<usize>) -> impl Iterator<Item = Self>;

    /// Calls `fold` with each of `rows` and the state at the target beside it.
    #[inline(always)]
    fn fold_into<S>(
        columns: &mut Self::Columns,
        rows: Range<usize>,
        states: &mut [S],
        targets: Targets,
        fold: impl Fn(&mut S, Self),
    ) {
        let rows = targets.indexes().iter().zip(Self::read(columns, rows));
        vectorised(
            #[inline(always)]
            move || rows.for_each(|(&target, value)| fold(&mut states[target as usize], value)),
        );
    }
}

impl Row for () {
    type Columns = ();

    fn columns(_: &[ArrayRef]) -> Result<()> {
        Ok(())
    }

    fn read((): &mut (), rows: Range<usize>) -> impl Iterator<Item = ()> {
        rows.map(drop)
    }

    #[inline(always)]
    fn fold_into<S>(
        (): &mut (),
        _: Range<usize>,
        states: &mut [S],
        targets: Targets,
        fold: impl Fn(&mut S, ()),
    ) {
        update_each(states, targets, &[(); STRIDE], fold);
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

    #[inline(always)]
    fn fold_into<S>(
        (column, scratch): &mut Self::Columns,
        rows: Range<usize>,
        states: &mut [S],
        targets: Targets,
        fold: impl Fn(&mut S, Self),
    ) {
        T::update_with(column, rows, scratch, states, targets, |state, value| {
            fold(state, (value,))
        });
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

/// Values are read this many at a time: widened ones then stay in the first-level cache, and later
/// ones are fetched in bursts that the folding hides.
const STRIDE: usize = 256;

/// How many copies share the rows of a busy state.
const FAN_OUT: usize = 8;

/// Among more states than this, rows seldom meet one that is still being written.
const FEW_STATES: usize = 8;

struct Reducer<R: Reduction> {
    reduction: R,
    data_type: DataType,
    states: Vec<R::State>,
    /// Which states have a value. `None` while all have, or where the reduction doesn't ask.
    seen: Option<Vec<bool>>,
    /// No state stands for more rows than this.
    rows: usize,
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

    /// Calls `update` with the states and the one that each row belongs in. Rows that `valid` nulls
    /// go to a spare state after those of the groups, so that the loop needs no branch.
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
        if count == 1 && valid.is_none() {
            self.states.resize(1, R::EMPTY);
            return update(&mut self.states, &targets);
        }

        // A row waits for the last one of its state. So where few states take most rows, copies
        // of those take them in turn.
        let own = count + 1;
        let busy = match hot_one(&targets) {
            _ if own <= FEW_STATES && targets.len() >= 4 * STRIDE => 0..own,
            Some(hot) => hot as usize..hot as usize + 1,
            None => 0..0,
        };
        if !busy.is_empty() {
            targets = Cow::Owned(fan_out(
                &targets,
                busy.start as u32,
                busy.len() as u32,
                own as u32,
            ));
        }
        self.states.resize(own + FAN_OUT * busy.len(), R::EMPTY);
        update(&mut self.states, &targets);
        let (states, copies) = self.states.split_at_mut(own);
        for (state, copies) in states[busy].iter_mut().zip(copies.as_chunks::<FAN_OUT>().0) {
            copies.iter().for_each(|copy| R::merge(state, copy));
        }
        self.states.truncate(count);
    }

    fn validity(&self, groups: Range<usize>) -> Option<NullBuffer> {
        self.seen
            .as_ref()
            .map(|seen| NullBuffer::from(&seen[groups]))
    }
}

/// Folds a whole stride into one state, by way of several that stay in vector registers.
fn fold_in_lanes<R: Reduction>(state: &mut R::State, values: impl Iterator<Item = R::Value>) {
    let lanes = vectorised(
        #[inline(always)]
        move || {
            let mut stride = [R::Value::default(); STRIDE];
            stride
                .iter_mut()
                .zip(values)
                .for_each(|(slot, value)| *slot = value);
            let mut lanes = [R::EMPTY; FAN_OUT];
            for values in stride.as_chunks::<FAN_OUT>().0 {
                lanes
                    .iter_mut()
                    .zip(values)
                    .for_each(|(lane, &value)| R::fold_early(lane, value));
            }
            lanes
        },
    );
    lanes.iter().for_each(|lane| R::merge(state, lane));
}

/// Sends the rows of `busy` states from `first_busy` on to their copies, which start at
/// `first_copy`.
fn fan_out(targets: &[u32], first_busy: u32, busy: u32, first_copy: u32) -> Vec<u32> {
    let mut spread = targets.to_vec();
    let targets = spread.as_mut_slice();
    vectorised(
        #[inline(always)]
        move || {
            for (row, target) in (0u32..).zip(targets) {
                let index = target.wrapping_sub(first_busy);
                let copy = index
                    .wrapping_mul(FAN_OUT as u32)
                    .wrapping_add(first_copy + row % FAN_OUT as u32);
                *target = if index < busy { copy } else { *target };
            }
        },
    );
    spread
}

impl<R: Reduction> States for Reducer<R> {
    fn fold(
        &mut self,
        groups: Groups,
        inputs: &[ArrayRef],
        mask: Option<&NullBuffer>,
    ) -> Result<()> {
        let mut columns = R::Value::columns(inputs)?;
        self.rows = self.rows.saturating_add(groups.of_rows.len());
        let is_early = self.rows < EARLY_ROWS;
        self.update(
            groups,
            without_nulls(mask, inputs).as_ref(),
            |states, targets| {
                let strides = Targets::below(targets, states.len()).chunks(STRIDE);
                for (stride, targets) in strides.enumerate() {
                    let rows = stride * STRIDE..stride * STRIDE + targets.indexes().len();
                    match states {
                        _ if !is_early => {
                            for (&target, value) in targets
                                .indexes()
                                .iter()
                                .zip(R::Value::read(&mut columns, rows))
                            {
                                R::fold(&mut states[target as usize], value);
                            }
                        }
                        [only] if rows.len() == STRIDE => {
                            fold_in_lanes::<R>(only, R::Value::read(&mut columns, rows))
                        }
                        _ => {
                            R::Value::fold_into(&mut columns, rows, states, targets, R::fold_early)
                        }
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
        self.rows = usize::MAX;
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
        self.rows = usize::MAX;
        for &(into, from) in pairs {
            let other = self.states[from as usize];
            R::merge(&mut self.states[into as usize], &other);
            if let Some(seen) = &mut self.seen {
                seen[into as usize] |= seen[from as usize];
            }
        }
    }

    fn fold_frames(
        &mut self,
        frames: &[Range<u32>],
        inputs: &[ArrayRef],
        mask: Option<&NullBuffer>,
    ) -> Result<bool> {
        let rows = frames.last().map_or(0, |frame| frame.end as usize);
        let values: Vec<_> = R::Value::read(&mut R::Value::columns(inputs)?, 0..rows).collect();
        let valid = without_nulls(mask, inputs);
        let earlier = self.states.first().copied();
        let had_value = earlier.is_some() && self.seen.as_ref().is_none_or(|seen| seen[0]);
        self.states = slide::<R>(earlier, frames, &values, valid.as_ref());
        self.seen = (R::NULL_IF_EMPTY && !had_value)
            .then(|| filled(frames, valid.as_ref()))
            .flatten();
        self.rows = usize::MAX;
        Ok(true)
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
        self.rows = 0;
    }

    fn bytes(&self) -> usize {
        size_of_val(self.states.as_slice()) + self.seen.as_ref().map_or(0, Vec::len)
    }
}
