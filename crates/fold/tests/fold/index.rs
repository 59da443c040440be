//! An index finds exactly the rows that have a key.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use keyfold_fold::{Draft, Finder};

fn rows_found(indexed: &[ArrayRef], sought: &[ArrayRef]) -> Vec<Vec<u32>> {
    let draft = Draft::new(indexed.to_vec(), indexed[0].len(), false).unwrap();
    for (round, jobs) in draft.rounds().into_iter().enumerate() {
        (0..jobs).for_each(|job| draft.work(round, job).unwrap());
    }
    let index = draft.finish().unwrap();
    let entries = index.find(&mut Finder::default(), sought, sought[0].len());
    let rows = |entry| index.rows(&entry).to_vec();
    entries.unwrap().into_iter().map(rows).collect()
}

/// The keys are worked out from the hash of a packed pair of longs, and must change with it.
#[test]
fn keys_that_share_a_hash_stay_apart() {
    const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
    const LEAST: i64 = i64::MIN + 1;
    let colliding = |low: u64| {
        let product = (low ^ low >> 32).wrapping_mul(GOLDEN);
        let high = (product ^ product >> 32).wrapping_mul(GOLDEN);
        [low, high].map(|code| LEAST.wrapping_add_unsigned(code))
    };
    let columns = |keys: &[[i64; 2]]| {
        [0, 1].map(|at| Arc::new(Int64Array::from_iter(keys.iter().map(|key| key[at]))) as ArrayRef)
    };
    let [a, b, c] = [1, 2, 3].map(colliding);
    let indexed = columns(&[[LEAST; 2], [i64::MAX; 2], a, b, a]);
    let expected = [vec![3], vec![], vec![2, 4], vec![0]];
    assert_eq!(
        rows_found(&indexed, &columns(&[b, c, a, [LEAST; 2]])),
        expected
    );
}
