//! Perfect hash tables, in which a look-up reads one slot and never branches.

use std::cmp::Reverse;

use super::layout::Hash;
use super::{Result, write_table};

/// Writes the slots to `name` and the pilots beside it. An empty slot has every bit set.
pub(super) fn write<const WIDTH: usize>(
    name: &str,
    bucket_count: usize,
    entries: &[(Hash, [u8; WIDTH])],
) -> Result<()> {
    let mut buckets = vec![Vec::new(); bucket_count];
    for entry in entries {
        buckets[entry.0.bucket(bucket_count)].push(entry);
    }
    // The fullest buckets choose first, while most slots are free.
    buckets.retain(|bucket| !bucket.is_empty());
    buckets.sort_by_key(|bucket| Reverse(bucket.len()));

    let mut slots = vec![[u8::MAX; WIDTH]; entries.len() + entries.len() / 12];
    let mut taken = vec![false; slots.len()];
    let mut pilots = vec![[0; 2]; bucket_count];
    for bucket in buckets {
        let pilot = (1..=u16::MAX)
            .find(|&pilot| claim(&bucket, pilot, &mut taken))
            .ok_or_else(|| format!("no pilot places a bucket of {name}"))?;
        for (hash, entry) in bucket {
            pilots[hash.bucket(bucket_count)] = pilot.to_le_bytes();
            slots[hash.slot(pilot, taken.len())] = *entry;
        }
    }
    write_table(&format!("{name}.pilots"), pilots.as_flattened())?;
    write_table(name, slots.as_flattened())
}

/// Takes a slot for each entry, or none if one is not free.
fn claim<T>(entries: &[&(Hash, T)], pilot: u16, taken: &mut [bool]) -> bool {
    let [(hash, _), others @ ..] = entries else {
        return true;
    };
    let slot = hash.slot(pilot, taken.len());
    if taken[slot] {
        return false;
    }
    taken[slot] = true;
    taken[slot] = claim(others, pilot, taken);
    taken[slot]
}
