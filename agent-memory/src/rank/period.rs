//! The time that a query names.

use std::ops::RangeInclusive;

use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{Span, Timestamp};

use crate::index::Index;
use crate::text::english;

/// Days since 1970, on a clock that is this many seconds ahead of UTC.
pub(crate) fn day(at: Timestamp, utc_offset: i32) -> i32 {
    (at.as_second() + i64::from(utc_offset)).div_euclid(24 * 60 * 60) as i32
}

/// The first day or month that is named, in days since 1970.
pub(super) fn period(words: &[String], indexes: &[&Index]) -> Option<RangeInclusive<i32>> {
    let with_year = (0..words.len()).find_map(|start| dates(&words[start..]));
    let (first, last) = with_year.or_else(|| latest_month(words, indexes))?;
    let day = |date: Date| Offset::UTC.to_timestamp(date.into()).ok().map(|at| day(at, 0));
    Some(day(first)?..=day(last)?)
}

fn dates(words: &[String]) -> Option<(Date, Date)> {
    let word = |at: usize| words.get(at).map_or("", String::as_str);
    let year = |at| word(at).parse::<i16>().ok().filter(|year| *year >= 1000);
    let number = |at| word(at).trim_end_matches(char::is_alphabetic).parse::<i8>().ok();
    let month = |at| english::month(word(at));
    let date =
        |year: Option<i16>, month: Option<i8>, day: Option<i8>| Date::new(year?, month?, day?).ok();
    let of = usize::from(word(1) == "of");
    let single = date(year(0), number(1), number(2))
        .or_else(|| date(year(2 + of), month(1 + of), number(0)))
        .or_else(|| date(year(2), month(0), number(1)));
    match single {
        Some(date) => Some((date, date)),
        None => date(year(1 + of), month(0), Some(1)).map(|first| (first, first.last_of_month())),
    }
}

/// A month without a year, as in "in June", is the last one that had begun by the newest memory.
fn latest_month(words: &[String], indexes: &[&Index]) -> Option<(Date, Date)> {
    let named = |pair: &[String]| {
        let follows =
            matches!(&*pair[0], "in" | "of" | "during" | "last" | "early" | "mid" | "late");
        english::whole_month(&pair[1]).filter(|_| follows)
    };
    let month = words.windows(2).find_map(named)?;
    let newest = indexes.iter().filter_map(|index| index.days.iter().max()).max()?;
    let newest =
        Date::constant(1970, 1, 1).checked_add(Span::new().try_days(*newest).ok()?).ok()?;
    let first = Date::new(newest.year() - i16::from(newest.month() < month), month, 1).ok()?;
    Some((first, first.last_of_month()))
}
