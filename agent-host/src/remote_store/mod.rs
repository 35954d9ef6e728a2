//! Where a project keeps the cards, approvals and exchanges of its remote agents, if its default
//! database is PostgreSQL.

mod database;
mod lazy;

pub use database::RemoteAgentDatabase;
pub(crate) use lazy::LazyDatabase;
