//! The time that a query names.

use std::ops::RangeInclusive;

use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{Span, Timestamp};

use crate::index::{Days, Lookup};
use crate::text::english;

/// Plans are told just before their day, and events in the week after.
const MARGIN_DAYS: (i32, i32) = (1, 7);

/// Days since 1970, on a clock that is this many seconds ahead of UTC.
pub(crate) fn day(at: Timestamp, utc_offset: i32) -> i32 {
    (at.as_second() + i64::from(utc_offset)).div_euclid(24 * 60 * 60) as i32
}

/// The first day or month that a query names.
#[derive(Debug)]
pub(super) struct Period {
    /// The days on which it is talked about, counted from 1970.
    pub(super) near: RangeInclusive<i32>,
    /// The day of each document, for each index.
    pub(super) days: Vec<Days>,
}

impl Period {
    pub(super) fn new(words: &[String], lookup: &mut Lookup<'_>) -> Option<Self> {
        let ((first, last), days) = match (0..words.len()).find_map(|start| dates(&words[start..]))
        {
            Some(dates) => (dates, lookup.days()),
            None => {
                let (month, days) = (month(words)?, lookup.days());
                (latest(month, days.iter().filter_map(Days::latest).max()?)?, days)
            }
        };
        let day = |date: Date| Offset::UTC.to_timestamp(date.into()).ok().map(|at| day(at, 0));
        Some(Self { near: day(first)? - MARGIN_DAYS.0..=day(last)? + MARGIN_DAYS.1, days })
    }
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

/// A month without a year, as in "in June".
fn month(words: &[String]) -> Option<i8> {
    let named = |pair: &[String]| {
        let follows =
            matches!(&*pair[0], "in" | "of" | "during" | "last" | "early" | "mid" | "late");
        english::whole_month(&pair[1]).filter(|_| follows)
    };
    words.windows(2).find_map(named)
}

/// The last such month that had begun by the day of the newest memory.
fn latest(month: i8, newest: i32) -> Option<(Date, Date)> {
    let newest = Date::constant(1970, 1, 1).checked_add(Span::new().try_days(newest).ok()?).ok()?;
    let first = Date::new(newest.year() - i16::from(newest.month() < month), month, 1).ok()?;
    Some((first, first.last_of_month()))
}
