//! `array_sort`, which may be given a comparator.

use arrow::array::{Array, ArrayRef};
use keyfold_types::{DataType, Result};

use super::arrays::push;
use super::captures::apply;
use super::lambdas::visited;
use crate::Typed;
use crate::binding::Call;
use crate::binding::Param::Array as List;
use crate::failure::runtime;
use crate::kernel::{Args, make_lists, taken};
use crate::registry::{Function, function};

pub(crate) const FUNCTIONS: &[Function] = &[function(
    "array_sort",
    "The elements rising with nulls last, or in the order of a lambda that compares two.",
)
.takes(&[List])
.lambdas(1)
.binds(bind_sort)
.runs(sort)];

fn bind_sort(c: &mut Call) -> Result<Typed> {
    if c.lambdas.is_empty() {
        // Spark names the result after the comparator that it supplies.
        let comparator = "lambdafunction((IF(((x IS NULL) AND (x IS NULL)), 0, (IF((x IS NULL), \
                          1, (IF((x IS NULL), -1, (IF((x < x), -1, (IF((x > x), 1, 0)))))))))), \
                          x, x)";
        c.name = format!(
            "array_sort({}, {})",
            c.args[0].name,
            comparator.replace('x', "namedlambdavariable()")
        );
        return c.forward("sort_nulls_last");
    }
    c.lambda(&[c.element(0)?, c.element(0)?], 2, Some(&DataType::Integer))?;
    c.finish(c.data_type(0))
}

/// A stable merge sort of all rows in step. Each element finds its place in the neighbouring run by
/// bisection, so a pass takes few calls of the lambda however long the arrays are.
fn sort(a: &Args) -> Result<ArrayRef> {
    let lists = a.lists(0);
    let mut visits =
        a.gather(&mut |row, visits| push(visits, lists.range(row).map(|element| (row, element))))?;
    let longest = (0..a.rows)
        .map(|row| visits.range(row).len())
        .max()
        .unwrap_or(0);
    for width in (0..)
        .map(|pass| 1 << pass)
        .take_while(|width| *width < longest)
    {
        let order = &visits.items;
        // For each element: the neighbouring run, and its place in the merged run if none of those
        // precede it.
        let (mut searches, mut bases) = (Vec::new(), Vec::new());
        for (at, (row, _)) in order.iter().enumerate() {
            let whole = visits.range(*row);
            let left = at - (at - whole.start) % (2 * width);
            let (middle, end) = (
                (left + width).min(whole.end),
                (left + 2 * width).min(whole.end),
            );
            searches.push(if at < middle {
                middle..end
            } else {
                left..middle
            });
            bases.push(if at < middle {
                at.wrapping_sub(middle)
            } else {
                at - middle
            });
        }
        loop {
            let probes: Vec<_> = (searches
                .iter()
                .enumerate()
                .filter(|(_, search)| !search.is_empty()))
            .map(|(at, search)| (at, search.start.midpoint(search.end)))
            .collect();
            if probes.is_empty() {
                break;
            }
            let side = |side: fn(usize, usize) -> usize| {
                taken(
                    &lists.elements,
                    probes
                        .iter()
                        .map(|(at, probe)| Some(order[side(*at, *probe)].1)),
                )
            };
            let rows = probes.iter().map(|(at, _)| order[*at].0 as u32).collect();
            let verdicts = apply(a, 0, &[side(usize::max)?, side(usize::min)?], rows)?;
            if verdicts.null_count() > 0 {
                return Err(runtime(
                    "COMPARATOR_RETURNS_NULL",
                    "The comparator gave null.",
                    "Make it give a number for null elements too.",
                ));
            }
            for ((at, probe), verdict) in
                std::iter::zip(probes, crate::kernel::Values::<i32>::of(&verdicts).all())
            {
                // The later of the two goes first only if it is strictly less.
                if (*verdict < 0) == (probe > at) {
                    searches[at].start = probe + 1
                } else {
                    searches[at].end = probe
                }
            }
        }
        // Sorting by place, and not scattering, loses no element to a comparator that contradicts
        // itself.
        let mut merged: Vec<_> = (0..order.len())
            .map(|at| (bases[at].wrapping_add(searches[at].start), order[at]))
            .collect();
        merged.sort_unstable();
        visits.items = merged.into_iter().map(|(_, visit)| visit).collect();
    }
    make_lists(
        a.arrow_result,
        &visits.ends,
        visited(&lists.elements, &visits.items)?,
        visits.nulls,
    )
}
