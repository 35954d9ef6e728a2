//! Hashes that may be stored.

use std::hash::Hasher;

/// 64-bit FNV-1a. Unlike the standard library's hasher, it is the same in every build and on every
/// platform.
///
/// It does not resist an attacker who looks for collisions.
#[derive(Clone, Copy, Debug)]
pub struct StableHasher(u64);

impl Default for StableHasher {
    fn default() -> Self {
        Self(0xcbf2_9ce4_8422_2325)
    }
}

impl Hasher for StableHasher {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        for byte in bytes {
            self.0 = (self.0 ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3);
        }
    }
}

/// The [`StableHasher`]'s hash of these bytes.
///
/// It takes bytes because what [`Hash`](std::hash::Hash) feeds a hasher may change with the
/// compiler.
pub fn stable_hash(bytes: impl AsRef<[u8]>) -> u64 {
    let mut hasher = StableHasher::default();
    hasher.write(bytes.as_ref());
    hasher.finish()
}

/// The SHA-256 digest of a text, for when collisions would do harm.
#[cfg(feature = "runtime")]
pub fn sha256(text: &str) -> [u8; 32] {
    <sha2::Sha256 as sha2::Digest>::digest(text).into()
}

/// The [`sha256`] digest, in lower-case hexadecimal.
#[cfg(feature = "runtime")]
pub fn sha256_hex(text: &str) -> String {
    sha256(text).map(|byte| format!("{byte:02x}")).concat()
}
