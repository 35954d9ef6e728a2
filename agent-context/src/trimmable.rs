//! What the trimmer needs from a message type.

use std::borrow::Cow;

use agent_core::{Message, Role};

/// A message type that [`Trimmer::trim_slice`](crate::Trimmer::trim_slice) can trim.
///
/// For a message type of another crate, implement it on a wrapper such as `struct Borrowed<'a>(&'a TheirMessage)`,
/// as `examples/examples/own_messages.rs` does. [`Window::map`](crate::Window::map) gives the messages to send.
///
/// ```
/// use std::borrow::Cow;
/// use agent_context::{Limit, Message, Role, Trimmable, Trimmer};
///
/// struct Line { from_user: bool, text: &'static str }
///
/// impl Trimmable for Line {
///     fn role(&self) -> Role {
///         if self.from_user { Role::User } else { Role::Assistant }
///     }
///
///     fn to_message(&self) -> Cow<'_, Message> {
///         Cow::Owned(Message::new(self.role(), self.text))
///     }
/// }
///
/// let chat = [(true, "Hi"), (false, "Hello"), (true, "Bye")].map(|(from_user, text)| Line { from_user, text });
/// let window = Trimmer::new(Limit::Messages(2)).trim_slice(&chat)?;
/// let texts = window.map(|line| line.text.into(), |made| made.text());
/// assert!(texts.eq(["Bye"]));
/// # Ok::<(), agent_context::TrimError>(())
/// ```
pub trait Trimmable {
    /// The message's role. It is called on every message, so it should be cheap.
    fn role(&self) -> Role;

    /// Converts the message, with its content, calls and call id. It is called only on messages in or next to
    /// the window.
    fn to_message(&self) -> Cow<'_, Message>;

    /// Whether a message with the role [`Role::Tool`] must be paired with a call. If it returns false, the
    /// message is never dropped as an orphan, and stays or goes with the reply before it.
    fn answers_a_call(&self) -> bool {
        true
    }

    /// Whether the message must stay or go with the round before it, as does a reply that holds the result of
    /// an earlier reply's call to a server tool.
    fn continues_a_round(&self) -> bool {
        false
    }
}

impl Trimmable for Message {
    fn role(&self) -> Role {
        self.role
    }

    fn to_message(&self) -> Cow<'_, Message> {
        Cow::Borrowed(self)
    }
}
