//! The HTTP plumbing, against servers on loopback.
#![cfg(test)]
#![cfg(feature = "http")]

mod credentials;
mod destinations;
mod events;
mod reading;
mod retries;
mod servers;
