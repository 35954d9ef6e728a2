//! The switches of the ranking.

/// The rules that ranking adds to BM25. All are on by default, and they leave texts without a
/// thread, speaker or date alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rules {
    /// A turn is also found by the words of the two turns on either side.
    pub neighbours: bool,
    /// A turn gains when its whole thread matches.
    pub threads: bool,
    /// A date or month in the query favours memories from that time. The last place of the results
    /// also goes to any newer statement with the words of the best match.
    pub dates: bool,
    /// A speaker's name in the query favours what that speaker said, and an assistant's turns,
    /// which repeat what it was told, rank below other speakers'.
    pub speakers: bool,
    /// A short question ranks below a statement.
    pub statements: bool,
}

impl Default for Rules {
    fn default() -> Self {
        Self { neighbours: true, threads: true, dates: true, speakers: true, statements: true }
    }
}

impl Rules {
    /// Sets [`neighbours`](#structfield.neighbours).
    #[must_use]
    pub fn neighbours(self, neighbours: bool) -> Self {
        Self { neighbours, ..self }
    }

    /// Sets [`threads`](#structfield.threads).
    #[must_use]
    pub fn threads(self, threads: bool) -> Self {
        Self { threads, ..self }
    }

    /// Sets [`dates`](#structfield.dates).
    #[must_use]
    pub fn dates(self, dates: bool) -> Self {
        Self { dates, ..self }
    }

    /// Sets [`speakers`](#structfield.speakers).
    #[must_use]
    pub fn speakers(self, speakers: bool) -> Self {
        Self { speakers, ..self }
    }

    /// Sets [`statements`](#structfield.statements).
    #[must_use]
    pub fn statements(self, statements: bool) -> Self {
        Self { statements, ..self }
    }
}
