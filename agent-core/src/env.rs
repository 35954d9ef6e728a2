//! The name of an environment variable, which is how files refer to secrets.

use std::fmt;

use crate::Secret;

/// An API key is a long run of letters and digits. The words in a variable's name are shorter.
const LONGEST_WORD_WITH_DIGITS: usize = 15;
const LONGEST_WORD: usize = 24;

/// The name of an environment variable that holds a secret, such as `SHOP_TOKEN`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EnvVar(String);

/// Why an environment variable gave no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EnvVarError {
    /// The text is not a variable's name. It may be the secret itself, so the error does not quote
    /// it.
    #[error(
        "this looks like a secret, not the name of an environment variable: put the secret in a variable \
         and write its name here, in capitals, such as SHOP_TOKEN"
    )]
    NotAName,
    /// The variable is missing, empty or not text.
    #[error("the environment variable {0} is not set: set it to the secret")]
    NotSet(EnvVar),
}

impl EnvVar {
    /// Checks that `name` is the name of an environment variable.
    ///
    /// # Errors
    ///
    /// Fails unless it consists of capitals, digits and underscores and does not look like an API
    /// key.
    pub fn new(name: &str) -> Result<Self, EnvVarError> {
        let is_word = |word: &str| {
            let longest = if word.contains(|c: char| c.is_ascii_digit()) {
                LONGEST_WORD_WITH_DIGITS
            } else {
                LONGEST_WORD
            };
            word.len() <= longest
                && word.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit())
        };
        let is_name =
            name.starts_with(|c: char| !c.is_ascii_digit()) && name.split('_').all(is_word);
        if is_name { Ok(Self(name.to_owned())) } else { Err(EnvVarError::NotAName) }
    }

    /// The name.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Reads the secret from this process's environment.
    ///
    /// # Errors
    ///
    /// Fails if the variable is missing, empty or not text.
    pub fn read(&self) -> Result<Secret, EnvVarError> {
        self.read_with(|name| std::env::var(name).ok())
    }

    /// Reads the secret through `lookup`, and trims white space around it, such as a file's last
    /// line break.
    ///
    /// # Errors
    ///
    /// Fails if the variable is missing or empty.
    pub fn read_with(
        &self,
        lookup: impl FnOnce(&str) -> Option<String>,
    ) -> Result<Secret, EnvVarError> {
        match lookup(&self.0).as_deref().map(str::trim) {
            None | Some("") => Err(EnvVarError::NotSet(self.clone())),
            Some(secret) => Ok(Secret::new(secret)),
        }
    }
}

impl fmt::Display for EnvVar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
